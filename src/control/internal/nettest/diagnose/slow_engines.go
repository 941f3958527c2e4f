package diagnose

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// This file has the slowness that a port's own figure hides.

const (
	// slowOperationShare of its equals is the least for a port's slower operation, which is measured more briefly.
	slowOperationShare = 0.25
	// enginePathsAtOnce stand for all slow pairs of engines, since those mostly share a cause.
	enginePathsAtOnce = 8
)

// slowOperations finds the ports that put at full speed and get slowly, or the reverse.
func (d *diagnosis) slowOperations(ports []*port) []*suspect {
	best := func(own *speed) (low float64) {
		for _, s := range own.samples {
			low = max(low, s.slowerLow)
		}
		return low
	}
	var suspects []*suspect
	wires := filter(ports, (*port).isWire)
	for _, group := range groupBy(wires, func(p *port) *equals { return p.speeds[sending].equals }) {
		var lows []float64
		for _, p := range group {
			lows = append(lows, best(&p.speeds[sending]), best(&p.speeds[receiving]))
		}
		slices.Sort(lows)
		reference := min(lows[len(lows)*3/4], group[0].speeds[sending].equals.low)
		bar := limit{slowOperationShare * reference, byEquals, reference}
		for _, p := range group {
			for _, dir := range [2]direction{sending, receiving} {
				own := &p.speeds[dir]
				if !own.fast() || best(own) >= bar.mbs || own.low < reference*slowShare {
					continue
				}
				s := &suspect{scope: ofPorts, ports: []*port{p}, dir: dir, limit: bar, low: best(own)}
				for _, sample := range own.samples {
					sample.low, sample.high, s.operation = sample.slowerLow, sample.slowerHigh, sample.slower
					s.samples, s.pairs = append(s.samples, sample), append(s.pairs, nettest.Pair{Ends: sample.link.ends})
				}
				suspects = append(suspects, s)
			}
		}
	}
	return suspects
}

// slowEnginePaths finds pairs across rails, or with several, that are far slower than every port of their hosts.
func (d *diagnosis) slowEnginePaths() []*suspect {
	// Any port of a host may carry such a pair, so the slowest sets the bar. It is 0 if one is not known to be fast.
	slowest := make([]float64, len(d.Hosts))
	for h := range d.ports {
		var lows []float64
		for i := range d.ports[h] {
			for _, own := range &d.ports[h][i].speeds {
				if own.equals == nil || !own.fast() {
					lows = append(lows, 0)
				} else {
					lows = append(lows, min(own.equals.low, own.low))
				}
			}
		}
		if len(lows) > 0 {
			slowest[h] = slices.Min(lows)
		}
	}
	var suspects []*suspect
	for _, l := range d.links {
		if l.kind != acrossRails && l.kind != multirail || l.symptom != healthy || d.Local(l.ends) {
			continue
		}
		reference := min(slowest[l.ends[0].Host], slowest[l.ends[1].Host])
		for sender := 0; sender < 2 && len(suspects) < enginePathsAtOnce; sender++ {
			if s := d.slowEnginePath(l, sender, limit{slowPathShare * slowShare * reference, byEquals, reference}); s != nil {
				suspects = append(suspects, s)
			}
		}
	}
	return suspects
}

func (d *diagnosis) slowEnginePath(l *link, sender int, bar limit) *suspect {
	// These pairs share a machine's CPUs, so only a first figure that nothing hindered raises a suspicion.
	if first, ok := d.sampleOf(l, l.attempts[0], sender); !ok || first.high >= bar.mbs {
		return nil
	}
	s := &suspect{
		scope: ofPaths, ports: []*port{l.ports[sender], l.ports[1-sender]}, limit: bar,
		pairs: []nettest.Pair{{Purpose: nettest.TestEngines, Ends: l.ends}},
	}
	for _, m := range l.attempts {
		if sample, ok := d.sampleOf(l, m, sender); ok {
			s.samples, s.low = append(s.samples, sample), max(s.low, sample.low)
		}
	}
	if s.low >= bar.mbs {
		return nil
	}
	return s
}
