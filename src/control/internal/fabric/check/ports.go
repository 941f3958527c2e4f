package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// CodeChosen names the engines of a host that was given no config.
const CodeChosen finding.Code = "engines-chosen"

// codePortMissing is hosts without a config that differ in the ports that they have for the fabric.
const codePortMissing finding.Code = "port-missing"

// Choice is the ports that a host without a config took for its fabric. Only its peers can tell that one is missing.
type Choice struct {
	Ports        []topology.Port // also those that failed the plan
	OnManagement bool            // it found nothing better than the management network
	Idle         finding.List    // why each other likely rail, its Interface, cannot serve
}

// maxPorts bounds the lists of a Choice, on a host with hundreds of veths.
const maxPorts = 4 * config.MaxEngines

// NewChoice describes the plan of an assumed config, whose best working engine has the given fabric.
func NewChoice(h *provider.Host, p plan.Plan, best provider.Fabric) *Choice {
	c := &Choice{Ports: topology.Ports(p)}
	c.OnManagement = len(p.Engines) > 0 && h.IsManagement(best.Link)
	listed := func(link host.Interface) bool {
		return slices.ContainsFunc(c.Ports, func(port topology.Port) bool { return portName(port) == link.Name })
	}
	for _, u := range p.Unusable {
		if link := u.Fabric.Link; !listed(link) { // as another engine's rail
			c.Ports = append(c.Ports, topology.Port{Interface: link.Name, Address: provider.ChooseAddress(link, false)})
		}
	}
	alike := h.Alike(best)
	for _, link := range alike[:min(len(alike), maxPorts)] {
		if listed(link) {
			continue
		}
		if cause := h.WhyIdle(link, best); cause != nil {
			cause.Interface = link.Name
			c.Idle = append(c.Idle, *cause)
		}
	}
	return c
}

// Unused names the interfaces that no engine uses, although they are as good as those of the tcp engines.
func Unused(cfg *config.Server, p plan.Plan) finding.List {
	if len(p.Engines) == 0 || p.Engines[0].Fabric.Component != provider.TCP {
		return nil
	}
	first := p.Engines[0]
	used := map[string]bool{cfg.ControlIface.V: true}
	slowest := first.Fabric.Link.SpeedMbps
	for _, e := range p.Engines {
		used[e.Fabric.Link.Name] = true
		slowest = min(slowest, e.Fabric.Link.SpeedMbps)
	}
	for _, u := range p.Unusable {
		used[u.Fabric.Link.Name] = true
	}
	var names []string
	for _, link := range first.Host.Alike(first.Fabric) {
		asFast := link.SpeedMbps >= slowest || link.State == host.LinkNoCarrier && link.SpeedMbps <= 0
		if asFast && link.State != host.LinkDown && len(link.Routable()) > 0 && !used[link.Name] {
			names = append(names, link.Name)
		}
	}
	if names == nil {
		return nil
	}
	return finding.List{finding.New(finding.Info, provider.CodeUnused,
		"not judged: %s, which no engine uses but which could serve as well as %s", list(names), first.Fabric.Link.Name).
		WithFix("if that is part of the fabric, give it an engine, or with --ssh name it in --interfaces")}
}

// withMissingPorts adds a finding for each port that a host lacks and at least half of the hosts have, and for each
// that only a few have. It compares the hosts that chose their own ports.
func withMissingPorts(reports []Report) []Report {
	reports = slices.Clone(reports)
	var choosers []*Report // once for each of their hosts
	for i := range reports {
		if r := &reports[i]; r.Choice != nil && len(r.Choice.Ports) <= maxPorts {
			choosers = append(choosers, slices.Repeat([]*Report{r}, len(r.Hosts))...)
		}
	}
	if len(choosers) < 2 {
		return reports
	}
	slices.SortStableFunc(choosers, func(a, b *Report) int { return b.Choice.fabricPorts() - a.Choice.fabricPorts() })
	median := choosers[(len(choosers)-1)/2].Choice.fabricPorts()
	usual := choosers[slices.IndexFunc(choosers, func(r *Report) bool { return r.Choice.fabricPorts() == median })]
	for _, r := range slices.Compact(choosers) {
		r.Findings = slices.Clone(r.Findings)
		if r.Choice.fabricPorts() > median {
			for _, port := range usual.Choice.lacks(r.Choice) {
				r.Findings.Add(describeExtraPort(port, usual))
			}
		} else if r.Choice.fabricPorts() < median {
			for _, port := range r.Choice.lacks(usual.Choice) {
				r.Findings.Add(describeMissingPort(port, r.Choice, usual))
			}
			// Its provider and its rails follow from the ports that it has.
			r.Traits = slices.DeleteFunc(slices.Clone(r.Traits), func(t Trait) bool {
				return t.Code == CodeContract || t.Code == CodeRails
			})
		}
	}
	return reports
}

func (c *Choice) fabricPorts() int {
	if c.OnManagement {
		return 0
	}
	return len(c.Ports)
}

// lacks gives the ports by which other has more. Hosts need not agree in names, nor in subnets.
func (c *Choice) lacks(other *Choice) []topology.Port {
	sameName := func(a, b topology.Port) bool { return portName(a) == portName(b) }
	sameSubnet := func(a, b topology.Port) bool {
		return a.Address.IsValid() && a.Address.Masked() == b.Address.Masked()
	}
	sameBoth := func(a, b topology.Port) bool { return sameName(a, b) && sameSubnet(a, b) }
	notIdle := func(_, b topology.Port) bool { return c.whyIdle(b) == nil }
	anyOther := func(_, _ topology.Port) bool { return true }

	own, lacking := slices.Clone(c.Ports[:c.fabricPorts()]), slices.Clone(other.Ports)
	for _, same := range []func(a, b topology.Port) bool{sameBoth, sameSubnet, sameName, notIdle, anyOther} {
		own = slices.DeleteFunc(own, func(port topology.Port) bool {
			i := slices.IndexFunc(lacking, func(theirs topology.Port) bool { return same(port, theirs) })
			if i >= 0 {
				lacking = slices.Delete(lacking, i, i+1)
			}
			return i >= 0
		})
	}
	return lacking
}

func (c *Choice) whyIdle(port topology.Port) *finding.Finding {
	if i := slices.IndexFunc(c.Idle, func(f finding.Finding) bool { return f.Interface == portName(port) }); i >= 0 {
		return &c.Idle[i]
	}
	return nil
}

func portName(port topology.Port) string { return cmp.Or(port.Interface, port.RDMA.String()) }

func describeMissingPort(port topology.Port, own *Choice, peer *Report) finding.Finding {
	name := portName(port)
	theirs := fmt.Sprintf("%.200s on %s", name, peer.Hosts[0])
	if port.Address.IsValid() {
		theirs += fmt.Sprintf(" (%s)", port.Address)
	}
	f := finding.New(finding.Error, codePortMissing, "it lacks a fabric port that other hosts have, such as %s", theirs)
	cause := own.whyIdle(port)
	if cause == nil {
		return f.WithFix("ip address show; lspci  # see whether the card is there; " +
			"if the hosts are meant to differ, name their ports in a config or with --interfaces")
	}
	f.Message += ": " + cause.Message
	if cause.Code == provider.CodeNoAddress { // an address for trials would reach no peer
		return f.WithFix("give %s its address on that network, in the host's network config", text.Shell(name))
	}
	return f.WithFix("%s", cause.Fix)
}

func describeExtraPort(port topology.Port, peer *Report) finding.Finding {
	return finding.New(finding.Warning, codePortMissing,
		"%.200s looks like a fabric port, but most hosts lack it, such as %s", portName(port), peer.Hosts[0]).
		WithFix("if they should have it, run `network scan -v` on them; " +
			"if not, name the fabric's ports in a config or with --interfaces")
}
