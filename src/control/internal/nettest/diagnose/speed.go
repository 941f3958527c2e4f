package diagnose

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

const (
	// slowShare of its equals' bandwidth, or of its baseline, is the least that a port may have.
	slowShare = 0.8
	// slowPathShare of that limit is the least for a pair whose ports are both fast with other peers.
	slowPathShare = 0.625

	// The least share of the link rate. One TCP stream is bound by a CPU long before it fills a fast link.
	rdmaFloor, tcpFloor = 0.25, 0.05
	tcpFloorCap         = 312.5 // MB/s
	// floorSize is the least payload that can fill a link.
	floorSize = 64 << 10

	// noise is how far a sample's bounds may lie apart while it counts as undisturbed.
	noise = 1.1
)

// sample bounds the bandwidth of one direction of a link, in MB/s. It was seen to be at least low. With the CPUs and
// the ports to itself it could have been high.
type sample struct {
	low, high float64
	crowded   bool // other traffic, more than the want of a CPU, parts the bounds
	alone     bool
	link      *link
	sender    int

	// The bounds of the slower of puts and gets.
	slowerLow, slowerHigh float64
	slower                nettest.Operation
}

// speed is what is known of one direction of a port.
type speed struct {
	samples []sample
	low     float64 // the best that was seen
	high    float64 // the tightest upper bound, and never less than low
	limit   limit
	equals  *equals
}

// limit is the least bandwidth that passes, and where that comes from.
type limit struct {
	mbs       float64
	source    limitSource
	reference float64 // the figure that it is a share of
}

type limitSource int

const (
	byEquals limitSource = iota
	byBaseline
	byFlag
	byLinkRate
)

// equals are the ports with one link rate, link layer and provider.
type equals struct {
	low, high float64 // those of the better quarter, since many ports may be slow at once
	hindered  bool    // at least half of them were short of CPU, or shared their links
	control   sample  // one of the best, which is measured again beside the suspects
	controls  int     // how often it has been
	drifted   bool    // it was slower then
}

func (d *diagnosis) sampleOf(l *link, m *nettest.Measurement, sender int) (sample, bool) {
	t := m.Flows[sender].Best()
	if t == nil || m.Failure.Failed() {
		return sample{}, false
	}
	other := otherTraffic(t, l.ports[sender], l.ports[1-sender])
	s := sample{low: t.MBs, high: max(t.MBs, t.UnhinderedMBs) + other, alone: m.Alone, link: l, sender: sender}
	s.crowded = other > s.low/10
	if s.high < s.low*noise {
		s.high = s.low
	}
	worst := slices.MinFunc(m.Flows[sender].Transfers, func(a, b nettest.Transfer) int {
		return cmp.Compare(a.MBs, b.MBs)
	})
	s.slower, s.slowerLow = worst.Operation, worst.MBs
	s.slowerHigh = max(worst.MBs, worst.UnhinderedMBs) + otherTraffic(&worst, l.ports[sender], l.ports[1-sender])
	return s, true
}

// gatherSpeeds fills in each port's speeds, from the links whose traffic went the right way.
func (d *diagnosis) gatherSpeeds() {
	for _, l := range d.links {
		if l.kind != onRail || l.symptom != healthy {
			continue
		}
		for _, m := range l.attempts {
			for sender := range l.ports {
				if s, ok := d.sampleOf(l, m, sender); ok {
					l.ports[sender].speeds[sending].add(s)
					l.ports[1-sender].speeds[receiving].add(s)
				}
			}
		}
	}
}

func (s *speed) add(next sample) {
	if len(s.samples) == 0 {
		s.high = next.high
	}
	s.samples = append(s.samples, next)
	s.low = max(s.low, next.low)
	s.high = max(min(s.high, next.high), s.low)
}

// judged lists the ports whose speed says something about a wire.
func (d *diagnosis) judged() []*port {
	var ports []*port
	for p := range d.eachPort {
		remote := slices.ContainsFunc(p.links, func(l *link) bool { return l.symptom == healthy && !d.Local(l.ends) })
		if !p.broken && len(p.speeds[sending].samples) > 0 && (remote || d.hasOwnLimits()) {
			ports = append(ports, p)
		}
	}
	return ports
}

func (d *diagnosis) hasOwnLimits() bool {
	return d.Options.MinBandwidth > 0 || len(d.Options.Baseline) > 0
}

// baseline returns a function that finds a port's earlier result, or the zero value.
func (d *diagnosis) baseline() func(*port) nettest.PortResult {
	type name struct{ host, iface, device string }
	results := map[name]nettest.PortResult{}
	for _, earlier := range d.Options.Baseline {
		results[name{earlier.Host, earlier.Interface, earlier.Device}] = earlier
	}
	return func(p *port) nettest.PortResult { return results[name{p.host.Name, p.Interface, p.Device}] }
}

// setLimits gives each direction of each port the strictest limit that applies to it.
func (d *diagnosis) setLimits(ports []*port) {
	type class struct {
		rate     float64
		layer    host.LinkLayer
		provider string
	}
	baseline := d.baseline()
	for _, group := range groupBy(ports, func(p *port) class { return class{p.RateMBs, p.LinkLayer, p.Provider} }) {
		e := newEquals(group)
		for _, p := range group {
			earlier := baseline(p)
			for dir, before := range [2]float64{earlier.SendMBs, earlier.ReceiveMBs} {
				limits := []limit{
					e.limit(), {slowShare * before, byBaseline, before}, {d.Options.MinBandwidth, byFlag, d.Options.MinBandwidth},
				}
				if before == 0 && d.Options.MinBandwidth == 0 {
					limits = append(limits, limit{floor(p), byLinkRate, p.RateMBs})
				}
				p.speeds[dir].equals = e
				p.speeds[dir].limit = slices.MaxFunc(limits, func(a, b limit) int { return cmp.Compare(a.mbs, b.mbs) })
			}
		}
	}
}

// isWire is false where the figures only show how fast a CPU is.
func (p *port) isWire() bool { return !p.Emulated && p.LinkLayer != host.Loopback }

func floor(p *port) float64 {
	switch {
	case !p.isWire():
		return 0
	case p.IsRDMA():
		return rdmaFloor * p.RateMBs
	}
	return min(tcpFloor*p.RateMBs, tcpFloorCap)
}

func (e *equals) limit() limit { return limit{slowShare * e.low, byEquals, e.low} }

func newEquals(ports []*port) *equals {
	e := new(equals)
	var lows, highs []float64
	hindered := 0
	for _, p := range ports {
		for dir := 0; dir < len(p.speeds) && p.isWire(); dir++ {
			// Ports that were measured again must not raise the bar for the others.
			var first speed
			for _, s := range p.speeds[dir].samples {
				if !s.alone {
					first.add(s)
				}
				if !s.alone && s.low > e.control.low {
					e.control = s
				}
			}
			lows, highs = append(lows, first.low), append(highs, first.high)
			if slowShare*first.high > first.low {
				hindered++
			}
		}
	}
	if e.control.link == nil {
		return e
	}
	e.hindered = 2*hindered >= len(lows)
	slices.Sort(lows)
	slices.Sort(highs)
	e.low, e.high = lows[len(lows)*3/4], highs[len(highs)*3/4]
	if rate := ports[0].RateMBs; rate > 0 { // a virtual link can beat its nominal rate, and need not
		e.low, e.high = min(e.low, rate), min(e.high, rate)
	}
	// If the best pair has slowed down too, the conditions have changed and not the suspects. One such sample is enough
	// to withhold blame, and it takes two to lower the bar for a pass.
	var again []float64
	for _, s := range e.control.link.samples(e.control.sender) {
		if s.alone {
			again = append(again, s.high)
		}
	}
	e.controls = len(again)
	if e.controls > 0 {
		e.drifted = slices.Min(again) < e.low/noise
		e.low = min(e.low, slices.Min(again))
	}
	if e.controls > 1 {
		e.high = min(e.high, slices.Max(again))
	}
	return e
}

// samples are those of one direction of a link.
func (l *link) samples(sender int) []sample {
	return filter(l.ports[sender].speeds[sending].samples, func(s sample) bool { return s.link == l })
}
