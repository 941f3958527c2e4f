package runner_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// The tests run in synctest's bubbles, where time is simulated.

var (
	usual   = contract.Contract{contract.Provider: "ucx+all", contract.LinkLayer: "InfiniBand"}
	changed = contract.Contract{contract.Provider: "ucx+all", contract.LinkLayer: "Ethernet"}
)

// rig is a runner of two engines, whose ranks are their indexes, on a host that takes a second to look at.
type rig struct {
	*runner.Runner
	t       *testing.T
	host    atomic.Pointer[plan.Plan]
	looks   atomic.Int32
	running [2]atomic.Int32
	// stopTime is how long engine 0 takes to stop unless it is killed. Engine 1 stops at once.
	stopTime time.Duration
	fail     chan error
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, fail: make(chan error)}
		r.host.Store(new(runnertest.Plan(usual, 2)))
		cfg := runnertest.Config(*r.host.Load(), r.engine)
		cfg.Planner = slowHost{r}
		r.Runner = runner.New(cfg)
		defer time.Sleep(24 * time.Hour)
		defer r.ShutDown()
		test(r)
	})
}

type slowHost struct{ *rig }

func (h slowHost) Plan(context.Context, bool) (plan.Plan, error) {
	h.looks.Add(1)
	time.Sleep(time.Second)
	return *h.host.Load(), nil
}

func (r *rig) engine(ctx context.Context, rank state.Rank, kill <-chan struct{}, report func(runnertest.Status)) error {
	if r.running[rank].Add(1) > 1 {
		r.t.Errorf("rank %d runs twice", rank)
	}
	defer r.running[rank].Add(-1)
	report(runnertest.Status{Ready: true, URI: fmt.Sprint("uri", rank)})
	select {
	case err := <-r.fail:
		return err
	case <-kill:
	case <-ctx.Done():
	}
	if rank == 0 {
		select {
		case <-time.After(r.stopTime):
		case <-kill:
		}
	}
	return nil
}

func run(launch uint64) state.Order  { return state.Order{Launch: launch, Run: true} }
func stop(launch uint64) state.Order { return state.Order{Launch: launch} }
func kill(launch uint64) state.Order { return state.Order{Launch: launch, Kill: true} }

func (r *rig) order(first, second state.Order) {
	second.Rank = 1
	r.ApplyOrders(r.Report().Instance, []state.Order{first, second})
}

// expect lets the time pass, and compares each engine's state and launch.
func (r *rig) expect(after time.Duration, want string) []state.Engine {
	r.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	engines := r.Report().Engines
	got := fmt.Sprintf("%s/%d %s/%d", engines[0].State, engines[0].Launch, engines[1].State, engines[1].Launch)
	if got != want {
		r.t.Fatalf("got %s, want %s: %+v", got, want, engines)
	}
	return engines
}

func TestOrdersAreFollowed(t *testing.T) {
	withRig(t, func(r *rig) {
		r.ApplyOrders("an earlier instance", []state.Order{run(1), run(1)})
		r.expect(0, "stopped/0 stopped/0")
		r.order(run(1), stop(1))
		r.expect(0, "joined/1 stopped/1")
		if r.URI(0) != "uri0" || r.URI(1) != "" || len(r.Changed()) != 1 {
			t.Errorf("the URIs are %q and %q, and %d changes are announced", r.URI(0), r.URI(1), len(r.Changed()))
		}
		r.fail <- errors.New("crash loop")
		r.order(run(1), stop(1)) // the leader repeats its orders
		if got := r.expect(time.Hour, "errored/1 stopped/1")[0].Reason; got != "crash loop" {
			t.Errorf("the reason is %q", got)
		}
	})
}

func TestALaunchWaitsForThePreviousOneWhichAKillStillReaches(t *testing.T) {
	withRig(t, func(r *rig) {
		r.stopTime = time.Hour
		r.order(run(1), run(1))
		r.expect(0, "joined/1 joined/1")
		r.order(run(2), run(2))
		r.expect(time.Minute, "starting/2 joined/2")
		r.order(kill(2), run(2))
		r.expect(0, "stopped/2 joined/2")
	})
}

func TestEnginesThatStartTogetherShareOneLookAtTheHost(t *testing.T) {
	withRig(t, func(r *rig) {
		r.order(run(1), run(1))
		r.expect(0, "joined/1 joined/1")
		moved := runnertest.Plan(usual, 2)
		moved.Engines[0].CPUs, moved.Engines[1].CPUs = []int{7}, []int{8}
		r.host.Store(&moved)
		r.order(run(2), run(1))
		r.expect(time.Second, "joined/2 joined/1")
		if got := r.Plan().Engines; got[0].CPUs == nil || got[1].CPUs != nil {
			t.Errorf("the plan in use has the CPUs %v and %v", got[0].CPUs, got[1].CPUs)
		}
		r.order(run(3), run(3))
		r.expect(time.Second, "joined/3 joined/3")
		if got := r.looks.Load(); got != 2 {
			t.Errorf("%d looks at the host, want 2", got)
		}
	})
}

func TestASlowLookHoldsUpNoStop(t *testing.T) {
	withRig(t, func(r *rig) {
		r.order(stop(1), run(1))
		r.expect(time.Hour, "stopped/1 joined/1")
		r.order(run(2), run(1))
		r.expect(time.Millisecond, "starting/2 joined/1")
		r.order(stop(2), stop(1))
		r.expect(0, "stopped/2 stopped/1")
	})
}

func TestAPlanErrorIsTheReason(t *testing.T) {
	withRig(t, func(r *rig) {
		r.host.Store(&plan.Plan{Findings: finding.List{{Severity: finding.Error, Message: "ib0 is down"}}})
		time.Sleep(time.Hour)
		r.order(run(1), stop(1))
		if got := r.expect(time.Second, "errored/1 stopped/1")[0].Reason; !strings.Contains(got, "ib0 is down") {
			t.Errorf("the reason is %q", got)
		}
	})
}

func TestAChangedContract(t *testing.T) {
	withRig(t, func(r *rig) {
		r.order(run(1), run(1))
		r.expect(0, "joined/1 joined/1")
		before := r.Report()
		r.host.Store(new(runnertest.Plan(changed, 2)))
		r.order(run(2), run(1))
		reason := r.expect(time.Second, "errored/2 joined/1")[0].Reason
		if !strings.Contains(reason, "from InfiniBand to Ethernet while its other engines run") {
			t.Errorf("the reason is %q", reason)
		}

		r.order(run(3), run(3))
		r.expect(time.Second, "stopped/3 stopped/3")
		if now := r.Report(); now.Instance == before.Instance || now.Contract[contract.LinkLayer] != "Ethernet" {
			t.Fatalf("it has not joined again: %+v", now.Host)
		}
		r.order(run(4), run(4))
		r.expect(time.Second, "joined/4 joined/4")
	})
}

func TestShutDownDoesNotWaitForAStuckEngineForEver(t *testing.T) {
	withRig(t, func(r *rig) {
		r.stopTime = time.Hour
		r.order(run(1), run(1))
		r.expect(0, "joined/1 joined/1")
		go r.ShutDown()
		r.expect(time.Minute, "errored/1 stopped/1")
		r.order(run(1), run(2))
		r.expect(time.Minute, "errored/1 stopped/2")
		if !r.Report().Leaving {
			t.Error("the server does not leave")
		}
	})
}

func TestAStuckProcessIsReportedUntilTheEngineRunsAgain(t *testing.T) {
	withRig(t, func(r *rig) {
		r.order(run(1), stop(1))
		r.fail <- supervisor.ErrStuck
		r.order(stop(2), stop(1)) // a launch that is called off before it runs
		if r.expect(time.Minute, "stopped/2 stopped/1")[0].Stuck == "" {
			t.Error("the stuck process is forgotten")
		}
		r.order(run(3), stop(1))
		if got := r.expect(time.Minute, "joined/3 stopped/1")[0].Stuck; got != "" {
			t.Errorf("it runs, and still says %q", got)
		}
	})
}

func TestAnyOrdersEndInTheLastOnes(t *testing.T) {
	rapid.Check(t, func(draw *rapid.T) {
		type step struct {
			Pause     uint16 // in milliseconds
			New, Kill [2]bool
			Run       [2]bool
		}
		steps := rapid.SliceOf(rapid.Make[step]()).Draw(draw, "steps")
		withRig(t, func(r *rig) {
			r.stopTime = 3 * time.Second
			var orders [2]state.Order
			for _, s := range steps {
				for i := range orders {
					if s.New[i] {
						orders[i] = run(orders[i].Launch + 1)
					}
					orders[i].Run = orders[i].Run && s.Run[i] // a launch that was stopped is over
					orders[i].Kill = !orders[i].Run && s.Kill[i]
				}
				r.order(orders[0], orders[1])
				time.Sleep(time.Duration(s.Pause) * time.Millisecond)
			}
			states := map[bool]state.State{true: state.Joined, false: state.Stopped}
			r.expect(time.Minute, fmt.Sprintf("%s/%d %s/%d",
				states[orders[0].Run], orders[0].Launch, states[orders[1].Run], orders[1].Launch))
		})
	})
}
