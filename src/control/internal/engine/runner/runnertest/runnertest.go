// Package runnertest gives tests a real runner whose engines are goroutines.
package runnertest

import (
	"context"
	"io"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Status is what an engine says of itself.
type Status struct {
	Ready    bool
	Reason   string // why it is not ready
	Restarts int
	URI      string
}

// Engine is one launch of an engine. It returns nil once ctx has ended, or the reason why the engine failed for good.
type Engine func(ctx context.Context, rank state.Rank, kill <-chan struct{}, report func(Status)) error

// Run makes an Engine a runner.Launcher.
func (e Engine) Run(ctx context.Context, launch runner.Launch, report func(supervisor.Status)) error {
	return e(ctx, launch.Rank, launch.Kill, func(s Status) {
		status := supervisor.Status{
			State: supervisor.Starting, Reason: s.Reason, Restarts: s.Restarts,
			Address: supervisor.Address{URI: s.URI},
		}
		if s.Ready {
			status.State = supervisor.Ready
		}
		report(status)
	})
}

// Plan is a plan of count engines on the interface ib0.
func Plan(c contract.Contract, count int) plan.Plan {
	p := plan.Plan{Contract: c, Engines: make([]plan.Engine, count)}
	for i := range p.Engines {
		p.Engines[i].Index, p.Engines[i].Fabric.Link.Name = i, "ib0"
		p.Engines[i].Host = &provider.Host{}
	}
	return p
}

type sameHost plan.Plan

func (h sameHost) Plan(context.Context, bool) (plan.Plan, error) { return plan.Plan(h), nil }

// Config is that of a runner on a host that never changes.
func Config(p plan.Plan, engine Engine) runner.Config {
	log := logrus.New()
	log.Out = io.Discard
	return runner.Config{Plan: p, Planner: sameHost(p), Launcher: engine, Log: logrus.NewEntry(log)}
}

// New makes a runner with count engines.
func New(c contract.Contract, count int, engine Engine) *runner.Runner {
	return runner.New(Config(Plan(c, count), engine))
}
