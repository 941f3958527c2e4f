// Package runner runs a server's engines as the system orders. It is the only owner of the plan in use and of each
// engine's state.
//
// Orders come in through ApplyOrders, and the outcome is read with Report. Each order to start is a launch: the runner
// waits for the engine's previous launch to end, plans again (plan.go), and has its Launcher keep the engine running
// (processes.go). Without orders nothing changes, which is why engines outlive a loss of the quorum.
package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Config is what a runner needs.
type Config struct {
	Plan      plan.Plan // just made, and without errors
	Planner   Planner
	Launcher  Launcher
	PeersFile string // where engines read the list of ranks; empty for nowhere
	Log       *logrus.Entry
	// StopTimeout bounds the wait for the engines in ShutDown. Zero is a little more than a supervisor needs.
	StopTimeout time.Duration
}

// Launcher runs engines.
type Launcher interface {
	// Run keeps an engine running and reports each change. It returns nil once ctx has ended and
	// the engine is gone, or the reason for giving up on it.
	Run(ctx context.Context, launch Launch, report func(supervisor.Status)) error
}

// Launch is one order to start an engine.
type Launch struct {
	Plan plan.Engine
	Rank state.Rank
	Kill <-chan struct{} // once closed, the engine gets no more time to stop by itself
	// Peers gives the system's ranks, and a channel that is closed when they have changed.
	Peers func() (version uint64, peers []state.EnginePeer, changed <-chan struct{})
}

// Runner runs the engines of one server.
type Runner struct {
	launcher    Launcher
	planner     Planner
	log         *logrus.Entry
	stopTimeout time.Duration
	created     time.Time
	changed     chan struct{} // holds a value while there is something to report
	peers       peerList

	mu       sync.Mutex
	plan     plan.Plan // each engine's latest plan, and the contract that the server joined with
	slots    []slot
	instance string // names this join, so that orders for an earlier one are ignored
	closing  bool   // no engine starts any more
	closed   bool   // and ShutDown has waited for all of them
}

// slot is one engine's state.
type slot struct {
	status     state.Engine
	launched   bool   // it has been ordered to run before
	running    bool   // its Launcher has been called and has not returned
	stuck      string // why its last run left a process behind, if it did
	stop, kill context.CancelFunc
	done       chan struct{} // closed once its latest launch, and so every earlier one, has ended
}

// New makes a runner whose engines are stopped.
func New(cfg Config) *Runner {
	r := &Runner{
		launcher: cfg.Launcher, planner: cfg.Planner, log: cfg.Log, created: time.Now(), changed: make(chan struct{}, 1),
		stopTimeout: cmp.Or(cfg.StopTimeout, supervisor.StopTimeout+time.Second), plan: cfg.Plan, instance: rand.Text(),
		peers: peerList{path: cfg.PeersFile, log: cfg.Log, changed: make(chan struct{})},
	}
	done := make(chan struct{})
	close(done)
	for range cfg.Plan.Engines {
		r.slots = append(r.slots, slot{
			status: state.Engine{State: state.Stopped}, stop: func() {}, kill: func() {}, done: done,
		})
	}
	return r
}

// ApplyOrders takes one order for each engine and returns at once. Orders for an earlier instance are ignored.
func (r *Runner) ApplyOrders(instance string, orders []state.Order) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if instance != r.instance || len(orders) != len(r.slots) {
		return
	}
	look := r.newLook()
	for index, order := range orders {
		s := &r.slots[index]
		isNew := order.Launch != s.status.Launch
		if order.Kill {
			s.kill()
		}
		if isNew || !order.Run {
			s.stop()
		}
		if isNew {
			r.launch(index, order, look)
		}
	}
}

// launch follows a new order once the engine's previous launch has ended. The caller holds the lock.
func (r *Runner) launch(index int, order state.Order, look look) {
	ctx, stop := context.WithCancel(context.Background())
	killed, kill := context.WithCancel(context.Background())
	s := &r.slots[index]
	previous, done := s.done, make(chan struct{})
	s.status = state.Engine{State: state.Starting, Launch: order.Launch}
	// A kill must also reach the previous launch, which this one may still be waiting for.
	killPrevious := s.kill
	s.stop, s.kill, s.done = stop, kill, done
	unlink := context.AfterFunc(killed, killPrevious)
	if !order.Run || r.closing {
		stop()
	}
	update := func(status state.Engine) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if s.done == done {
			status.Launch = order.Launch
			s.status = status
			r.notify()
		}
	}
	go func() {
		defer close(done)
		<-previous
		unlink()
		launch := Launch{Rank: order.Rank, Kill: killed.Done(), Peers: r.peers.current}
		if err := r.run(ctx, index, launch, look, update); err != nil {
			update(state.Engine{State: state.Errored, Reason: err.Error()})
		} else {
			update(state.Engine{State: state.Stopped})
		}
	}()
}

// run plans one launch and runs it to its end.
func (r *Runner) run(ctx context.Context, index int, launch Launch, look look, update func(state.Engine)) error {
	var err error
	launch.Plan, err = r.admit(ctx, index, look)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err != nil {
		r.log.WithFields(logrus.Fields{"engine": index, "rank": launch.Rank, "reason": err}).Error("engine not started")
		return err
	}
	err = r.launcher.Run(ctx, launch, func(status supervisor.Status) {
		engine := state.Engine{
			State: state.Starting, Reason: status.Reason, Restarts: uint32(status.Restarts),
			URI: status.Address.URI, RunNumber: status.Address.RunNumber,
		}
		switch status.State {
		case supervisor.Ready:
			engine.State = state.Joined
		case supervisor.Stopped, supervisor.Failed:
			return // what Run returns says it
		}
		update(engine)
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &r.slots[index]
	s.running, s.stuck = false, ""
	if errors.Is(err, supervisor.ErrStuck) {
		s.stuck = err.Error()
	}
	return err
}

// Report gives the state of the engines. A new Instance means that the server joins again.
func (r *Runner) Report() state.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := state.Report{Host: state.Host{Instance: r.instance, Contract: r.plan.Contract}, Leaving: r.closed}
	for index, s := range r.slots {
		fabric, host := r.plan.Engines[index].Fabric, r.plan.Engines[index].Host
		s.status.Interface = fabric.Link.Name
		s.status.LibraryVersion = host.Library(fabric.Provider.Library()).Version
		if fabric.Address.IsValid() {
			s.status.FabricIP = fabric.Address.String()
		}
		if !s.running {
			s.status.Stuck = s.stuck
		}
		report.Engines = append(report.Engines, s.status)
	}
	return report
}

// URI is the address of the engine with that index while it is ready, and otherwise empty.
func (r *Runner) URI(index int) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if index < 0 || index >= len(r.slots) || r.slots[index].status.State != state.Joined {
		return ""
	}
	return r.slots[index].status.URI
}

// Changed delivers a value whenever Report may have changed. It is for one reader.
func (r *Runner) Changed() <-chan struct{} { return r.changed }

func (r *Runner) notify() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// ShutDown stops all engines for good and waits for them. One that has not ended in time is reported as errored.
func (r *Runner) ShutDown() {
	r.mu.Lock()
	r.closing = true
	var launches []chan struct{}
	for _, s := range r.slots {
		s.stop()
		launches = append(launches, s.done)
	}
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), r.stopTimeout)
	defer cancel()
	for _, done := range launches {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	r.peers.removeFile()

	r.mu.Lock()
	defer r.mu.Unlock()
	for index := range r.slots {
		if s := &r.slots[index]; s.running {
			reason := fmt.Sprintf("it had not ended %v after its server began to stop", r.stopTimeout)
			r.log.WithFields(logrus.Fields{"engine": index, "reason": reason}).Error("engine not stopped")
			s.status = state.Engine{State: state.Errored, Reason: reason, Launch: s.status.Launch}
		}
	}
	r.closed = true
	r.notify()
}
