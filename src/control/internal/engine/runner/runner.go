package mgmt

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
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

// engines carries out the leader's orders. Without orders it changes nothing,
// which is why engines outlive a loss of the quorum.
type engines struct {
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

func newEngines(list []Engine, c contract.Contract) *engines {
	e := &engines{changed: make(chan struct{}, 1), contract: c, instance: rand.Text()}
	for _, engine := range list {
		gone := make(chan struct{})
		close(gone)
		e.slots = append(e.slots, slot{Engine: engine, state: state.Stopped, stop: func() {}, kill: func() {}, gone: gone})
	}
	return e
}

func (e *engines) obey(answer *pb.JoinResponse) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if answer.Instance != e.instance || len(answer.Orders) != len(e.slots) {
		return
	}
	for i, order := range answer.Orders {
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
func (e *engines) launch(s *slot, order *pb.EngineOrder) {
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
			err = s.Run(ctx, state.Rank(order.Rank), killed.Done(), func(status Status) {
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

func (e *engines) rejoin(c contract.Contract) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.contract, e.instance = c, rand.Text()
	for _, s := range e.slots {
		s.stop()
	}
	e.notify()
}

func (e *engines) notify() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// shutDown stops all engines for good, and waits for them.
func (e *engines) shutDown() {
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

// report is a server's report, less what says which server it is.
func (e *engines) report() *pb.ServerReport {
	e.mu.Lock()
	defer e.mu.Unlock()
	report := &pb.ServerReport{Instance: e.instance, Contract: map[string]string{}, Leaving: e.closed}
	for field, value := range e.contract {
		report.Contract[string(field)] = strings.ToValidUTF8(value, "?")
	}
	for _, s := range e.slots {
		report.Engines = append(report.Engines, &pb.EngineReport{
			Interface: wireText(s.Interface), State: string(s.state), Reason: wireText(s.status.Reason),
			Restarts: uint32(s.status.Restarts), Uri: wireText(s.status.URI), Address: s.status.Address, Launch: s.launch,
		})
	}
	return report
}

// wireText makes text fit for a report. A reason may quote an engine's output, and protobuf refuses broken UTF-8.
func wireText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "?")
}
