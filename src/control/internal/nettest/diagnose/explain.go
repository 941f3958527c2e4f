package diagnose

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// explain words the finding of a culprit.
func (d *diagnosis) explain(c culprit) {
	if d.Interrupted && c.symptom.failing() {
		d.explainSoFar(c)
		return
	}
	// A port that a listener answers on has a working path, whatever became of the probes.
	if c.symptom == unreachable && c.example().kind == onRail && c.scope != ofPaths && !c.ports[0].IsRDMA() &&
		!c.example().shown.Failure.Connected &&
		!slices.ContainsFunc(c.ports, func(p *port) bool { return !d.answersOverFailedLink(p) }) {
		d.explainFiltered(c)
		return
	}
	var f finding.Finding
	switch c.symptom {
	case filtered:
		d.explainFiltered(c)
		return
	case crash:
		d.explainCrash(c)
		return
	case corruption:
		f = fault(nettest.CodeEndpointFailed, "data is corrupted %s: %s", c.where(), c.example().shown.Failure.Message).
			WithFix("do not store data over this path; check the cards' firmware, the hosts' memory and the libraries")
	case smallMTU:
		f = d.explainMTU(c)
	case loss:
		f = d.explainLoss(c)
	case wrongInterface:
		f, c.ports = d.explainStrays(c)
	case libraryOnly:
		f = explainLibrary(c)
	default:
		f = explainUnreachable(c)
	}
	if len(c.ports) == 1 && c.ports[0].swappedWith != nil {
		f.Fix = fmt.Sprintf("%v fails too, so first see whether the two cables are swapped; if not, %s",
			c.ports[0].swappedWith, f.Fix)
	}
	c.markBroken()
	d.add(f, c.ports...)
}

// explainSoFar names no cause, because the pairs that tell causes and ends apart may not have run.
func (d *diagnosis) explainSoFar(c culprit) {
	l := c.example()
	c.markBroken()
	d.add(fault(nettest.CodeUnreachable, "%s had failed when the test was interrupted, such as %v: %s",
		text.Count(len(c.links), "pair"), l, l.shown.Failure.Message).
		WithFix("let the test run to its end, so that it can name the faulty port and the cause"), c.ports...)
}

func (c culprit) markBroken() {
	for _, p := range c.ports {
		p.broken = p.broken || c.scope != ofPaths
	}
}

func (c culprit) names() string { return listed(interfaceNames(c.ports)) }

// where says which traffic a finding is about.
func (c culprit) where() string {
	switch {
	case c.scope == ofPorts && c.example().kind == acrossRails:
		return "between " + c.names() + " and the other rails"
	case c.scope == ofPorts:
		return "between " + c.names() + " and its peers"
	case len(c.links) == 1:
		return "between " + c.links[0].String()
	case c.scope == ofAll:
		return "between all hosts on " + c.names()
	}
	return fmt.Sprintf("in %d pairs, such as %v", len(c.links), c.links[0])
}

func explainUnreachable(c culprit) finding.Finding {
	l, p := c.example(), c.ports[0]
	const firewall = "look for a firewall on the host or the switch; if one must stay, give its open ports to --port-range"
	switch {
	case l.shown.Failure.Connected:
		return fault(nettest.CodeUnreachable,
			"small messages pass %s, but payloads do not: %s", c.where(), l.shown.Failure.Message).
			WithFix("check that the MTU is the same along the path; on a very slow link, raise --pair-timeout")
	case c.scope == ofPaths:
		return fault(nettest.CodeUnreachable,
			"nothing passes %s, although each of these ports reaches other peers", c.where()).
			WithFix("check the links between their switches, and any VLAN, partition or firewall that parts them")
	case l.kind != onRail && l.droppedAsStray() != nil:
		return fault(nettest.CodeUnreachable, "nothing passes %s: %s", c.where(), strictCause).
			WithFix("%s", loosen(l.droppedAsStray()))
	case l.kind != onRail:
		return fault(nettest.CodeUnreachable, "nothing passes %s, although each port works on its own rail", c.where()).
			WithFix("check the routes between the rails, and any firewall that parts them")
	case c.scope == ofAll && len(c.links) == 1:
		return fault(nettest.CodeUnreachable,
			"%v do not reach each other; with two hosts the test cannot tell which is faulty", l).
			WithFix("check both cables and switch ports, and any firewall; a third host would show which end it is")
	case c.scope == ofAll:
		return fault(nettest.CodeUnreachable, "no two hosts reach each other on %s", c.names()).
			WithFix("check the switch of this rail, its VLAN or subnet manager, and any firewall that all hosts have")
	case len(c.ports) > 1:
		return fault(nettest.CodeUnreachable, "%s have a link, but reach none of their peers", c.names()).
			WithFix("check that the cables are not swapped, and %s", firewall)
	}
	return fault(nettest.CodeUnreachable, "%s has a link, but reaches none of its peers", c.names()).
		WithFix("check its cable (%s), and that its switch port is enabled and in the right VLAN or partition; "+
			"if they are sound, look for a firewall", linkCommand(p))
}

func explainLibrary(c culprit) finding.Finding {
	l := c.example()
	provider, reason := l.ports[0].Provider, l.shown.Failure.Message
	switch {
	case provider != l.ports[1].Provider:
		return fault(nettest.CodeEndpointFailed,
			"the providers differ %s: %s and %s", c.where(), provider, l.ports[1].Provider).
			WithFix("give all hosts the same provider")
	case l.kind == multirail:
		return fault(nettest.CodeEndpointFailed, "each port works alone, but %s fails with all rails %s: %s",
			provider, c.where(), reason).
			WithFix("name the rails that reach each other in fabric.rails, or set fabric.multirail: false")
	case l.ports[0].IsRDMA():
		return fault(nettest.CodeUnreachable, "IP packets pass %s, but RDMA does not: %s", c.where(), reason).
			WithFix("check the GID, partition and traffic class with dmg network check, and any filter on UDP port 4791")
	}
	return fault(nettest.CodeEndpointFailed, "the network carries plain TCP %s, but %s cannot work over it: %s",
		c.where(), provider, reason).
		WithFix("compare the hosts' env_vars and library versions with dmg network check, or try another provider")
}

func (d *diagnosis) explainFiltered(c culprit) {
	c.markBroken()
	// Where the engine's port is blocked too, judgeListeners names the firewall.
	ports := filter(c.ports, func(p *port) bool { return !d.blocked(p) })
	if len(ports) == 0 {
		return
	}
	d.add(d.filteredDoubt(c.where()), ports...)
}

func (d *diagnosis) filteredDoubt(where string) finding.Finding {
	f := doubt("the path works %s, but a firewall filters the test's own ports, so not all was measured", where)
	if r := d.Options.Ports; r.First != 0 {
		return f.WithFix("open the TCP ports %d-%d on the fabric, or give --port-range some that are open", r.First, r.Last)
	}
	return f.WithFix("open a few TCP ports on the fabric and name them, as in --port-range 20000-20100")
}

// explainCrash names the peer that all crashes share, or else the ends that crashed.
func (d *diagnosis) explainCrash(c culprit) {
	crashed := func(l *link) *port { return l.ports[l.shown.Failure.Side] }
	crashes := filter(c.links, func(l *link) bool { return l.symptom == crash })
	ofPeers := filter(crashes, func(l *link) bool { return crashed(l).host != c.ports[0].host })
	c.markBroken()
	if c.scope == ofPorts && len(ofPeers) > 0 {
		d.add(fault(nettest.CodeEndpointFailed, "the library of its peers crashes when they talk to %s: %s",
			c.ports[0].host.Name, ofPeers[0].shown.Failure.Message).
			WithFix("give %s the same env_vars and library version as the others; dmg network check compares them",
				c.ports[0].host.Name), c.ports...)
		return
	}
	var ports []*port
	for _, l := range crashes {
		ports = append(ports, crashed(l))
	}
	l := crashes[0]
	d.add(fault(nettest.CodeEndpointFailed, "%s crashed in a pair with %v: %s",
		crashed(l).Provider, l.other(crashed(l)), l.shown.Failure.Message).
		WithFix("compare the two hosts' env_vars and library versions with dmg network check, and look at dmesg"), ports...)
}

func (d *diagnosis) explainMTU(c culprit) finding.Finding {
	var worst nettest.Path
	for _, l := range c.links {
		for sender, path := range l.shown.Paths {
			if d.mtuTooSmall(l.shown, sender) && (worst.MTU == 0 || path.Largest < worst.Largest) {
				worst = path
			}
		}
	}
	const vlanTag = 4
	largest := fmt.Sprintf("%d bytes", worst.Largest)
	if mtu := worst.Largest - vlanTag; mtu%100 == 0 || mtu%512 == 0 {
		largest += fmt.Sprintf(" (an MTU of %d, and room for a VLAN tag)", mtu)
	}
	place := "every switch port along the path"
	if c.scope == ofPorts {
		place = "the switch port of " + c.names()
	}
	return fault(nettest.CodeMTU, "both ends send packets of %d bytes %s, but the largest that passes has %s",
		worst.MTU, c.where(), largest).WithFix("raise the MTU of %s to at least %d", place, worst.MTU)
}

func (d *diagnosis) explainLoss(c culprit) finding.Finding {
	fix := "check the cables, transceivers and switch ports along the path, and the switches' error counters"
	if c.scope != ofPorts {
		l, sender := c.example(), 0
		if d.lossRate(l.shown, 1) > d.lossRate(l.shown, 0) {
			sender = 1
		}
		return fault(nettest.CodeLoss, "packets are lost %s: %.1f%% from %v to %v",
			c.where(), 100*d.lossRate(l.shown, sender), l.ports[sender], l.ports[1-sender]).WithFix("%s", fix)
	}
	var sum, count [2]float64 // by direction
	for _, l := range c.links {
		for sender, p := range l.ports {
			dir := receiving
			if p.host == c.ports[0].host {
				dir = sending
			}
			if share := d.lossRate(l.shown, sender); share > 0 {
				sum[dir], count[dir] = sum[dir]+share, count[dir]+1
			}
		}
	}
	var losses []string
	for dir, verb := range [2]string{"sends", "should receive"} {
		if count[dir] > 0 {
			losses = append(losses, fmt.Sprintf("%.1f%% of the packets that it %s", 100*sum[dir]/count[dir], verb))
		}
	}
	return fault(nettest.CodeLoss, "%s loses %s", c.names(), listed(losses)).
		WithFix("reseat or replace its cable and transceivers, and read the error counters of its switch port")
}

// explainStrays also narrows the ports to those that saw the strays, if the other ends saw none.
func (d *diagnosis) explainStrays(c culprit) (finding.Finding, []*port) {
	var strays []stray
	for _, l := range c.links {
		strays = append(strays, d.strayed(l, l.shown)...)
	}
	own := filter(strays, func(s stray) bool { return slices.Contains(c.ports, s.port) })
	if c.scope != ofPorts || len(own) == 0 {
		own, c.ports = strays, nil
		for _, s := range strays {
			c.ports = append(c.ports, s.port)
		}
	}
	s, isUnreachable := own[0], func(l *link) bool { return l.symptom == unreachable }
	// A swapped cable also takes the port's own traffic to the wrong rail. Answering ARP on the wrong port does not.
	crossed := c.scope == ofPorts && len(own) < len(strays) && s.dir == receiving
	var f finding.Finding
	switch {
	case (crossed || s.dir == receiving && slices.ContainsFunc(c.links, isUnreachable)) && len(c.ports) == 2 &&
		slices.Contains(interfaceNames(c.ports), s.seen):
		f = fault(nettest.CodeWrongInterface,
			"the cables of %s are swapped: traffic for %s arrives on %s", c.names(), s.port.Name(), s.seen).
			WithFix("swap the two cables back, at the host or at the switches")
	case crossed:
		f = fault(nettest.CodeWrongInterface, "traffic for %s arrives on %s, so its cable leads to the wrong network",
			s.port.Name(), s.seen).
			WithFix("check whether the cables of %s and %s are swapped, and the VLANs of their switch ports",
				s.port.Name(), s.seen)
	case s.dir == receiving:
		f = fault(nettest.CodeWrongInterface, "traffic for %s arrives on %s", s.port.Name(), s.seen).
			WithFix("if the two share a switch, set arp_ignore and arp_announce as dmg network check says; " +
				"if not, check for swapped cables")
	default:
		f = fault(nettest.CodeWrongInterface, "traffic of %s leaves by %s", s.port.Name(), s.seen).
			WithFix("look at ip route get for a peer's address, and at the devices in the engine's env_vars; "+
				"the library was meant to use %s", text.Shell(s.port.Device))
	}
	f.Interface = s.port.Name()
	return f, c.ports
}
