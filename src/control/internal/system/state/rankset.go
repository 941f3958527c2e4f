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

const (
	// NoRank stands where an engine has none.
	NoRank Rank = math.MaxUint32
	// MaxRank is the highest that a server may claim, which keeps the numbers from running out.
	MaxRank Rank = math.MaxInt32
)

// RankSet is a set of ranks, kept as ordered ranges so that a vast one costs nothing.
type RankSet []span

type span struct{ first, last Rank }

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

// With gives the set with more ranks.
func (set RankSet) With(ranks ...Rank) RankSet {
	return slices.Concat(set, NewRankSet(ranks...)).merged()
}

// has reports whether the set holds a rank.
func (set RankSet) has(rank Rank) bool {
	i, _ := slices.BinarySearchFunc(set, rank, func(s span, rank Rank) int { return cmp.Compare(s.last, rank) })
	return i < len(set) && set[i].first <= rank
}

// Split lists those of the existing ranks, which are in order, that the set holds. It keeps the rest of the set.
func (set RankSet) Split(existing []Rank) (present []Rank, absent RankSet) {
	for _, s := range set {
		next := uint64(s.first)
		from, _ := slices.BinarySearch(existing, s.first)
		for _, rank := range existing[from:] {
			if rank > s.last {
				break
			}
			if uint64(rank) > next {
				absent = append(absent, span{Rank(next), rank - 1})
			}
			present, next = append(present, rank), uint64(rank)+1
		}
		if next <= uint64(s.last) {
			absent = append(absent, span{Rank(next), s.last})
		}
	}
	return present, absent
}

// MarshalText is String.
func (set RankSet) MarshalText() ([]byte, error) { return []byte(set.String()), nil }

// UnmarshalText is ParseRanks.
func (set *RankSet) UnmarshalText(text []byte) (err error) {
	*set, err = ParseRanks(string(text))
	return err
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
