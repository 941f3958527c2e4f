package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
)

// planLife is how long the plan made at start-up serves for an engine's first launch.
const planLife = 10 * time.Second

// Planner plans the engines on the host as it is now.
type Planner interface {
	// Plan may use the libraries' earlier answers, unless it is to be fresh.
	Plan(ctx context.Context, fresh bool) (plan.Plan, error)
}

// Plan is the plan in use: what each engine was last started with, and the contract that the server joined with.
func (r *Runner) Plan() plan.Plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.plan
}

// A look gives a fresh plan, since a launch may come weeks after the server started.
// Engines that start together share one, because it asks the libraries and can take seconds.
type look func(context.Context) (plan.Plan, error)

func (r *Runner) newLook() look {
	var (
		once  sync.Once
		done  chan struct{}
		fresh plan.Plan
		err   error
	)
	return func(ctx context.Context) (plan.Plan, error) {
		once.Do(func() {
			done = make(chan struct{})
			go func() {
				defer close(done)
				// Other engines may need the plan when this one no longer does.
				fresh, err = r.planner.Plan(context.Background(), true)
			}()
		})
		select {
		case <-done:
			return fresh, err
		case <-ctx.Done():
			return plan.Plan{}, ctx.Err()
		}
	}
}

// admit gives an engine its plan and marks it as running. If the host's contract has changed,
// the server joins again instead, which ends ctx.
func (r *Runner) admit(ctx context.Context, index int, look look) (plan.Engine, error) {
	if err := ctx.Err(); err != nil {
		return plan.Engine{}, err
	}
	r.mu.Lock()
	fresh, stale := r.plan, r.slots[index].launched || time.Since(r.created) > planLife
	r.slots[index].launched = true
	r.mu.Unlock()
	if stale {
		var err error
		if fresh, err = look(ctx); err != nil {
			return plan.Engine{}, err
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if err := cmp.Or(ctx.Err(), fresh.Findings.Err()); err != nil {
		return plan.Engine{}, err
	}
	if changes := fresh.Contract.Diff(r.plan.Contract); len(changes) > 0 {
		first := changes[0]
		change := fmt.Sprintf("this host's %s has changed from %s to %s", first.Field, first.Theirs, first.Ours)
		if slices.ContainsFunc(r.slots, func(s slot) bool { return s.running }) {
			return plan.Engine{}, fmt.Errorf("%s while its other engines run: stop all of its ranks, then start them", change)
		}
		r.log.Warn(change + ", so it joins the system again")
		r.rejoin(fresh)
		return plan.Engine{}, context.Canceled
	}
	r.plan.Engines = slices.Clone(r.plan.Engines) // callers of Plan hold the old list
	r.plan.Engines[index] = fresh.Engines[index]
	r.slots[index].running = true
	return fresh.Engines[index], nil
}

// rejoin calls off all launches and takes another plan, as if the server had been restarted.
// The caller holds the lock.
func (r *Runner) rejoin(p plan.Plan) {
	r.plan, r.instance = p, rand.Text()
	for _, s := range r.slots {
		s.stop()
	}
	r.notify()
}

// AwaitPlan makes a server's first plan. Links that are still coming up, as at boot, get the time of linkWait.
func AwaitPlan(ctx context.Context, planner Planner, linkWait time.Duration, log *logrus.Logger) (plan.Plan, error) {
	const pollInterval = 250 * time.Millisecond // the kernel does not announce the changes of RDMA ports
	deadline := time.Now().Add(linkWait)
	for first := true; ; first = false {
		p, err := planner.Plan(ctx, false) // a new server has no answers, so the libraries are asked
		if err != nil || !p.Waiting() || !time.Now().Before(deadline) {
			return p, err
		}
		if first {
			log.WithFields(logrus.Fields{"link_wait": linkWait, "cause": p.Findings.Error()}).Warn("waiting for the fabric")
		}
		select {
		case <-ctx.Done():
			return p, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
