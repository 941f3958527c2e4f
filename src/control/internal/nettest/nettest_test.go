package nettest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"pgregory.net/rapid"
)

// cluster has hosts node00 and so on, with an engine on each of ib0, ib1...
func cluster(hosts, engines int) []Rank {
	var ranks []Rank
	for i := range hosts * engines {
		ranks = append(ranks, Rank{Rank: state.Rank(i), Host: fmt.Sprintf("node%02d", i/engines), Interface: fmt.Sprint("ib", i%engines)})
	}
	return ranks
}

type fataler interface{ Fatal(...any) }

// simulate runs a test in which fate spoils some pairs, and counts those that were waited for in vain.
func simulate(t fataler, ranks []Rank, allPairs bool, fate func(p *Pair, from, to Rank)) (result Result, waited int) {
	rounds, err := Rounds(ranks, allPairs)
	if err != nil {
		t.Fatal(err)
	}
	result.Ranks = ranks
	tally := NewTally(ranks)
	for _, p := range slices.Concat(rounds...) {
		p, hopeless := tally.Hopeless(p)
		if !hopeless {
			p.OK, p.BandwidthMBs, p.LatencyUS = true, 1000, 2
			if fate(&p, ranks[p.From], ranks[p.To]); !p.OK {
				waited++
			}
			tally.Add(p)
		}
		result.Pairs = append(result.Pairs, p)
	}
	result.Conclude()
	return result, waited
}

func failing(when func(from, to Rank) bool) func(*Pair, Rank, Rank) {
	return func(p *Pair, from, to Rank) { p.OK = from.Host == to.Host || !when(from, to) && !when(to, from) }
}

func TestRounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ranks []Rank
		for i, host := range rapid.SliceOfN(rapid.IntRange(0, 9), 2, 40).Draw(t, "hosts") {
			ranks = append(ranks, Rank{Rank: state.Rank(3 * i), Host: fmt.Sprint(host)})
		}
		allPairs, n := rapid.Bool().Draw(t, "all"), len(ranks)
		rounds, err := Rounds(ranks, allPairs)
		if err != nil {
			t.Fatal(err)
		}
		met, peers := map[[2]state.Rank]bool{}, map[state.Rank]int{}
		for _, round := range rounds {
			busy := map[state.Rank]bool{}
			for _, p := range round {
				key := [2]state.Rank{min(p.From, p.To), max(p.From, p.To)}
				if p.From == p.To || busy[p.From] || busy[p.To] || met[key] {
					t.Fatalf("%d and %d are taken: %v", p.From, p.To, rounds)
				}
				busy[p.From], busy[p.To], met[key] = true, true, true
				peers[p.From]++
				peers[p.To]++
			}
		}
		if allPairs && (len(met) != n*(n-1)/2 || len(rounds) > n) || !allPairs && len(met) > 3*n {
			t.Fatalf("%d pairs in %d rounds for %d ranks", len(met), len(rounds), n)
		}
		for _, r := range ranks {
			if peers[r.Rank] < min(2, n-1) {
				t.Fatalf("rank %d meets %d peers", r.Rank, peers[r.Rank])
			}
		}
	})
}

func TestALargeSystemTakesFewRounds(t *testing.T) {
	if rounds, err := Rounds(cluster(1024, 2), false); err != nil || len(rounds) > 8 {
		t.Errorf("%d rounds, %v", len(rounds), err)
	}
	if _, err := Rounds(cluster(1024, 2), true); err == nil {
		t.Error("all pairs of 2048 ranks were accepted")
	}
}

func TestABadHostOrRankIsAlwaysNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ranks := cluster(rapid.IntRange(3, 20).Draw(t, "hosts"), rapid.IntRange(1, 4).Draw(t, "engines"))
		bad, wholeHost := rapid.SampledFrom(ranks).Draw(t, "bad"), rapid.Bool().Draw(t, "whole host")
		isBad := func(r Rank) bool { return r == bad || wholeHost && r.Host == bad.Host }
		got, _ := simulate(t, ranks, rapid.Bool().Draw(t, "all"), failing(func(r, _ Rank) bool { return isBad(r) }))
		if want := "Every failed pair involves " + index(ranks).name(isBad) + "."; !slices.Equal(got.Verdict, []string{want}) || got.Err() == nil {
			t.Fatalf("got %q, want %q", got.Verdict, want)
		}
	})
}

func TestVerdicts(t *testing.T) {
	thirteen := state.Rank(13)
	for _, test := range []struct {
		name  string
		hosts int
		fate  func(*Pair, Rank, Rank)
		want  string
	}{
		{"healthy", 8, func(*Pair, Rank, Rank) {}, ""},
		{"one port", 8, failing(func(r, _ Rank) bool { return r.Rank == 15 }), "Every failed pair involves node07, ib1 (rank 15)."},
		{"one pair", 8, failing(func(a, b Rank) bool { return a.Rank == 0 && b.Rank == 2 }),
			"One failed pair, which alone points at neither end, joins node00, ib0 (rank 0) and node01, ib0 (rank 2)."},
		{"two faults", 16, failing(func(r, _ Rank) bool { return r.Host == "node03" || r.Rank == 16 }),
			"8 of 12 failed pairs involve node03 (ranks 6-7).\n4 of 12 failed pairs involve node08, ib0 (rank 16)."},
		{"a rail", 8, failing(func(r, _ Rank) bool { return r.Interface == "ib1" }), "Every failed pair involves the rail ib1, on whichever host."},
		{"rails apart", 8, failing(func(a, b Rank) bool { return a.Interface != b.Interface }), "Every failed pair joins ib0 of one host and ib1 of another."},
		{"two hosts", 2, failing(func(_, _ Rank) bool { return true }), "Every failed pair joins node00 and node01."},
		{"everything", 8, failing(func(_, _ Rank) bool { return true }),
			"Every failed pair joins two hosts, and no such pair is sound: look at the switch, or at a firewall or setting that all hosts share."},
		{"lost", 8, func(p *Pair, _, _ Rank) {
			if p.From == 13 || p.To == 13 {
				p.OK, p.Lost = false, &thirteen
			}
		}, "Every failed pair involves node06, ib1 (rank 13), where an engine died or does not answer."},
		{"half the bandwidth", 3, func(p *Pair, from, to Rank) {
			if from.Host == to.Host {
				p.BandwidthMBs = 9000
			} else if from.Host == "node01" || to.Host == "node01" {
				p.BandwidthMBs = 520
			}
		}, "Every slow pair involves node01 (ranks 2-3)."},
	} {
		got, _ := simulate(t, cluster(test.hosts, 2), false, test.fate)
		if diff := cmp.Diff(test.want, strings.Join(got.Verdict, "\n")); diff != "" {
			t.Errorf("%s: %s", test.name, diff)
		}
	}
}

func TestADeadHostIsNotWaitedForInEveryRound(t *testing.T) {
	got, waited := simulate(t, cluster(128, 2), true, failing(func(r, _ Rank) bool { return r.Host == "node07" }))
	if got.Failed() != 2*254 || waited > 10 {
		t.Errorf("%d pairs failed, and %d were waited for", got.Failed(), waited)
	}
}

func TestUntestedRanks(t *testing.T) {
	ranks := cluster(2, 2)
	ranks[3].Untested = "stopped"
	got, _ := simulate(t, ranks, true, func(*Pair, Rank, Rank) {})
	if len(got.Pairs) != 3 || got.Err() != nil || !slices.Equal(got.Verdict, []string{"Not tested, as stopped: node01, ib1 (rank 3)."}) {
		t.Errorf("%+v", got)
	}
	if got.Ranks[3].Faulty = true; got.Err() == nil {
		t.Error("a faulty rank passed")
	}
}

func TestLimits(t *testing.T) {
	for options, want := range map[Options]string{
		Defaults:                                 "<nil>",
		{MaxSize, 30 * time.Second, time.Minute}: "<nil>",
		{0, time.Second, time.Minute}:            "--size",
		{MaxSize + 1, time.Second, time.Minute}:  "--size",
		{1, 0, time.Minute}:                      "--duration",
		{1, 3 * time.Second, 5 * time.Second}:    "--duration",
		{1, time.Second, time.Hour}:              "--pair-timeout",
	} {
		if got := fmt.Sprint(options.Check()); !strings.HasPrefix(got, want) {
			t.Errorf("%v: %s", options, got)
		}
	}
}

func FuzzParseSize(f *testing.F) {
	for text, want := range map[string]int{"4096": 4096, "64k": 64 << 10, "1MiB": 1 << 20, "8B": 8, "": 0, "-1": 0, "1G": 0, "1KM": 0, "1.5M": 0, "17592186044417M": 0} {
		if got, err := ParseSize(text); got != want || (err != nil) != (want == 0) {
			f.Errorf("%q: %d, %v", text, got, err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := ParseSize(text); size < 0 || err != nil && size != 0 {
			t.Errorf("%q: %d, %v", text, size, err)
		}
	})
}
