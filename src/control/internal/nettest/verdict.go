package nettest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// A suspect is something that pairs can have in common.
type suspect struct {
	kind kind
	rank state.Rank
	a, b string
}

// Of two suspects that explain as much, the narrower kind is named.
type kind int

const (
	oneRank kind = iota
	twoHosts
	oneHost
	wholeFabric
	twoInterfaces
	oneInterface
)

// maxSuspects is as many as a person will follow up.
const maxSuspects = 8

func (ranks rankIndex) suspects(p Pair) []suspect {
	from, to := ranks[p.From], ranks[p.To]
	all := []suspect{{kind: oneRank, rank: p.From}, {kind: oneRank, rank: p.To}, {kind: oneHost, a: from.Host}}
	if from.Host == to.Host {
		return all
	}
	return slices.Compact(append(all,
		suspect{kind: oneHost, a: to.Host},
		suspect{kind: twoHosts, a: min(from.Host, to.Host), b: max(from.Host, to.Host)},
		suspect{kind: wholeFabric},
		suspect{kind: twoInterfaces, a: min(from.Interface, to.Interface), b: max(from.Interface, to.Interface)},
		suspect{kind: oneInterface, a: from.Interface}, suspect{kind: oneInterface, a: to.Interface}))
}

func (r *Result) verdict(ranks rankIndex) []string {
	var failed, slow, passed, brisk []Pair
	lost, lostPairs := map[state.Rank]bool{}, 0
	for _, p := range r.Pairs {
		switch {
		case p.Lost != nil:
			lost[*p.Lost] = true
			lostPairs++
		case !p.OK:
			failed = append(failed, p)
		case p.Slow:
			slow, passed = append(slow, p), append(passed, p)
		default:
			brisk, passed = append(brisk, p), append(passed, p)
		}
	}
	sentences := []string{}
	if lostPairs > 0 {
		who := ranks.name(func(rank Rank) bool { return lost[rank.Rank] })
		sentences = append(sentences, share(lostPairs, r.Failed(), "failed", "involve", who+", where an engine died or does not answer"))
	}
	return slices.Concat(sentences, ranks.explain("failed", failed, passed, r.Failed()), ranks.explain("slow", slow, brisk, len(slow)), r.untested(ranks))
}

// explain names, one after another, the suspects with the most bad pairs and the fewest good ones.
func (ranks rankIndex) explain(adjective string, bad, good []Pair, total int) []string {
	// Pairs within a host say nothing for its fabric, unless they are all there is.
	remote := func(p Pair) bool { return !ranks.local(p) }
	anyRemote := slices.ContainsFunc(good, remote) || slices.ContainsFunc(bad, remote)
	alibis := ranks.count(slices.DeleteFunc(slices.Clone(good), func(p Pair) bool { return anyRemote && ranks.local(p) }))

	var sentences []string
	for len(bad) > 0 && len(sentences) < maxSuspects {
		charges := ranks.count(bad)
		score := func(s suspect) int { return 2*charges[s] - alibis[s] }
		candidates := slices.DeleteFunc(slices.Collect(maps.Keys(charges)), func(s suspect) bool {
			return charges[s] < 2 || score(s) <= 0 || s.kind >= wholeFabric && alibis[s] > 0
		})
		if len(candidates) == 0 {
			break
		}
		best := slices.MinFunc(candidates, func(a, b suspect) int {
			return cmp.Or(score(b)-score(a), cmp.Compare(a.kind, b.kind), cmp.Compare(a.rank, b.rank), cmp.Compare(a.a, b.a), cmp.Compare(a.b, b.b))
		})
		verb, object := ranks.describe(best)
		sentences = append(sentences, share(charges[best], total, adjective, verb, object))
		bad = slices.DeleteFunc(bad, func(p Pair) bool { return slices.Contains(ranks.suspects(p), best) })
	}
	switch len(bad) {
	case 0:
	case 1:
		sentences = append(sentences, fmt.Sprintf("One %s pair, which alone points at neither end, joins %s and %s.", adjective, ranks.one(bad[0].From), ranks.one(bad[0].To)))
	default:
		sentences = append(sentences, share(len(bad), total, adjective, "stand", "alone, with no rank, host or rail in common"))
	}
	return sentences
}

func (ranks rankIndex) count(pairs []Pair) map[suspect]int {
	counts := map[suspect]int{}
	for _, p := range pairs {
		for _, s := range ranks.suspects(p) {
			counts[s]++
		}
	}
	return counts
}

func (ranks rankIndex) describe(s suspect) (verb, object string) {
	switch s.kind {
	case oneRank:
		return "involve", ranks.one(s.rank)
	case oneHost:
		return "involve", ranks.name(func(r Rank) bool { return r.Host == s.a && r.Untested == "" })
	case twoHosts:
		return "join", s.a + " and " + s.b
	case twoInterfaces:
		return "join", s.a + " of one host and " + s.b + " of another"
	case oneInterface:
		return "involve", "the rail " + s.a + ", on whichever host"
	default:
		return "join", "two hosts, and no such pair is sound: look at the switch, or at a firewall or setting that all hosts share"
	}
}

func share(count, total int, adjective, verb, object string) string {
	switch count {
	case total:
		return fmt.Sprintf("Every %s pair %ss %s.", adjective, verb, object)
	case 1:
		verb += "s"
	}
	return fmt.Sprintf("%d of %d %s pairs %s %s.", count, total, adjective, verb, object)
}

func (ranks rankIndex) one(rank state.Rank) string {
	return ranks.name(func(r Rank) bool { return r.Rank == rank })
}

// name gives "node07, ib1 (rank 13)", or "node[07-08] (ranks 12-15)" for several interfaces.
func (ranks rankIndex) name(chosen func(Rank) bool) string {
	var numbers []state.Rank
	hosts, interfaces := map[string]bool{}, map[string]bool{}
	for _, r := range ranks {
		if chosen(r) {
			numbers, hosts[r.Host], interfaces[r.Interface] = append(numbers, r.Rank), true, true
		}
	}
	where := []string{hostlist.Fold(slices.Sorted(maps.Keys(hosts)))}
	if len(interfaces) == 1 {
		where = slices.AppendSeq(where, maps.Keys(interfaces))
	}
	noun := "ranks"
	if len(numbers) == 1 {
		noun = "rank"
	}
	return fmt.Sprintf("%s (%s %s)", strings.Join(where, ", "), noun, state.NewRankSet(numbers...))
}

func (r *Result) untested(ranks rankIndex) []string {
	var reasons, sentences []string
	for _, rank := range r.Ranks {
		if why := rank.Untested; why != "" && !slices.Contains(reasons, why) {
			reasons = append(reasons, why)
			sentences = append(sentences, fmt.Sprintf("Not tested, as %s: %s.", why, ranks.name(func(r Rank) bool { return r.Untested == why })))
		}
	}
	if len(r.Unjoined) > 0 {
		sentences = append(sentences, fmt.Sprintf("Not tested, as it has never joined: %s, of mgmt_svc_replicas.", hostlist.Fold(r.Unjoined)))
	}
	return sentences
}
