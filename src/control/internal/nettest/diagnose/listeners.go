package diagnose

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// listenerPairs has a peer on its rail connect to each engine's port, unless the path there is known to be dead.
func listenerPairs(r *nettest.Record) []nettest.Pair {
	d := newDiagnosis(r)
	var pairs []nettest.Pair
	for _, rail := range d.rails {
		callers := callersOf(rail)
		// Every other port first, so that the pairs fit in few rounds.
		for _, parity := range []int{0, 1} {
			for i := parity; i < len(rail); i += 2 {
				p := rail[i]
				caller := pickPeer(callers, i+1, func(c *port) bool { return c.host != p.host })
				for e, engine := range p.host.Engines {
					if caller != nil && p.mayAnswer() && engine.Selected && engine.Ports[0] == p.end.Port {
						listener := nettest.End{Host: p.end.Host, Engine: e, Port: p.end.Port}
						pairs = append(pairs, nettest.Pair{Purpose: nettest.TestListener, Ends: [2]nettest.End{caller.end, listener}})
					}
				}
			}
		}
	}
	return pairs
}

// callersOf prefers the cleared ports, if there are enough to share the work.
func callersOf(rail []*port) []*port {
	usable := filter(rail, (*port).mayAnswer)
	if cleared := filter(usable, func(p *port) bool { return p.cleared }); len(cleared) >= max(2, len(usable)/4) {
		return cleared
	}
	return usable
}

// pickPeer returns the first fitting port from start on, or nil.
func pickPeer(ports []*port, start int, fits func(*port) bool) *port {
	for i := range ports {
		if p := ports[(start+i)%len(ports)]; fits(p) {
			return p
		}
	}
	return nil
}

// mayAnswer is true for a port that works, and for one that only a firewall may be keeping from its peers.
func (p *port) mayAnswer() bool {
	return p.IP().IsValid() && p.host.Error == "" && (p.cleared || slices.ContainsFunc(p.links, func(l *link) bool {
		heard := l.shown.Paths[0].NextMAC != "" && l.shown.Paths[1].NextMAC != ""
		return l.symptom == filtered || l.symptom == unreachable && heard && !p.IsRDMA()
	}))
}

func (p *port) answered() bool { return slices.ContainsFunc(p.knocks, (*nettest.Measurement).Answered) }

// answersOverFailedLink is true if a peer reaches the engine's port although the endpoints of the same two ports fail.
// Another peer's knock proves nothing: after cables were moved, only the peers with stale ARP entries fail.
func (d *diagnosis) answersOverFailedLink(p *port) bool {
	return slices.ContainsFunc(p.knocks, func(m *nettest.Measurement) bool {
		l := d.between(p, d.port(m.Ends[0]))
		return m.Answered() && l != nil && l.symptom.failing()
	})
}

// meetCallers pairs each port that has failed so far with the peers whose knocks it answered.
func (d *diagnosis) meetCallers() []nettest.Pair {
	var pairs []nettest.Pair
	for p := range d.eachPort {
		for _, m := range p.knocks {
			caller := d.port(m.Ends[0])
			if !p.cleared && !p.broken && m.Answered() && d.between(p, caller) == nil {
				pairs = append(pairs, d.pairOf(p, caller))
				break
			}
		}
	}
	return pairs
}

func unanswered(m *nettest.Measurement) bool {
	return m.Failure.Kind == nettest.NoAnswer || m.Failure.Kind == nettest.Refused
}

// pathWorks is true if the provider's traffic or the probes have passed.
func (p *port) pathWorks() bool {
	return p.cleared || slices.ContainsFunc(p.links, func(l *link) bool { return l.symptom == filtered })
}

func (p *port) knocksByEngine() [][]*nettest.Measurement {
	return groupBy(p.knocks, func(m *nettest.Measurement) int { return m.Ends[1].Engine })
}

// blocked tells whether the path to a port works while an engine on it answers nobody.
func (d *diagnosis) blocked(p *port) bool {
	return p.pathWorks() && slices.ContainsFunc(p.knocksByEngine(), func(knocks []*nettest.Measurement) bool {
		return len(filter(knocks, unanswered)) > 1 && !slices.ContainsFunc(knocks, (*nettest.Measurement).Answered)
	})
}

// knockAgain repeats each unanswered knock, and has a second peer try too.
func (d *diagnosis) knockAgain() []nettest.Pair {
	var pairs []nettest.Pair
	for _, rail := range d.rails {
		callers := callersOf(rail)
		for i, p := range rail {
			for _, knocks := range p.knocksByEngine() {
				first := knocks[0]
				worthRepeating := unanswered(first) && p.pathWorks() || first.Failure.Kind == nettest.Interrupted
				if len(knocks) > 1 || !worthRepeating {
					continue
				}
				pairs = append(pairs, first.Pair)
				fits := func(c *port) bool { return c.host != p.host && c != d.port(first.Ends[0]) }
				if second := pickPeer(callers, i+2, fits); second != nil {
					pairs = append(pairs, nettest.Pair{Purpose: first.Purpose, Ends: [2]nettest.End{second.end, first.Ends[1]}})
				}
			}
		}
	}
	return pairs
}

func (d *diagnosis) judgeListeners() {
	for p := range d.eachPort {
		for _, knocks := range p.knocksByEngine() {
			if !p.faulty() || p.verdict.Code == nettest.CodePortBlocked {
				d.judgeListener(p, knocks)
			}
		}
	}
}

func (d *diagnosis) judgeListener(p *port, knocks []*nettest.Measurement) {
	// A caller whose own port is broken, as by a duplicate address, says nothing about this one.
	fromSoundPort := func(m *nettest.Measurement) bool { return !d.port(m.Ends[0]).broken }
	first, failed := knocks[0], filter(filter(knocks, unanswered), fromSoundPort)
	answered := slices.ContainsFunc(knocks, (*nettest.Measurement).Answered)
	switch kind := first.Failure.Kind; {
	case first.Listener == nettest.HeldByOther:
		d.fold(doubt("another program holds the engine's port, such as a running engine, so the test did not connect to it").
			WithFix("to test the port too, run the test while the engines are stopped; "+
				"a running built-in engine answers only in a test without --ssh"), p)
	case first.Listener == nettest.LeftToStock:
		d.fold(doubt("a stock daos_server runs here, so the test left the engine's port alone and did not connect to it").
			WithFix("to test the port too, run the test while daos_server is stopped"), p)
	case kind == nettest.WouldNotOpen || kind == nettest.Crashed:
		d.fold(fault(nettest.CodeEndpointFailed, "%s cannot connect through a listener, as real engines do: %s",
			p.Provider, first.Failure.Message).
			WithFix("put right what the library names; over RDMA a listener needs an IP address and the rdma_ucm module"),
			d.port(first.Ends[first.Failure.Side]))
	case len(failed) < 2 || !p.pathWorks():
	case !answered && p.IsRDMA():
		d.fold(fault(nettest.CodePortBlocked,
			"RDMA works on %s, but connections to the engine's port %d through RDMA-CM fail: %s",
			p.Name(), first.ListenPort, failed[0].Failure.Message).
			WithFix("check that the peers reach its IP address, and that the rdma_ucm module is loaded"), p)
	case !answered:
		d.fold(fault(nettest.CodePortBlocked, "the path to %s works, but peers cannot connect to the engine's port %d",
			p.Name(), first.ListenPort).WithFix("%s", openPort(first.ListenPort)), p)
	case failed[0].Ends == failed[1].Ends:
		d.add(fault(nettest.CodePortBlocked, "%s cannot connect to the engine's port %d of %v, although another host can",
			d.port(failed[0].Ends[0]).Name(), first.ListenPort, p).
			WithFix("allow TCP port %d between the two hosts, in the firewalls of both", first.ListenPort),
			d.port(failed[0].Ends[0]))
	}
}

func openPort(number int) string {
	return fmt.Sprintf("open TCP port %d in the host's firewall; nft list ruleset shows the rules", number)
}
