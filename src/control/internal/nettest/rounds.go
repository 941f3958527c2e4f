package nettest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Round is pairs that run at once. No rank is in two of them.
type Round []Pair

// Rounds chooses the pairs among the ranks that take part.
func Rounds(all []Rank, allPairs bool) ([]Round, error) {
	ranks := slices.DeleteFunc(slices.Clone(all), func(r Rank) bool { return r.Untested != "" })
	slices.SortFunc(ranks, func(a, b Rank) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Rank, b.Rank)) })
	switch {
	case len(ranks) < 2:
		return nil, fmt.Errorf("a test needs two running built-in engines, and has %d among %s: see dmg system query -v, and that the hosts have engines and one mgmt_svc_replicas",
			len(ranks), text.Count(len(all), "rank"))
	case !allPairs:
		return pack(sample(ranks)), nil
	case len(ranks) > MaxAllPairsRanks:
		return nil, fmt.Errorf("--all-pairs takes at most %d ranks, not %d: choose some with --ranks", MaxAllPairsRanks, len(ranks))
	}
	return tournament(ranks), nil
}

// sample gives each rank a peer on the next host, one half the system away and
// one on its own host, and as many choose it. With several peers on different
// hosts, a rank that fails with all of them stands out from a pair that fails alone.
func sample(ranks []Rank) []Pair {
	engines, most := map[string]int{}, 0
	for _, r := range ranks {
		engines[r.Host]++
		most = max(most, engines[r.Host])
	}
	var pairs []Pair
	met := map[[2]int]bool{}
	// pick pairs i with the first rank from start on that is on another host and new to it.
	pick := func(i, start int) {
		for step := range ranks {
			j := (start + step) % len(ranks)
			if key := [2]int{min(i, j), max(i, j)}; ranks[i].Host != ranks[j].Host && !met[key] {
				met[key] = true
				pairs = append(pairs, Pair{From: ranks[i].Rank, To: ranks[j].Rank})
				return
			}
		}
	}
	// The far peer is one place out of step, to cross from one interface to another.
	for _, distance := range []int{most, len(ranks)/2/most*most + 1} {
		for i := range ranks {
			pick(i, i+distance)
		}
	}
	for first := 0; first < len(ranks); first += engines[ranks[first].Host] {
		count := engines[ranks[first].Host]
		for i := range count {
			if count > 2 || i < count-1 { // a ring, without the second half of a ring of two
				pairs = append(pairs, Pair{From: ranks[first+i].Rank, To: ranks[first+(i+1)%count].Rank})
			}
		}
	}
	return pairs
}

// pack puts each pair into the first round in which both its ranks are free.
func pack(pairs []Pair) []Round {
	type slot struct {
		round int
		rank  state.Rank
	}
	var rounds []Round
	busy := map[slot]bool{}
	for _, p := range pairs {
		i := 0
		for busy[slot{i, p.From}] || busy[slot{i, p.To}] {
			i++
		}
		if i == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[i] = append(rounds[i], p)
		busy[slot{i, p.From}], busy[slot{i, p.To}] = true, true
	}
	return rounds
}

// tournament has every two ranks meet once, in the fewest rounds: all but one
// stand in a circle that turns, and each meets the one opposite.
func tournament(ranks []Rank) []Round {
	circle := (len(ranks) - 1) | 1
	rounds := make([]Round, circle)
	for turn := range rounds {
		for step := range (circle + 1) / 2 {
			i, j := (turn+step)%circle, (turn+circle-step)%circle
			if step == 0 {
				j = circle // the one in the middle, if there is one
			}
			if i, j = min(i, j), max(i, j); j == len(ranks) {
				continue
			}
			if (i+j)%2 == 0 { // so that each rank sends about as often as it receives
				i, j = j, i
			}
			rounds[turn] = append(rounds[turn], Pair{From: ranks[i].Rank, To: ranks[j].Rank})
		}
	}
	return rounds
}
