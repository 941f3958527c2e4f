package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
)

// planLife is how long the plan made at start-up serves for an engine's first launch.
const planLife = 10 * time.Second

// launches keeps each launch true to the host as it is then, which may be weeks after the server started.
type launches struct {
	inUse atomic.Pointer[plan.Plan] // each engine's last plan, and the contract that the server joined with

	mu      sync.Mutex
	latest  plan.Plan
	made    time.Time
	running int
}

func newLaunches(first plan.Plan) *launches {
	l := &launches{latest: first, made: time.Now()}
	l.inUse.Store(&first)
	return l
}

// replan gives the engine a fresh plan, and counts it as running until done is called.
// If the host's contract has changed, the server joins again instead, which ends ctx.
func (e *engine) replan(ctx context.Context) (planned plan.Engine, done func(), err error) {
	s, l, asked := e.server, e.server.launches, time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	// Engines that start together share one look at the host.
	if l.made.Before(asked) && (e.launched || asked.Sub(l.made) > planLife) {
		p, err := s.host.Plan(ctx, true)
		if err != nil {
			return planned, nil, err
		}
		l.latest, l.made = p, time.Now()
	}
	e.launched = true
	if err := cmp.Or(ctx.Err(), l.latest.Findings.Err()); err != nil {
		return planned, nil, err
	}
	inUse := *l.inUse.Load()
	if changes := l.latest.Contract.Diff(inUse.Contract); len(changes) > 0 {
		change := fmt.Sprintf("this host's %s has changed from %s to %s", changes[0].Field, changes[0].Theirs, changes[0].Ours)
		if l.running > 0 {
			return planned, nil, fmt.Errorf("%s while its other engines run: stop all of its ranks, then start them", change)
		}
		s.log.Warn(change + ", so it joins the system again")
		l.inUse.Store(new(l.latest))
		s.runner.Rejoin(l.latest.Contract)
		return planned, nil, ctx.Err()
	}
	inUse.Engines = slices.Clone(inUse.Engines)
	inUse.Engines[e.Index] = l.latest.Engines[e.Index]
	l.inUse.Store(&inUse)
	l.running++
	return inUse.Engines[e.Index], func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.running--
	}, nil
}
