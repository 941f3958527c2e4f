package diagnose

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// symptom is what is wrong with a pair. Of several, the later one tells more.
type symptom int

const (
	healthy     symptom = iota
	unjudged            // the pair was not tried, or a host dropped out
	unreachable         // nothing passes
	filtered            // UDP passes and TCP does not
	libraryOnly         // plain packets pass, and the provider's traffic does not
	wrongInterface
	loss
	smallMTU
	corruption
	crash
	wouldNotOpen
)

// lossLimit is the share of probes that may be lost on a healthy path.
const lossLimit = 0.005

// symptomOfLink takes the last attempt, unless an earlier one proved something that luck cannot explain.
func (d *diagnosis) symptomOfLink(l *link) (symptom, *nettest.Measurement) {
	found, shown := unjudged, l.attempts[0]
	for _, m := range l.attempts {
		s := d.symptomOf(l, m)
		if s >= found && s > unjudged || s != unjudged && found < wrongInterface {
			found, shown = s, m
		}
	}
	return found, shown
}

func (d *diagnosis) symptomOf(l *link, m *nettest.Measurement) symptom {
	switch m.Failure.Kind {
	case nettest.HostLost, nettest.Interrupted, nettest.NotTried:
		return unjudged
	case nettest.WouldNotOpen:
		return wouldNotOpen
	case nettest.Crashed:
		if l.ports[0].Provider != l.ports[1].Provider { // a library may abort on the address of another
			return libraryOnly
		}
		return crash
	case nettest.Corrupted:
		return corruption
	}
	switch {
	case d.mtuTooSmall(m, 0) || d.mtuTooSmall(m, 1):
		return smallMTU
	case d.suffersLoss(m, 0) || d.suffersLoss(m, 1):
		return loss
	case !m.Failure.Failed() && d.strayed(l, m) != nil:
		return wrongInterface
	case !m.Failure.Failed():
		return healthy
	case d.Local(m.Ends):
		return libraryOnly
	case m.Paths[0].Received == 0 || m.Paths[1].Received == 0:
		return unreachable
	case l.ports[0].IsRDMA() || m.Failure.Connected || m.Paths[0].TCP && m.Paths[1].TCP:
		return libraryOnly
	}
	return filtered
}

// mtuTooSmall is true if small probes pass and full ones do not. IPoIB's MTU does not bear on verbs.
func (d *diagnosis) mtuTooSmall(m *nettest.Measurement, sender int) bool {
	path, p := &m.Paths[sender], d.port(m.Ends[sender])
	if path.Largest >= d.ownMTU(m, sender) || path.Received < path.Sent/2 || p.IsRDMA() && p.LinkLayer != host.Ethernet {
		return false
	}
	// On another interface the probes meet that one's MTU, and the route is the fault.
	offCourse := path.Known && !p.host.HasInterface(path.Interface) ||
		!d.Hosts[m.Ends[1-sender].Host].HasInterface(path.Arrival)
	return !offCourse && !d.congested(m)
}

func lostShare(path *nettest.Path) float64 { return 1 - float64(path.Received)/float64(path.Sent) }

// lossRate is the share of probes that were lost, or 0 if that is within the limit or other traffic explains it.
func (d *diagnosis) lossRate(m *nettest.Measurement, sender int) float64 {
	path := &m.Paths[sender]
	if path.Received == 0 || path.Received >= path.Sent {
		return 0
	}
	share := lostShare(path)
	if share < lossLimit || d.congested(m) {
		return 0
	}
	return share
}

// suffersLoss asks that the traffic itself suffered too, because a site may limit UDP.
func (d *diagnosis) suffersLoss(m *nettest.Measurement, sender int) bool {
	_, again := d.retransmits(m, sender)
	return (again > 0 || m.Failure.Failed()) && d.lossRate(m, sender) > 0
}

// extendLoss believes a link's lost probes if one of its ports loses traffic on another link.
// A short transfer can get through a lossy path by luck, and must not clear the port.
func (d *diagnosis) extendLoss() {
	isLossy := func(l *link) bool { return l.symptom == loss }
	lucky := filter(d.links, func(l *link) bool {
		return l.kind == onRail && l.symptom == healthy && d.lossRate(l.shown, 0)+d.lossRate(l.shown, 1) > 0 &&
			(slices.ContainsFunc(l.ports[0].links, isLossy) || slices.ContainsFunc(l.ports[1].links, isLossy))
	})
	for _, l := range lucky {
		l.symptom = loss
	}
}

// stray is traffic that was seen on an interface where it does not belong.
type stray struct {
	port *port
	dir  direction
	seen string
}

// strayed lists the strays of a pair. Between rails the kernel may choose any interface of the fabric.
func (d *diagnosis) strayed(l *link, m *nettest.Measurement) []stray {
	if d.Local(m.Ends) {
		return nil
	}
	var strays []stray
	for side, p := range l.ports {
		for _, dir := range [2]direction{sending, receiving} {
			sender := (side + int(dir)) % 2
			if m.Ends[side].Multirail && len(d.carriers(m, sender, dir)) > 0 {
				continue
			}
			seen := carrier(m, sender, p, dir)
			if seen != "" && !d.allows(l, p, seen) && seen != spareInterface(l, m, side) {
				strays = append(strays, stray{p, dir, seen})
			}
		}
	}
	return strays
}

// allows tells whether the link's traffic may use a device of p's host.
func (d *diagnosis) allows(l *link, p *port, device string) bool {
	if device == p.counted || l.kind == onRail {
		return device == p.counted
	}
	return p.host.HasInterface(device) ||
		slices.ContainsFunc(d.ports[p.end.Host], func(own port) bool { return own.counted == device })
}

// failing is true for the symptoms of a pair whose traffic did not pass.
func (s symptom) failing() bool { return s == unreachable || s == filtered || s == libraryOnly }
