package diagnose

import (
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// This file has the causes that one host's own evidence proves, without a comparison of pairs.

func (d *diagnosis) judgeHosts() {
	for _, h := range d.Hosts {
		if h.Error != "" {
			d.foldHost(fault(nettest.CodeHostUntested, "the host could not be tested: %s", h.Error).
				WithFix("see that it is up and that dmg can reach it, or leave it out of the test"), h.Name)
		}
		for _, f := range h.Findings {
			if f.Code == check.CodeChosen && f.Severity == finding.Warning { // a likely rail has no engine
				f.Code = nettest.CodeInconclusive
			}
			d.foldHost(f, h.Name)
		}
	}
	for _, rank := range d.Absent {
		explained := slices.ContainsFunc(d.Hosts, func(h nettest.Host) bool {
			return h.Name == rank.Host && (h.Error != "" || h.Findings.Err() != nil)
		})
		if rank.Faulty && !explained {
			d.foldHost(fault(nettest.CodeHostUntested, "a rank could not be tested: %s", rank.Untested).
				WithFix("dmg system query -v shows its state; leave it out with --ranks, or exclude it"), rank.Host)
		}
	}
}

// condemn records that a port is broken, unless it already has a finding: one cause gives one.
func (d *diagnosis) condemn(p *port, record func(finding.Finding, ...*port), f finding.Finding) {
	if !p.broken {
		p.broken = true
		record(f, p)
	}
}

// judgeStates finds the ports that are down, and those whose address another machine has too.
func (d *diagnosis) judgeStates() {
	proxies := d.proxies()
	for p := range d.eachPort {
		d.judgeDown(p)
	}
	d.judgeSharedAddresses()
	for p := range d.eachPort {
		rival := p.Rival
		for _, l := range p.links {
			for _, m := range l.attempts {
				if mac := misdirected(m, 1-l.side(p), l); mac != "" && !proxies[mac] {
					rival = mac
				}
			}
		}
		if rival != "" && !proxies[rival] {
			d.explainRival(p, rival)
		}
	}
}

func (d *diagnosis) judgeDown(p *port) {
	switch own := p.host.Fault(p.Port); {
	case own != nil: // judgeHosts reports it
		p.broken, p.verdict = true, own
	case p.Down == string(host.LinkDown):
		d.condemn(p, d.add, fault(nettest.CodeUnreachable, "%s reaches none of its peers: it is switched off", p.Name()).
			WithFix("ip link set dev %s up", text.Shell(p.Name())))
	case p.Down != "":
		d.condemn(p, d.add, fault(nettest.CodeUnreachable,
			"%s reaches none of its peers: its link is down (%s)", p.Name(), p.Down).
			WithFix("check its cable and its switch port: %s", linkCommand(p)))
	}
}

// misdirected is the MAC address to which the sender of a failed pair sent in vain, if the receiver does not have it.
func misdirected(m *nettest.Measurement, sender int, l *link) string {
	path, receiver := &m.Paths[sender], l.ports[1-sender]
	direct := path.Gateway == "" && path.Interface == l.ports[sender].Interface
	if !m.Failure.Failed() || !direct || path.Received > 0 || receiver.MAC == "" {
		return ""
	}
	if slices.ContainsFunc(receiver.host.Ports, func(own nettest.Port) bool { return own.MAC == path.NextMAC }) {
		return ""
	}
	return path.NextMAC
}

// proxies are the MAC addresses that answer for several hosts, as the gateways of some clouds do.
func (d *diagnosis) proxies() map[string]bool {
	proxies, standsFor := map[string]bool{}, map[string]*nettest.Host{}
	for _, l := range d.links {
		for sender := range l.ports {
			mac, receiver := l.shown.Paths[sender].NextMAC, l.ports[1-sender]
			if mac == receiver.MAC || mac == "" {
				continue
			}
			if first, seen := standsFor[mac]; seen && first != receiver.host {
				proxies[mac] = true
			}
			standsFor[mac] = receiver.host
		}
	}
	return proxies
}

// usualSubnets gives each rail's subnet, where most of its ports share one.
func (d *diagnosis) usualSubnets() []netip.Prefix {
	subnets := make([]netip.Prefix, len(d.rails))
	for i, rail := range d.rails {
		usual := commonest(rail, func(p *port) netip.Prefix { return p.Address.Masked() })
		count := len(filter(rail, func(p *port) bool { return p.Address.Masked() == usual }))
		if count >= 2 && 2*count > len(rail) {
			subnets[i] = usual
		}
	}
	return subnets
}

// judgeEvidence blames the ends whose own host explains a link's symptom, and returns the links that are left.
func (d *diagnosis) judgeEvidence(links []*link) []*link {
	subnets := d.usualSubnets()
	return filter(links, func(l *link) bool {
		switch {
		case l.symptom == wouldNotOpen:
			p := l.ports[l.shown.Failure.Side]
			d.condemn(p, d.fold, fault(nettest.CodeEndpointFailed, "%s would not open: %s", p.Provider, l.shown.Failure.Message).
				WithFix("put right what the library names; its settings come from the engine's env_vars and the host's limits"))
			return false
		case l.symptom == filtered && l.shown.Paths[0].TCP != l.shown.Paths[1].TCP:
			d.judgeOneWayFilter(l)
			return false
		case d.judgeMTUHang(l):
			return false
		case l.symptom != unreachable && l.symptom != wrongInterface && l.symptom != libraryOnly:
			return true
		}
		for side, p := range l.ports {
			if l.kind == onRail && d.judgeSubnet(p, l.shown.Paths[1-side].Route, l.shown.Paths[side].Route, subnets[p.Rail]) {
				return false
			}
		}
		first, second := d.judgeRoute(l, 0), d.judgeRoute(l, 1)
		return !first && !second
	})
}

// judgeOneWayFilter places a firewall at the end that can connect to the other, and cannot be connected to.
func (d *diagnosis) judgeOneWayFilter(l *link) {
	p := l.ports[1]
	if l.shown.Paths[0].TCP {
		p = l.ports[0]
	}
	if d.blocked(p) { // judgeListeners names that firewall
		p.broken = true
		return
	}
	d.condemn(p, d.fold, d.filteredDoubt("between "+p.Name()+" and its peers"))
}

// judgeSubnet blames a port that is alone outside its rail's subnet, if a route to it or from it goes wrong.
func (d *diagnosis) judgeSubnet(p *port, in, out nettest.Route, usual netip.Prefix) bool {
	odd := usual.IsValid() && p.Address.IsValid() && p.Address.Masked() != usual
	if !odd || p.cleared || p.Binding == topology.NoRoute {
		return false
	}
	if out.Interface == p.Interface && in.Interface != "" && usual.Contains(p.IP()) {
		return false // only its netmask differs, and that did no harm here
	}
	d.condemn(p, d.add, fault(nettest.CodeUnreachable,
		"%s is in another subnet than its peers: it has %v, and the rest of its rail is in %v", p.Name(), p.Address, usual).
		WithFix("give %s an address in %v, or add routes between the two subnets that stay on the fabric", p.Name(), usual))
	return true
}

// judgeRoute blames a sender that has no route to its peer, or one by the wrong interface.
func (d *diagnosis) judgeRoute(l *link, sender int) bool {
	p, peer, route := l.ports[sender], l.ports[1-sender], l.shown.Paths[sender].Route
	name := text.Shell(p.Interface)
	switch {
	case !route.Known || p.Binding == topology.NoRoute || route.Interface == p.Interface:
		return false
	case l.kind != onRail && (route.Interface == "" || p.host.HasInterface(route.Interface)):
		return false // that is a matter of the rails as a whole
	case route.Interface != "" && route.Interface == spareInterface(l, l.shown, sender):
		return false
	case !hasRail(p.host, peer.Rail):
		f := fault(nettest.CodeWrongInterface,
			"the host's engines have no port on the rail of %s, and their traffic to it leaves by %s, outside the fabric",
			d.railName(peer.Rail), route.Interface).
			WithFix("give the host a port on that rail, or a route to it that stays on the fabric; " +
				"if the rails are meant to be apart, pass --isolated-rails")
		d.foldHost(f, p.host.Name)
	case route.Interface == "":
		d.condemn(p, d.fold, fault(nettest.CodeUnreachable,
			"%s has no route to peers on its rail%s", p.Name(), otherSubnet(p, peer)).
			WithFix("add a route to the peers' addresses by %s; dmg network check prints the command", name))
	case !p.host.HasInterface(route.Interface):
		d.condemn(p, d.fold, fault(nettest.CodeWrongInterface,
			"traffic of %s leaves by %s, which is not part of the fabric: the route to its peers points there",
			p.Name(), route.Interface).
			WithFix("route the peers' addresses by %s instead; dmg network check prints the command", name))
	case p.Binding == topology.Unbound && sameSubnet(p, route.Interface):
		d.condemn(p, d.fold, fault(nettest.CodeWrongInterface,
			"traffic of %s leaves by %s: both are in one subnet, and UCX cannot choose between them",
			p.Name(), route.Interface).
			WithFix("give each rail a subnet of its own, or use another provider, such as ofi+tcp;ofi_rxm"))
	default:
		d.condemn(p, d.fold, fault(nettest.CodeWrongInterface,
			"traffic of %s leaves by %s: the route to its peers points there",
			p.Name(), route.Interface).
			WithFix("route what %s sends by %[1]s itself; dmg network check prints the commands", name))
	}
	return true
}

func otherSubnet(p, peer *port) string {
	if p.Address.Contains(peer.IP()) {
		return ""
	}
	return ", which are in another subnet"
}

func sameSubnet(p *port, iface string) bool {
	return slices.ContainsFunc(p.host.Ports, func(own nettest.Port) bool {
		return own.Interface == iface && own.Address.Masked() == p.Address.Masked()
	})
}
