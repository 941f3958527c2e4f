package diagnose

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// judgeDoubts says what was left open, so that it cannot be taken for a pass.
func (d *diagnosis) judgeDoubts() {
	for _, l := range d.links {
		if !l.ports[0].broken && !l.ports[1].broken {
			d.judgeLinkDoubts(l)
		}
	}
	for p := range d.eachPort {
		switch {
		case p.broken || p.faulty() || p.host.Error != "":
		case p.cleared && p.LinkLayer == host.Loopback:
			d.fold(doubt("%s is a loopback interface, so its traffic stayed within the host and tested no fabric", p.Name()).
				WithFix("to test a fabric, give the engines its interfaces, on two hosts or more"), p)
		case p.cleared:
			d.judgeUnseen(p)
		case p.verdict != nil:
		case len(d.Hosts) == 1:
			d.fold(doubt("only one host took part, so its engines talked to each other and no port was tested").
				WithFix("to test a fabric, run the test with two hosts or more"), p)
		default:
			d.fold(doubt("%s was not tested, because no other host has a working port on its rail", p.Name()).
				WithFix("run the test with at least two working hosts on each rail"), p)
		}
	}
}

func (d *diagnosis) judgeLinkDoubts(l *link) {
	failedOnce := slices.IndexFunc(l.attempts, func(m *nettest.Measurement) bool { return d.symptomOf(l, m).failing() })
	switch {
	case l.symptom == unjudged && l.shown.Failure.Kind == nettest.Interrupted:
		d.fold(doubt("some pairs were not measured, because the host kept losing touch with dmg").
			WithFix("run dmg on a host that is less busy, or nearer to this one"), l.ports[l.shown.Failure.Side])
	case l.symptom != healthy:
	case failedOnce >= 0:
		d.fold(doubt("a pair failed and then passed, so either a host stalled or the path fails at times: %s",
			l.attempts[failedOnce].Failure.Message).
			WithFix("run the test again with a longer --duration and --pair-timeout"), l.ports[:]...)
	case d.lossRate(l.shown, 0)+d.lossRate(l.shown, 1) > 0:
		d.fold(doubt("some UDP probes were lost, although the provider's own traffic was not seen to suffer").
			WithFix("unless the site limits UDP, run the test again with a longer --duration"), l.ports[:]...)
	case d.needsProbes(l) && !l.probed():
		d.explainUnprobed(l)
	}
}

// needsProbes is true on Ethernet. InfiniBand and EFA settle the size of packets themselves, and count what they lose.
func (d *diagnosis) needsProbes(l *link) bool {
	return l.ports[0].LinkLayer == host.Ethernet && !d.Local(l.ends) && l.kind == onRail
}

// probed tells whether the probes have shown, both ways, that the path loses nothing and carries full packets.
func (l *link) probed() bool {
	for sender := range l.ports {
		clean := func(m *nettest.Measurement) bool {
			path := &m.Paths[sender]
			return path.Received > 0 && lostShare(path) < lossLimit && path.Largest >= path.MTU
		}
		if !slices.ContainsFunc(l.attempts, clean) {
			return false
		}
	}
	return true
}

// explainUnprobed names the ends of a link that no other link has probed, or both if there is none.
func (d *diagnosis) explainUnprobed(l *link) {
	ports := filter(l.ports[:], func(p *port) bool { return !slices.ContainsFunc(p.links, (*link).probed) })
	if len(ports) == 0 {
		ports = l.ports[:]
	}
	const subject = "packet loss and MTU could not be judged, because "
	f := doubt(subject + "the test's UDP probes did not get through").
		WithFix("let UDP pass between the fabric's addresses; --port-range keeps the probes to a few ports")
	if l.shown.Paths[0].Received > 0 && l.shown.Paths[1].Received > 0 {
		f = doubt(subject + "other traffic shared the links and some probes were lost").
			WithFix("run the test again when the fabric is quiet")
	}
	d.unprobed = true
	d.fold(f, ports...)
}

// judgeUnseen says what a working port has not shown.
func (d *diagnosis) judgeUnseen(p *port) {
	seen := func(l *link) bool { return carrier(l.shown, l.side(p), p, sending) != "" }
	if !slices.ContainsFunc(p.links, seen) {
		d.fold(doubt("no counter of %s moved with its traffic, so the test cannot tell which wire carried it", p.Name()).
			WithFix("see whether the driver has counters, under /sys/class/infiniband or /sys/class/net"), p)
	}
	for e, engine := range p.host.Engines {
		if !engine.Selected || engine.Ports[0] != p.end.Port || engine.ListenPort == 0 || p.LinkLayer == host.EFA {
			continue
		}
		settled := slices.ContainsFunc(p.knocks, func(m *nettest.Measurement) bool {
			leftAlone := m.Listener != "" && m.Listener != nettest.ByEndpoint && m.Listener != nettest.ByEngine
			return m.Ends[1].Engine == e && (m.Answered() || leftAlone)
		})
		switch {
		case settled:
		case !p.IP().IsValid():
			d.fold(doubt("%s has no IP address, so nothing could connect to the engine's port as DAOS does", p.Name()).
				WithFix("give the port's interface an address, unless your engines need none"), p)
		default:
			d.fold(doubt("no peer got to connect to the engine's port").WithFix("run the test again"), p)
		}
	}
}
