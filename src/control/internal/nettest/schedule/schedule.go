// Package schedule chooses the pairs of a network test, and puts them in rounds. It is pure.
package schedule

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// Rails lists the ports of each rail that take part, in the order of the hosts.
func Rails(r *nettest.Record) [][]nettest.End {
	var rails [][]nettest.End
	for h := range r.Hosts {
		for p, port := range r.Hosts[h].Ports {
			if end, ok := r.PortEnd(h, p); ok {
				rails = addTo(rails, port.Rail, end)
			}
		}
	}
	return rails
}

func addTo(groups [][]nettest.End, group int, end nettest.End) [][]nettest.End {
	for len(groups) <= group {
		groups = append(groups, nil)
	}
	groups[group] = append(groups[group], end)
	return groups
}

// Ports pairs each port with ports of its rail on two other hosts.
func Ports(r *nettest.Record) []nettest.Pair {
	var pairs []nettest.Pair
	for _, rail := range Rails(r) {
		working := slices.DeleteFunc(rail, func(end nettest.End) bool { return r.Port(end).Down != "" })
		for _, ends := range Ring(working, 1) {
			pairs = append(pairs, nettest.Pair{Purpose: nettest.TestPorts, Ends: ends})
		}
	}
	return pairs
}

// Ring puts the items in a ring, and pairs each with the one a stride further on. In the ring each has one neighbour
// from its own part of the list, likely on its own switch, and one from half the list away.
// The pairs come in two or three batches, within each of which no item repeats.
func Ring[T any](items []T, stride int) [][2]T {
	var ring []T
	near, far := items[:(len(items)+1)/2], items[(len(items)+1)/2:]
	for len(near) > 0 {
		count, farCount := min(2, len(near)), min(2, len(far))
		ring = append(append(ring, near[:count]...), far[:farCount]...)
		near, far = near[count:], far[farCount:]
	}
	var batches [3][][2]T
	for i := range ring {
		switch j := i + stride; {
		case j < len(ring):
			batches[i/stride%2] = append(batches[i/stride%2], [2]T{ring[i], ring[j]})
		case len(ring) > 2*stride: // a smaller ring would repeat its pairs
			batches[2] = append(batches[2], [2]T{ring[i], ring[j-len(ring)]})
		}
	}
	return slices.Concat(batches[:]...)
}

// Engines pairs each engine as planned with engines on its own rail, on another rail and on its own host.
// It leaves out the pairs that Ports already has.
func Engines(r *nettest.Record) []nettest.Pair {
	var hosts [][]nettest.End
	for h := range r.Hosts {
		var engines []nettest.End
		for e, engine := range r.Hosts[h].Engines {
			if engine.Selected {
				engines = append(engines, r.EngineEnd(h, e))
			}
		}
		if len(engines) > 0 {
			hosts = append(hosts, engines)
		}
	}
	candidates := slices.Concat(onOneRail(r, hosts), acrossRails(r, hosts), withinHosts(hosts), acrossPlanes(r))
	if r.Options.AllPairs {
		candidates = append(everyPair(hosts), acrossPlanes(r)...)
	}

	seen, isolated := map[[2]nettest.End]bool{}, r.RailsIsolated()
	for _, p := range Ports(r) {
		seen[p.Ends] = true
	}
	var pairs []nettest.Pair
	for _, ends := range candidates {
		crosses := r.Port(ends[0]).Rail != r.Port(ends[1]).Rail
		if !seen[ends] && !seen[[2]nettest.End{ends[1], ends[0]}] && (!crosses || !isolated) {
			seen[ends] = true
			pair := nettest.Pair{Purpose: nettest.TestEngines, Ends: ends}
			if !crosses && !ends[0].Multirail && !ends[1].Multirail && ends[0].Host != ends[1].Host {
				pair.Purpose = nettest.TestPorts // it shows their speed as well
			}
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// onOneRail has a ring for the first engine that each host has on a rail, another for the second, and so on.
func onOneRail(r *nettest.Record, hosts [][]nettest.End) [][2]nettest.End {
	type place struct{ rail, nth int }
	var rings [][]nettest.End
	ringOf := map[place]int{}
	for _, engines := range hosts {
		onRail := map[int]int{}
		for _, end := range engines {
			rail := r.Port(end).Rail
			at := place{rail, onRail[rail]}
			onRail[rail]++
			if _, known := ringOf[at]; !known {
				ringOf[at] = len(rings)
			}
			rings = addTo(rings, ringOf[at], end)
		}
	}
	var pairs [][2]nettest.End
	for _, ring := range rings {
		pairs = append(pairs, Ring(ring, 1)...)
	}
	// An engine that is alone in its ring meets an engine of the next host.
	for _, ring := range rings {
		for i := 0; len(ring) == 1 && len(hosts) > 1 && i < len(hosts); i++ {
			if hosts[i][0].Host == ring[0].Host {
				next := hosts[(i+1)%len(hosts)]
				same := slices.IndexFunc(next, func(e nettest.End) bool { return r.Port(e).Rail == r.Port(ring[0]).Rail })
				pairs = append(pairs, [2]nettest.End{ring[0], next[max(same, 0)]})
			}
		}
	}
	return pairs
}

// acrossRails pairs each engine with the next host's next engine that is on another rail.
func acrossRails(r *nettest.Record, hosts [][]nettest.End) [][2]nettest.End {
	most := 0
	for _, engines := range hosts {
		most = max(most, len(engines))
	}
	var pairs [][2]nettest.End
	neighbours := Ring(hosts, 1)
	for nth := range most {
		for _, two := range neighbours {
			for step := 1; nth < len(two[0]) && step <= len(two[1]); step++ {
				from, to := two[0][nth], two[1][(nth+step)%len(two[1])]
				if r.Port(from).Rail != r.Port(to).Rail {
					pairs = append(pairs, [2]nettest.End{from, to})
					break
				}
			}
		}
	}
	return pairs
}

func withinHosts(hosts [][]nettest.End) [][2]nettest.End {
	var pairs [][2]nettest.End
	for _, engines := range hosts {
		pairs = append(pairs, Ring(engines, 1)...)
	}
	return pairs
}

// acrossPlanes tries InfiniBand rails against each other. UCX takes two separate fabrics for one if their prefixes
// are equal, and then works or hangs by the luck of its pairing.
func acrossPlanes(r *nettest.Record) [][2]nettest.End {
	return slices.DeleteFunc(BetweenRails(r), func(ends [2]nettest.End) bool {
		return r.Port(ends[0]).LinkLayer != host.InfiniBand
	})
}

// BetweenRails pairs each further rail of a multirail engine, alone, with the first rail of such an engine on the next
// host. The first few hosts stand for all.
func BetweenRails(r *nettest.Record) [][2]nettest.End {
	const sample = 4
	var engines []nettest.End
	for h := 0; h < len(r.Hosts) && len(engines) < sample; h++ {
		e := slices.IndexFunc(r.Hosts[h].Engines, func(e nettest.Engine) bool { return e.Selected && len(e.Ports) > 1 })
		if e >= 0 {
			engines = append(engines, r.EngineEnd(h, e))
		}
	}
	var pairs [][2]nettest.End
	for _, two := range Ring(engines, 1) {
		to, _ := r.PortEnd(two[1].Host, two[1].Port)
		for _, port := range r.Engine(two[0]).Ports {
			if from, _ := r.PortEnd(two[0].Host, port); r.Port(from).Rail != r.Port(to).Rail {
				pairs = append(pairs, [2]nettest.End{from, to})
			}
		}
	}
	return pairs
}

// everyPair has the hosts meet as in a tournament: all but one stand in a circle that turns, and each meets the one
// opposite. That takes the fewest rounds.
func everyPair(hosts [][]nettest.End) [][2]nettest.End {
	var pairs [][2]nettest.End
	circle := (len(hosts) - 1) | 1
	for turn := range circle {
		for step := range (circle + 1) / 2 {
			i, j := (turn+step)%circle, (turn+circle-step)%circle
			if step == 0 {
				j = circle // the one in the middle, if there is one
			}
			if j >= len(hosts) {
				continue
			}
			for _, from := range hosts[i] {
				for _, to := range hosts[j] {
					pairs = append(pairs, [2]nettest.End{from, to})
				}
			}
		}
	}
	for _, engines := range hosts {
		for i, from := range engines {
			for _, to := range engines[i+1:] {
				pairs = append(pairs, [2]nettest.End{from, to})
			}
		}
	}
	return pairs
}

// Rounds groups pairs that can run at once. No host is in two pairs of a round, so that its counters and its CPUs
// belong to one. Pairs that must run alone come last.
func Rounds(pairs []nettest.Pair) [][]nettest.Pair {
	var rounds, alone [][]nettest.Pair
	free := map[int]int{} // the first round that each host has no pair in yet
	for _, p := range pairs {
		if p.Alone {
			alone = append(alone, []nettest.Pair{p})
			continue
		}
		a, b := p.Ends[0].Host, p.Ends[1].Host
		round := max(free[a], free[b])
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], p)
		free[a], free[b] = round+1, round+1
	}
	return append(rounds, alone...)
}
