package diagnose

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/schedule"
)

// causePairs asks for the pairs that would settle which port a failure lies with.
func causePairs(r *nettest.Record) []nettest.Pair {
	d := newDiagnosis(r)
	d.judgeStates()
	d.judgeEvidence(d.symptomatic(onRail))
	pairs := slices.Concat(d.retries(), d.knockAgain(), d.meetCallers(), d.planes())
	for _, rail := range d.rails {
		pairs = append(pairs, d.witnesses(rail)...)
	}
	return pairs
}

// retries repeats once each failure that the probes do not confirm: a host may just have stalled.
func (d *diagnosis) retries() []nettest.Pair {
	var pairs []nettest.Pair
	for _, l := range d.links {
		m := l.attempts[len(l.attempts)-1]
		unconfirmed := l.symptom == libraryOnly || l.symptom == unreachable && m.Failure.Connected
		stalled := len(l.attempts) == 1 && unconfirmed && m.Failure.Kind == nettest.NoAnswer
		interrupted := len(l.attempts) < 3 && m.Failure.Kind == nettest.Interrupted && l.symptom == unjudged
		// A port that has answered a knock since may only have had stale ARP entries, as after cables were moved.
		revived := len(l.attempts) == 1 && l.symptom == unreachable && l.kind == onRail &&
			slices.ContainsFunc(l.ports[:], func(p *port) bool { return !p.cleared && p.answered() })
		if (stalled || interrupted || revived) && !l.ports[0].broken && !l.ports[1].broken {
			pairs = append(pairs, m.Pair)
		}
	}
	return pairs
}

// planes tries the rails against each other if multirail engines fail although their ports work.
func (d *diagnosis) planes() []nettest.Pair {
	if !slices.ContainsFunc(d.links, func(l *link) bool { return l.kind == multirail && l.symptom.failing() }) {
		return nil
	}
	var pairs []nettest.Pair
	for _, ends := range schedule.BetweenRails(d.Record) {
		if d.byEnds[ends] == nil && d.port(ends[0]).cleared && d.port(ends[1]).cleared {
			pairs = append(pairs, nettest.Pair{Purpose: nettest.TestEngines, Ends: ends})
		}
	}
	return pairs
}

// witnesses gives each port that is not cleared two peers that are. If the rail has none, it gives it new peers, once.
func (d *diagnosis) witnesses(rail []*port) []nettest.Pair {
	rail = filter(rail, func(p *port) bool { return !p.broken && p.host.Error == "" })
	cleared := filter(rail, func(p *port) bool { return p.cleared })
	var pairs []nettest.Pair
	if len(cleared) == 0 {
		for _, two := range schedule.Ring(rail, 2) {
			if d.between(two[0], two[1]) == nil {
				pairs = append(pairs, d.pairOf(two[0], two[1]))
			}
		}
		if len(rail) == 2 && d.between(rail[0], rail[1]) == nil {
			pairs = append(pairs, d.pairOf(rail[0], rail[1]))
		}
		return pairs
	}
	for _, p := range rail {
		if p.cleared {
			continue
		}
		met := filter(p.links, func(l *link) bool { return l.symptom != unjudged && l.other(p).cleared })
		if len(met) >= 2 {
			continue
		}
		if w := pickPeer(cleared, len(pairs), func(w *port) bool { return d.between(p, w) == nil }); w != nil {
			pairs = append(pairs, d.pairOf(p, w))
		}
	}
	return pairs
}

// enginePairs leaves out the pairs with a port that is known to be broken, because they would only wait for their
// timeout. It records those as not tried.
func enginePairs(r *nettest.Record) []nettest.Pair {
	d := newDiagnosis(r)
	d.judgePorts()
	var worthTrying []nettest.Pair
	for _, pair := range slices.DeleteFunc(schedule.Engines(r), d.needsMissingPort) {
		side := slices.IndexFunc(pair.Ends[:], func(end nettest.End) bool { return d.obstacle(pair, end) != nil })
		if side < 0 {
			worthTrying = append(worthTrying, pair)
			continue
		}
		message := "not tried, because " + d.obstacle(pair, pair.Ends[side]).String() + " does not work"
		failure := nettest.Failure{Kind: nettest.NotTried, Side: side, Message: message}
		r.Measurements = append(r.Measurements, nettest.Measurement{Pair: pair, Failure: failure})
	}
	return worthTrying
}

// obstacle is a broken port that one end of a pair may need, or nil. Between rails the kernel chooses the port.
func (d *diagnosis) obstacle(pair nettest.Pair, end nettest.End) *port {
	routed := d.port(pair.Ends[0]).Rail != d.port(pair.Ends[1]).Rail && !d.Local(pair.Ends) && !d.port(end).IsRDMA()
	for i := range d.ports[end.Host] {
		opened := i == end.Port || end.Multirail && slices.Contains(d.Engine(end).Ports, i)
		if p := &d.ports[end.Host][i]; p.broken && (opened || routed) {
			return p
		}
	}
	return nil
}
