package state

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Rank is an engine's number in the system.
type Rank uint32

// RankSet is a set of ranks, kept as ordered ranges so that a vast one costs nothing.
type RankSet []span

type span struct{ first, last Rank }

// AllRanks holds every rank.
var AllRanks = RankSet{{0, math.MaxUint32}}

// NewRankSet collects ranks in any order.
func NewRankSet(ranks ...Rank) RankSet {
	set := make(RankSet, len(ranks))
	for i, rank := range ranks {
		set[i] = span{rank, rank}
	}
	return set.merged()
}

// RanksOf collects the ranks of items.
func RanksOf[T any](items []T, rankOf func(T) Rank) RankSet {
	ranks := make([]Rank, len(items))
	for i, item := range items {
		ranks[i] = rankOf(item)
	}
	return NewRankSet(ranks...)
}

// ParseRanks reads a list such as 0-3,7, with or without brackets.
func ParseRanks(text string) (RankSet, error) {
	list := strings.TrimSpace(text)
	if list == "" {
		return nil, nil
	}
	if list[0] == '[' && list[len(list)-1] == ']' {
		list = list[1 : len(list)-1]
	}
	var set RankSet
	for part := range strings.SplitSeq(list, ",") {
		low, high, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			high = low
		}
		first, err1 := strconv.ParseUint(low, 10, 32)
		last, err2 := strconv.ParseUint(high, 10, 32)
		if err1 != nil || err2 != nil || first > last {
			return nil, fmt.Errorf("%.40q is not a rank or a rising range of ranks: write a list such as 0-3,7", part)
		}
		set = append(set, span{Rank(first), Rank(last)})
	}
	return set.merged(), nil
}

func (set RankSet) merged() RankSet {
	slices.SortFunc(set, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var out RankSet
	for _, s := range set {
		if n := len(out) - 1; n >= 0 && uint64(s.first) <= uint64(out[n].last)+1 {
			out[n].last = max(out[n].last, s.last)
		} else {
			out = append(out, s)
		}
	}
	return out
}

// Split lists the ranks that a system of the given size has, and keeps the rest as a set.
func (set RankSet) Split(size int) (present []Rank, absent RankSet) {
	for _, s := range set {
		for rank := s.first; rank <= s.last && int(rank) < size; rank++ {
			present = append(present, rank)
		}
		if int(s.last) >= size {
			absent = append(absent, span{max(s.first, Rank(size)), s.last})
		}
	}
	return present, absent
}

// String gives the set as 0-3,7.
func (set RankSet) String() string {
	parts := make([]string, len(set))
	for i, s := range set {
		parts[i] = fmt.Sprint(s.first)
		if s.last > s.first {
			parts[i] += fmt.Sprint("-", s.last)
		}
	}
	return strings.Join(parts, ",")
}

// Bracketed gives the set as stock DAOS's tables do: 7, or [0-3,7].
func (set RankSet) Bracketed() string {
	text := set.String()
	if strings.ContainsAny(text, ",-") {
		return "[" + text + "]"
	}
	return text
}
