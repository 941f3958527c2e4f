package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// coversAll reports whether the host is judged as part of a fabric, and not as a place for the engines of one config.
func (h Host) coversAll(facts *host.Facts) bool { return facts.Login != nil || h.inFolder }

// assumption is the engines of a host that was given no config.
type assumption struct {
	config *config.Server // nil if there are none
	causes finding.List   // why there are none

	host    *provider.Host
	plan    plan.Plan
	best    provider.Fabric
	refusal *finding.Finding // why other interfaces that are as good got no engine
}

// assume chooses engines as `config generate` would, and also keeps the likely rails whose cable is out.
// Where a verdict is to cover the fabric, every interface that is as good as the chosen ones gets an engine too.
func (h Host) assume(facts *host.Facts, options generate.Options) (assumption, error) {
	options.Provider = cmp.Or(options.Provider, h.Config.Provider.V.Name)
	options.ControlInterface = h.Config.ControlIface.V
	options.ControlAddresses = facts.LoginAddresses()
	judged, err := generate.ToJudge(facts, options, h.coversAll(facts))
	if cause, ok := errors.AsType[finding.Finding](err); ok {
		return assumption{causes: finding.List{cause}}, nil
	}
	if err != nil {
		return assumption{}, err
	}
	if judged.PassedOver != nil { // what was chosen instead is not worth judging
		return assumption{causes: unpluggedAsErrors(judged.PassedOver)}, nil
	}
	a := assumption{host: provider.NewHost(facts, nil), best: judged.Best, refusal: judged.Refusal}
	a.config, _ = parseConfig(config.Source{Data: []byte(judged.Text)})
	a.plan = plan.Build(a.config, facts, nil)
	return a, nil
}

// unpluggedAsErrors makes a fault of each RDMA link that was passed over for its cable. Spare ones are not among them.
func unpluggedAsErrors(causes finding.List) finding.List {
	for i, cause := range causes {
		if cause.Code == provider.CodeNoCarrier || cause.Code == provider.CodePortDown {
			causes[i].Severity = finding.Error
		}
	}
	return causes
}

// withoutPositions is for the findings of an assumed config, whose lines the user has never seen.
func withoutPositions(findings finding.List) finding.List {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Position = finding.Position{}
	}
	return findings
}

// choice is what the host's ports are compared with its peers' by. It is nil if an error says why there are none.
func (a assumption) choice() *check.Choice {
	switch {
	case a.config != nil:
		return check.NewChoice(a.host, a.plan, a.best)
	case a.causes.Err() == nil:
		return &check.Choice{}
	}
	return nil
}

// note names the engines, and the interfaces that none uses, so that a verdict is not taken to cover those.
// It warns if one of them could be a rail: then it is likely left out because something is wrong with it.
func (a assumption) note() finding.Finding {
	var used []string
	for _, e := range a.config.Engines {
		used = append(used, e.Iface.V)
	}
	judged := used[0] + " was"
	if last := len(used) - 1; last > 0 {
		judged = strings.Join(used[:last], ", ") + " and " + used[last] + " were"
	}
	note := finding.New(finding.Info, check.CodeChosen,
		"with no config, %s judged, with %s", judged, a.config.Provider.V.Name)
	for _, port := range topology.Ports(a.plan) {
		used = append(used, port.Interface)
	}
	isUnused := func(link host.Interface) bool { return len(link.Routable()) > 0 && !slices.Contains(used, link.Name) }
	var unused []string
	for _, link := range a.host.Interfaces {
		if !isUnused(link) || link.Class == host.ClassLoopback || link.Overlay() ||
			slices.ContainsFunc(a.host.LoginAddresses(), link.HasAddress) {
			continue
		}
		name := link.Name
		if link.State == host.LinkDown || link.State == host.LinkNoCarrier {
			name += " (" + string(link.State) + ")"
		}
		unused = append(unused, name)
	}
	if unused != nil {
		note.Message += fmt.Sprintf("; not judged: %.200s", strings.Join(unused, ", "))
	}
	alike := a.host.Alike(a.best)
	isUsed := func(link host.Interface) bool { return slices.Contains(used, link.Name) }
	i := slices.IndexFunc(alike, func(link host.Interface) bool {
		// A VLAN on a judged port has no cable of its own.
		return isUnused(link) && !a.best.Outclasses(link) && !slices.ContainsFunc(a.host.Stack(link), isUsed)
	})
	if i < 0 {
		return note
	}
	note.Severity = finding.Warning
	if cause := cmp.Or(a.refusal, a.host.WhyIdle(alike[i], a.best)); cause != nil {
		note.Message += "; " + cause.Message
		return note.WithFix("%s", cause.Fix)
	}
	return note.WithFix("to judge others, give a config that names them, or with --ssh use --interfaces and -p")
}
