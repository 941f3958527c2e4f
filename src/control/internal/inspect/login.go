package inspect

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// Login is this machine as `dmg --ssh` asks it: with no server, and with the engines that a Setup says.
type Login struct {
	Host // with an empty config, unless it has a sound one

	setup answer.Setup
	notes finding.List // of reading the config
}

// NewLogin reads the config that setup calls for.
func NewLogin(setup answer.Setup, prober *probe.Prober) Login {
	cfg, notes := loginConfig(setup)
	if notes.Err() != nil {
		cfg, _ = parseConfig(config.Source{})
	}
	l := Login{Host: Live(cfg, prober), setup: setup, notes: notes}
	l.Facts = func(ctx context.Context, request probe.Request) (*host.Facts, error) {
		shared, err := prober.Facts(ctx, request)
		if err != nil {
			return nil, err
		}
		facts := *shared
		facts.Login = &host.Login{Address: loginAddress()}
		return &facts, nil
	}
	return l
}

func loginConfig(setup answer.Setup) (*config.Server, finding.List) {
	switch {
	case setup.ChoosesEngines():
		return parseConfig(config.Source{})
	case setup.ConfigPath != "":
		return parseConfig(config.Source{Path: setup.ConfigPath, Data: setup.Config})
	}
	source, err := config.Open("", config.ServerPath)
	// Going on without it would judge other engines than the host has.
	if unreadable, ok := errors.AsType[finding.Finding](err); ok {
		return nil, finding.List{unreadable.WithFix(
			"log in as a user who may read it, give a copy with --server-config, or use -p and --interfaces")}
	}
	return parseConfig(source)
}

// loginAddress is this host's end of the ssh connection, if there is one.
func loginAddress() netip.Addr {
	const serverField = 2 // after the client's address and port
	fields := strings.Fields(os.Getenv("SSH_CONNECTION"))
	if len(fields) <= serverField {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddr(fields[serverField])
	return address.Unmap().WithZone("")
}

// Plan plans the engines of the config or, without any, those that `config generate` would choose.
func (l Login) Plan(ctx context.Context) (plan.Plan, error) {
	l, assumed, err := l.withEngines(ctx)
	if err != nil || len(l.Config.Engines) == 0 {
		return plan.Plan{Findings: l.notes}, err
	}
	p, err := l.Host.Plan(ctx, false)
	if assumed != nil {
		p.Findings = withoutPositions(p.Findings)
	}
	p.Findings = slices.Concat(l.notes, p.Findings)
	return p, err
}

// Check judges the engines that Plan plans.
func (l Login) Check(ctx context.Context) (check.Report, error) {
	l, assumed, err := l.withEngines(ctx)
	var report check.Report
	if err == nil && len(l.Config.Engines) > 0 {
		report, err = l.Host.Check(ctx, false)
	}
	if assumed != nil {
		// The notes name the unused interfaces.
		report.Findings = withoutPositions(report.Findings).Without([]finding.Code{provider.CodeUnused})
		if l.setup.Interfaces == nil {
			report.Choice = assumed.choice()
		}
	}
	report.Findings = slices.Concat(l.notes, report.Findings)
	return report, err
}

// Snapshot stores the config that was read or asked for, and none that was only assumed.
func (l Login) Snapshot(ctx context.Context) (*host.Facts, error) {
	var err error
	if l.setup.ChoosesEngines() {
		l, _, err = l.withEngines(ctx)
	}
	if err := cmp.Or(err, l.notes.Err()); err != nil {
		return nil, err
	}
	return l.Host.Snapshot(ctx, false)
}

// withEngines gives the login with the engines to judge, and the assumption if no config gave them.
// If it has none, its notes say why.
func (l Login) withEngines(ctx context.Context) (Login, *assumption, error) {
	if len(l.Config.Engines) > 0 || l.notes.Err() != nil {
		return l, nil, nil
	}
	options := generate.Options{Provider: l.setup.Provider, Interfaces: l.setup.Interfaces}
	facts, err := l.factsToChooseFrom(ctx, options)
	if err != nil {
		return l, nil, err
	}
	assumed, err := l.assume(facts, options)
	if assumed.config == nil {
		l.notes = slices.Concat(l.notes, assumed.causes)
		return l, &assumed, err
	}
	note := assumed.note()
	if l.setup.Interfaces != nil { // the user has left the others out
		note.Severity, note.Fix = finding.Info, ""
	}
	l.Config, l.notes = assumed.config, slices.Concat(l.notes, finding.List{note})
	l.Facts = func(context.Context, probe.Request) (*host.Facts, error) { return facts, nil }
	return l, &assumed, nil
}

// factsToChooseFrom does not load libfabric if UCX's answer settles the choice.
// Loading it takes several times the CPU time of UCX, on every host.
func (l Login) factsToChooseFrom(ctx context.Context, options generate.Options) (*host.Facts, error) {
	facts, err := l.everythingOf(ctx, []provider.Library{provider.UCX}, false)
	if err != nil {
		return nil, err
	}
	hasEFA := slices.ContainsFunc(facts.Ports, func(p host.Port) bool { return p.LinkLayer == host.EFA })
	if assumed, _ := l.assume(facts, options); assumed.config != nil && !hasEFA {
		// Only libfabric's RDMA providers are preferred to one of UCX's, and then only to its tcp.
		if assumed.note().Severity == finding.Info && assumed.best.Provider.Library() == provider.UCX &&
			(len(facts.Ports) == 0 || assumed.best.Component == provider.IB) {
			return facts, nil
		}
	}
	return l.everything(ctx, false)
}
