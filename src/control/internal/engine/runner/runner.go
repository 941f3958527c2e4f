// Package runner owns the state of a server's engines.
package runner

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Engine is one of the server's engines.
type Engine struct {
	Interface string

	// Run keeps the engine running as the given rank and reports each change. It returns
	// nil once ctx has ended and the engine is gone, or the reason for giving up on it.
	// Once kill is closed, the engine gets no more time to stop by itself.
	Run func(ctx context.Context, rank state.Rank, kill <-chan struct{}, report func(Status)) error
}

// Status is the state of an engine that Run has not given up on.
type Status struct {
	Ready    bool
	Reason   string // why it is not ready
	Restarts int
	URI      string
	Address  []byte // what peers on other hosts connect to
}

// Runner carries out the leader's orders. Without orders it changes nothing,
// which is why engines outlive a loss of the quorum.
type Runner struct {
	changed chan struct{} // holds a token while there is something to report

	mu       sync.Mutex
	slots    []slot
	contract contract.Contract
	instance string // names this join, so that leave given to an earlier one does not count
	closing  bool   // no order counts any more
	closed   bool   // and all engines are gone
}

type slot struct {
	Engine
	launch     uint64 // of the last order
	state      state.State
	status     Status
	stop, kill context.CancelFunc
	gone       chan struct{} // closed once no launch so far is running
}

// New makes a runner whose engines are stopped.
func New(list []Engine, c contract.Contract) *Runner {
	e := &Runner{changed: make(chan struct{}, 1), contract: c, instance: rand.Text()}
	for _, engine := range list {
		gone := make(chan struct{})
		close(gone)
		e.slots = append(e.slots, slot{Engine: engine, state: state.Stopped, stop: func() {}, kill: func() {}, gone: gone})
	}
	return e
}

// ApplyOrders takes one order for each engine.
func (e *Runner) ApplyOrders(instance string, orders []state.Order) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if instance != e.instance || len(orders) != len(e.slots) {
		return
	}
	for i, order := range orders {
		s := &e.slots[i]
		isNew := order.Launch != s.launch
		if order.Kill {
			s.kill()
		}
		if isNew || !order.Run {
			s.stop()
		}
		if isNew {
			e.launch(s, order)
		}
	}
}

// launch follows a new order once the engine's previous run is over.
func (e *Runner) launch(s *slot, order state.Order) {
	ctx, stop := context.WithCancel(context.Background())
	killed, kill := context.WithCancel(context.Background())
	previous, gone := s.gone, make(chan struct{})
	s.launch, s.state, s.status = order.Launch, state.Starting, Status{}
	s.stop, s.kill, s.gone = stop, kill, gone
	if !order.Run || e.closing {
		stop()
	}
	update := func(state state.State, status Status) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if s.gone == gone {
			s.state, s.status = state, status
			e.notify()
		}
	}
	go func() {
		defer close(gone)
		<-previous
		var err error
		if ctx.Err() == nil {
			err = s.Run(ctx, order.Rank, killed.Done(), func(status Status) {
				if status.Ready {
					update(state.Joined, status)
				} else {
					update(state.Starting, status)
				}
			})
		}
		if err != nil {
			update(state.Errored, Status{Reason: err.Error()})
		} else {
			update(state.Stopped, Status{})
		}
	}()
}

// Rejoin stops all engines and joins with another contract.
func (e *Runner) Rejoin(c contract.Contract) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.contract, e.instance = c, rand.Text()
	for _, s := range e.slots {
		s.stop()
	}
	e.notify()
}

func (e *Runner) notify() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// ShutDown stops all engines for good, and waits for them.
func (e *Runner) ShutDown() {
	e.mu.Lock()
	e.closing = true
	var running []chan struct{}
	for _, s := range e.slots {
		s.stop()
		running = append(running, s.gone)
	}
	e.mu.Unlock()
	for _, gone := range running {
		<-gone
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	e.notify()
}

// Report gives the state of the engines.
func (e *Runner) Report() state.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	report := state.Report{Host: state.Host{Instance: e.instance, Contract: e.contract}, Leaving: e.closed}
	for _, s := range e.slots {
		report.Engines = append(report.Engines, state.Engine{
			Interface: s.Interface, State: s.state, Reason: s.status.Reason,
			Restarts: uint32(s.status.Restarts), URI: s.status.URI, Address: s.status.Address, Launch: s.launch,
		})
	}
	return report
}

// Changed delivers a value whenever Report may have changed.
func (e *Runner) Changed() <-chan struct{} { return e.changed }
