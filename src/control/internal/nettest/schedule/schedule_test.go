package schedule

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// drawRecord has hosts with different numbers of rails, and one or two engines on each port.
func drawRecord(t *rapid.T) *nettest.Record {
	r := new(nettest.Record)
	for range rapid.IntRange(2, 12).Draw(t, "hosts") {
		var h nettest.Host
		for rail := range rapid.IntRange(1, 3).Draw(t, "rails") {
			h.Ports = append(h.Ports, nettest.Port{Rail: rail})
			for range rapid.IntRange(1, 2).Draw(t, "engines") {
				h.Engines = append(h.Engines, nettest.Engine{Ports: []int{rail}, Selected: true})
			}
		}
		r.Hosts = append(r.Hosts, h)
	}
	return r
}

func TestEachPortMeetsTwoOtherHostsOnItsRail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRecord(t)
		peers := map[nettest.End][]int{}
		for _, p := range Ports(r) {
			for side, end := range p.Ends {
				peer := p.Ends[1-side]
				if peer.Host == end.Host || peer.Port != end.Port || slices.Contains(peers[end], peer.Host) {
					t.Fatalf("%+v", p)
				}
				peers[end] = append(peers[end], peer.Host)
			}
		}
		for _, rail := range Rails(r) {
			for _, end := range rail {
				if len(peers[end]) != min(2, len(rail)-1) {
					t.Fatalf("%+v meets %v", end, peers[end])
				}
			}
		}
	})
}

func TestEachEngineMeetsAnotherHost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRecord(t)
		pairs := append(Ports(r), Engines(r)...)
		for h := range r.Hosts {
			for e := range r.Hosts[h].Engines {
				meets := func(p nettest.Pair) bool { return slices.Contains(p.Ends[:], r.EngineEnd(h, e)) && !r.Local(p.Ends) }
				if !slices.ContainsFunc(pairs, meets) {
					t.Fatalf("engine %d of host %d meets none", e, h)
				}
			}
		}
	})
}

func TestAllPairsMeetOnceAndNoHostIsInTwoAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRecord(t)
		r.Options.AllPairs = true
		engines := 0
		for _, h := range r.Hosts {
			engines += len(h.Engines)
		}
		met := map[[2]nettest.End]bool{}
		for _, round := range Rounds(append(Ports(r), Engines(r)...)) {
			busy := map[int]bool{}
			for _, p := range round {
				a, b := p.Ends[0], p.Ends[1]
				if busy[a.Host] || busy[b.Host] || met[p.Ends] || met[[2]nettest.End{b, a}] {
					t.Fatalf("%+v in %+v", p, round)
				}
				busy[a.Host], busy[b.Host], met[p.Ends] = true, true, true
			}
		}
		if len(met) != engines*(engines-1)/2 {
			t.Fatalf("%d engines make %d pairs", engines, len(met))
		}
	})
}
