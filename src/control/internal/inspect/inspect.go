// Package inspect answers questions about one host. The local commands and the
// server's handlers both ask here, so they cannot disagree.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Host is a machine, live or captured, with its config.
type Host struct {
	Name    string // as output gives it
	Config  *config.Server
	Environ []string // for env_pass_through, and for the libraries if there are no engines
	Facts   func(context.Context, probe.Request) (*host.Facts, error)

	live         bool
	inFolder     bool          // it is one of a folder of snapshots
	storedConfig string        // the fabric settings in its snapshot
	counters     *linkCounters // nil for a snapshot
}

// Live is this machine.
func Live(cfg *config.Server, prober *probe.Prober) Host {
	name, _ := os.Hostname()
	return Host{
		Name: cmp.Or(name, "localhost"), Config: cfg, Environ: os.Environ(), Facts: prober.Facts,
		live: true, counters: newLinkCounters(os.DirFS("/")),
	}
}

var bothLibraries = []provider.Library{provider.UCX, provider.Libfabric}

// everything gathers all that any command may want to know, for a snapshot.
func (h Host) everything(ctx context.Context, fresh bool) (*host.Facts, error) {
	return h.everythingOf(ctx, bothLibraries, fresh)
}

func (h Host) everythingOf(ctx context.Context, libraries []provider.Library, fresh bool) (*host.Facts, error) {
	questions := plan.Questions(h.Config, h.Environ)
	if len(questions) == 0 {
		questions = []provider.Question{{Env: plan.ScanEnv(h.Config, h.Environ)}}
	}
	for i := range questions {
		questions[i].Libraries = libraries
	}
	return h.Facts(ctx, probe.Request{Questions: questions, Settings: true, Tuning: true, Fresh: fresh})
}

// Plan plans the configured engines.
func (h Host) Plan(ctx context.Context, fresh bool) (plan.Plan, error) {
	questions := plan.Questions(h.Config, h.Environ)
	request := probe.Request{Questions: questions, Settings: true, Tuning: true, Fresh: fresh}
	for _, e := range h.Config.Engines {
		request.Interfaces = append(request.Interfaces, e.Iface.V)
	}
	facts, err := h.Facts(ctx, request)
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.Build(h.Config, facts, h.Environ)
	if h.live {
		p.Findings.Add(missingCommands(h.Config.Engines)...)
	}
	return p, nil
}

// missingCommands finds the programs that could never start, before any engine does.
func missingCommands(engines []config.Engine) (findings finding.List) {
	for _, e := range engines {
		if len(e.Command.V) == 0 || strings.Contains(e.Command.V[0], "$(") { // that is known only at its launch
			continue
		}
		_, err := exec.LookPath(e.Command.V[0])
		bad := finding.New(finding.Error, config.CodeValue, "the engine's command cannot be run: %v", err).At(e.Command.At)
		switch {
		case errors.Is(err, fs.ErrPermission):
			findings.Add(bad.WithFix("chmod +x %s", text.Shell(e.Command.V[0])))
		case err != nil && e.Kind.V == config.DAOS:
			findings.Add(bad.WithFix("put the folder of DAOS's programs on the server's PATH, or give its path in `command`"))
		case err != nil:
			findings.Add(bad.WithFix("give the full path of a program that this host has"))
		}
	}
	return findings
}
