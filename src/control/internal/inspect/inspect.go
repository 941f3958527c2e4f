// Package inspect answers questions about one host. The local commands and the
// server's handlers both ask here, so they cannot disagree.
package inspect

import (
	"context"

	"github.com/railyard-hpc/railyard/src/control/internal/config"
	"github.com/railyard-hpc/railyard/src/control/internal/host"
	"github.com/railyard-hpc/railyard/src/control/internal/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/provider"
)

// Host is a machine, live or captured, with its config.
type Host struct {
	Config  *config.Server
	Environ []string // for env_pass_through, and for the libraries if there are no engines
	Facts   func(context.Context, probe.Request) (*host.Facts, error)
}

var bothLibraries = []provider.Library{provider.UCX, provider.Libfabric}

// Everything gathers all that any command may want to know, for a snapshot.
func (h Host) Everything(ctx context.Context, fresh bool) (*host.Facts, error) {
	questions := plan.Questions(h.Config, h.Environ)
	if len(questions) == 0 {
		questions = []plan.Question{{Env: plan.ScanEnv(h.Config, h.Environ)}}
	}
	for i := range questions {
		questions[i].Libraries = bothLibraries
	}
	return h.Facts(ctx, probe.Request{Questions: questions, Settings: true, Tuning: true, Fresh: fresh})
}

// Plan plans the configured engines.
func (h Host) Plan(ctx context.Context, fresh bool) (plan.Plan, error) {
	facts, err := h.Facts(ctx, probe.Request{Questions: plan.Questions(h.Config, h.Environ), Settings: true, Tuning: true, Fresh: fresh})
	if err != nil {
		return plan.Plan{}, err
	}
	return plan.Build(h.Config, facts, h.Environ), nil
}
