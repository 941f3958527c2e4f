package diagnose

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// This file has the hosts that are unlike the others, which traffic within a rail need not show.

func hasRail(h *nettest.Host, rail int) bool {
	return slices.ContainsFunc(h.Ports, func(p nettest.Port) bool { return p.Rail == rail })
}

// unconfigured tells whether the host chose its engines from the ports that it found.
func unconfigured(h *nettest.Host) bool {
	return h.Findings.Has(check.CodeChosen)
}

// judgeMissingPorts names the hosts that have fewer ports than others, with each rail that they are not on.
func (d *diagnosis) judgeMissingPorts() {
	described, most, onRail := 0, 0, map[int]int{}
	for _, h := range d.Hosts {
		described, most = described+min(len(h.Ports), 1), max(most, len(h.Ports))
		for _, p := range h.Ports {
			onRail[p.Rail]++
		}
	}
	var names []string
	for rail := range d.rails {
		names = append(names, d.railName(rail))
	}
	for i := range d.Hosts {
		h := &d.Hosts[i]
		if len(h.Ports) == 0 || len(h.Ports) == most || h.Error != "" || h.Findings.Err() != nil {
			continue
		}
		for rail, name := range names {
			// If one host of many has a rail, that host is the odd one, and judgeDoubts names its port.
			if name == "" || hasRail(h, rail) || onRail[rail] == 1 && described > 2 {
				continue
			}
			// Where subnets do not tell the rails, the host's later ports have moved up into the gap.
			absent := slices.IndexFunc(names, func(other string) bool { return other != "" && !h.HasInterface(other) })
			if h.HasInterface(name) && absent >= 0 {
				name = names[absent]
			}
			d.foldHost(missingPort(h, name, onRail[rail], described), h.Name)
			d.uneven = true
		}
	}
}

// missingPort is an error only if no config asked for it, and if the rail is too common to be a spare network.
func missingPort(h *nettest.Host, name string, having, hosts int) finding.Finding {
	f := fault(nettest.CodeUnreachable, "the host has no usable port on the rail of %s, unlike %s",
		name, text.Count(having, "other host")).
		WithFix("see that the card is there, and is up with an address: ip address show dev %s; "+
			"if the host is meant to have fewer ports, give it a config that says so", text.Shell(name))
	f.Interface = name
	switch {
	case !unconfigured(h):
		f.Severity, f.Code = finding.Warning, check.CodeRails
		f.Message = fmt.Sprintf("the host's engines use no port on the rail of %s, unlike those of %s",
			name, text.Count(having, "other host"))
		f.Fix = "unless that is meant, add the port to the host's config; dmg network scan -v says why one is left out"
	case having < 2 || 2*having < hosts:
		f.Severity, f.Code = finding.Warning, nettest.CodeInconclusive
	}
	return f
}

// needsMissingPort tells whether a pair leads from a host to a rail that it lacks by accident. That pair would only
// cast blame on the port that the host does have.
func (d *diagnosis) needsMissingPort(pair nettest.Pair) bool {
	for side, end := range pair.Ends {
		h := &d.Hosts[end.Host]
		if !hasRail(h, d.Port(pair.Ends[1-side]).Rail) && (unconfigured(h) || h.Findings.Err() != nil) {
			return true
		}
	}
	return false
}

// spareInterface is an interface without an engine by which one end's host is plugged into its peer's rail, or nothing.
func spareInterface(l *link, m *nettest.Measurement, side int) string {
	route, peer := m.Paths[side].Route, l.ports[1-side]
	if hasRail(l.ports[side].host, peer.Rail) || route.Gateway != "" || route.NextMAC == "" || route.NextMAC != peer.MAC {
		return ""
	}
	return route.Interface
}

// compareMTUs notes on each port whose MTU is not that of its rail what `network check` would say of it.
func (d *diagnosis) compareMTUs() {
	for _, rail := range d.rails {
		rail = filter(rail, func(p *port) bool {
			return p.MTU > 0 && p.Down == "" && (p.LinkLayer == host.Ethernet || !p.IsRDMA())
		})
		if !slices.ContainsFunc(rail, func(p *port) bool { return p.MTU != rail[0].MTU }) {
			continue
		}
		var reports []check.Report
		byHost := map[string]*port{}
		for _, p := range rail {
			trait := check.MTUTrait(p.Name(), p.MTU, p.LinkLayer == host.InfiniBand)
			reports = append(reports, check.Report{Hosts: []string{p.host.Name}, Traits: []check.Trait{trait}})
			byHost[p.host.Name] = p
		}
		check.FindDifferences(reports, func(f finding.Finding, hosts []string) { byHost[hosts[0]].oddMTU = &f })
	}
}

// judgeMTUHang blames an end's own MTU if small packets pass over a link and payloads do not.
func (d *diagnosis) judgeMTUHang(l *link) bool {
	hangs := l.symptom == libraryOnly && l.ports[0].IsRDMA() || l.symptom.failing() && l.shown.Failure.Connected
	odd := filter(l.ports[:], func(p *port) bool { return hangs && p.oddMTU != nil })
	for _, p := range odd {
		f := *p.oddMTU
		f.Severity, f.Message = finding.Error, f.Message+", and its payloads do not pass"
		d.condemn(p, d.fold, f)
	}
	return len(odd) > 0
}

// judgeOddMTUs warns of each odd MTU that no error has named.
func (d *diagnosis) judgeOddMTUs() {
	for p := range d.eachPort {
		if p.oddMTU != nil && (p.verdict == nil || p.verdict.Fix != p.oddMTU.Fix) {
			d.fold(*p.oddMTU, p)
		}
	}
}

// ownMTU is the largest packet that the hosts' own interfaces let through. Between rails the kernel chooses those, so
// they need not be the two ports of the pair.
func (d *diagnosis) ownMTU(m *nettest.Measurement, sender int) int {
	path := &m.Paths[sender]
	mtu := path.MTU
	for i, iface := range [2]string{path.Interface, path.Arrival} {
		for _, p := range d.Hosts[m.Ends[(sender+i)%2].Host].Ports {
			if p.Interface == iface && p.MTU > 0 {
				mtu = min(mtu, p.MTU)
			}
		}
	}
	return mtu
}
