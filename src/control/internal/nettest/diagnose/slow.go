package diagnose

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

const (
	// A suspect is slow if so many measurements alone show it, and none shows otherwise. It gets a few tries.
	confirmations, tries = 2, 4
	// Measuring alone takes time that grows with the suspects, so the worst come first and the total is bounded.
	suspectsAtOnce, mostAlone = 48, 400
	manySuspects              = 2
)

// suspect is a port, a rail or a path that looks slow in one direction.
type suspect struct {
	scope     scope
	ports     []*port
	dir       direction         // for ofPorts
	operation nettest.Operation // if only that one is slow
	limit     limit
	low       float64
	samples   []sample       // that can confirm it
	pairs     []nettest.Pair // that would give more of them
}

// proofs counts the samples that were slow although nothing hindered them.
func (s *suspect) proofs() (alone, slow int) {
	for _, sample := range s.samples {
		if sample.alone {
			alone++
		}
		if sample.alone && sample.high < s.limit.mbs {
			slow++
		}
	}
	return alone, slow
}

// confirmed asks for one more proof of a figure near the limit, where noise could reach.
func (s *suspect) confirmed() bool {
	_, slow := s.proofs()
	return slow > confirmations || slow == confirmations && s.low < s.limit.mbs*slowPathShare
}

// open tells whether another measurement could still confirm or clear the suspect.
func (s *suspect) open() bool {
	alone, slow := s.proofs()
	hindered := alone - slow
	return !s.confirmed() && !s.lostInNoise() && alone < tries+1 && hindered < tries-1 && len(s.pairs) > 0
}

// lostInNoise is true if most ports were hindered, and the suspect does not stand out from them. Then the hosts are
// busy with other work, and more tries would only cost time.
func (s *suspect) lostInNoise() bool {
	e := s.ports[0].speeds[s.dir].equals
	proves := func(own sample) bool { return own.high < s.limit.mbs }
	standsOut := s.low < s.limit.mbs/4 || slices.ContainsFunc(s.samples, proves)
	return e.hindered && !standsOut
}

func (s *speed) fast() bool { return s.low >= s.limit.mbs }

// suspects lists what looks slow, the worst first.
func (d *diagnosis) suspects(ports []*port) []*suspect {
	var suspects []*suspect
	for _, rail := range groupBy(ports, func(p *port) int { return p.Rail }) {
		var unwitnessed []*port
		for _, dir := range [2]direction{sending, receiving} {
			witnesses := filter(rail, func(p *port) bool { return p.speeds[1-dir].fast() })
			for i, p := range rail {
				if p.speeds[dir].fast() {
					continue
				}
				if s := d.slowPort(p, dir, witnesses, i); s != nil {
					suspects = append(suspects, s)
				} else if p.metItsRate() && (dir == sending || p.speeds[sending].fast()) {
					unwitnessed = append(unwitnessed, p)
				}
			}
		}
		if len(unwitnessed) > 0 {
			suspects = append(suspects, d.slowRail(unwitnessed))
		}
	}
	suspects = slices.Concat(suspects, d.slowPaths(), d.slowEnginePaths(), d.slowOperations(ports))
	slices.SortStableFunc(suspects, func(a, b *suspect) int { return cmp.Compare(a.low/a.limit.mbs, b.low/b.limit.mbs) })
	return suspects
}

// metItsRate tells whether the port had a peer whose link is as fast as its own.
func (p *port) metItsRate() bool {
	return slices.ContainsFunc(p.links, func(l *link) bool { return l.other(p).RateMBs >= p.RateMBs })
}

// slowPort is nil if no other host has a fast port to hold p against.
func (d *diagnosis) slowPort(p *port, dir direction, witnesses []*port, start int) *suspect {
	own := &p.speeds[dir]
	s := &suspect{scope: ofPorts, ports: []*port{p}, dir: dir, limit: own.limit, low: own.low}
	isWitness := func(w *port) bool {
		theirs := &w.speeds[1-dir]
		return theirs.equals != nil && theirs.fast() && (w.RateMBs >= p.RateMBs || theirs.low >= own.limit.mbs)
	}
	s.samples = filter(own.samples, func(sample sample) bool { return isWitness(sample.link.other(p)) })
	for _, l := range p.links {
		if l.symptom == healthy && isWitness(l.other(p)) {
			s.pairs = append(s.pairs, nettest.Pair{Ends: l.ends})
		}
	}
	if len(s.pairs) < 2 {
		isNew := func(w *port) bool { return w != p && isWitness(w) && d.between(p, w) == nil }
		if w := pickPeer(witnesses, start, isNew); w != nil {
			s.pairs = append(s.pairs, d.pairOf(p, w))
		}
	}
	if len(s.pairs) == 0 {
		return nil
	}
	return s
}

// slowRail lets a few links stand for ports that have no fast peer.
func (d *diagnosis) slowRail(ports []*port) *suspect {
	s := &suspect{scope: ofAll, ports: ports}
	for _, p := range ports {
		for dir := range p.speeds {
			own := &p.speeds[dir]
			if own.fast() {
				continue
			}
			if own.low >= s.low {
				s.low, s.limit = own.low, own.limit
			}
			if direction(dir) == sending {
				s.samples = append(s.samples, own.samples...)
			}
			if pair := (nettest.Pair{Ends: own.samples[0].link.ends}); len(s.pairs) < tries && !slices.Contains(s.pairs, pair) {
				s.pairs = append(s.pairs, pair)
			}
		}
	}
	return s
}

// slowPaths are the links that are far slower than both their ports are with other peers.
func (d *diagnosis) slowPaths() []*suspect {
	var suspects []*suspect
	for _, l := range d.links {
		for sender := 0; sender < 2 && l.kind == onRail && l.symptom == healthy; sender++ {
			from, to := &l.ports[sender].speeds[sending], &l.ports[1-sender].speeds[receiving]
			if from.equals == nil || to.equals == nil || !from.fast() || !to.fast() {
				continue
			}
			bar := limit{slowPathShare * slowShare * min(from.equals.low, to.equals.low), byEquals, from.equals.low}
			low := 0.0
			for _, sample := range from.samples {
				if sample.link == l {
					low = max(low, sample.low)
				}
			}
			if low < bar.mbs {
				suspects = append(suspects, &suspect{
					scope: ofPaths, ports: []*port{l.ports[sender], l.ports[1-sender]}, limit: bar, low: low,
					samples: l.samples(sender), pairs: []nettest.Pair{{Ends: l.ends}},
				})
			}
		}
	}
	return suspects
}

// allSuspects also holds the ports against each other alone if all of them are under a limit, to find the worst.
func (d *diagnosis) allSuspects() (ports []*port, suspects []*suspect) {
	d.gatherSpeeds()
	ports = d.judged()
	d.setLimits(ports)
	suspects = d.suspects(ports)
	if !coversAll(suspects, ports) {
		return ports, suspects
	}
	for _, p := range ports {
		for dir := range p.speeds {
			p.speeds[dir].limit = p.speeds[dir].equals.limit()
		}
	}
	return ports, append(suspects, filter(d.suspects(ports), func(s *suspect) bool { return s.scope == ofPorts })...)
}

// coversAll tells whether every port is slow both ways.
func coversAll(suspects []*suspect, ports []*port) bool {
	return len(suspects) > 0 && !slices.ContainsFunc(ports, func(p *port) bool {
		return p.speeds[sending].fast() || p.speeds[receiving].fast()
	})
}

// speedPairs asks for what looks slow, or retransmits too much, to be measured again alone.
func speedPairs(r *nettest.Record) []nettest.Pair {
	d := newDiagnosis(r)
	d.judgePorts()
	spent := len(filter(r.Measurements, func(m nettest.Measurement) bool { return m.Alone }))
	var pairs []nettest.Pair
	ask := func(pair nettest.Pair) {
		pair.Alone = true
		lost := r.Hosts[pair.Ends[0].Host].Error != "" || r.Hosts[pair.Ends[1].Host].Error != ""
		if !lost && !slices.Contains(pairs, pair) && spent+len(pairs) < mostAlone {
			pairs = append(pairs, pair)
		}
	}
	ports, suspects := d.allSuspects()
	suspects = filter(suspects, (*suspect).open)
	for i, s := range suspects[:min(len(suspects), suspectsAtOnce)] {
		alone, slow := s.proofs()
		e := s.ports[0].speeds[s.dir].equals
		// Many suspects at once more likely mean that the conditions changed, and the control shows that sooner.
		controlFirst := s.limit.source == byEquals && e.controls == 0 && i >= manySuspects
		if !controlFirst {
			ask(s.pairs[alone%len(s.pairs)])
		}
		if controlFirst || s.limit.source == byEquals && slow > 0 {
			ask(nettest.Pair{Ends: e.control.link.ends})
		}
	}
	for _, p := range ports {
		if e := p.speeds[sending].equals; e.drifted && e.controls == 1 {
			ask(nettest.Pair{Ends: e.control.link.ends})
		}
	}
	for _, l := range d.retransmitting() {
		if !l.measuredAlone() && len(pairs) < suspectsAtOnce {
			ask(nettest.Pair{Ends: l.ends})
		}
	}
	return pairs
}
