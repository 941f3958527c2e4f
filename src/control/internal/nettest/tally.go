package nettest

import (
	"fmt"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Tally follows a running test, so that it does not wait for the same dead rank in every round.
type Tally struct {
	ranks      rankIndex
	lost       map[state.Rank]string
	reached    map[state.Rank]bool         // has passed with a rank on another host
	failedWith map[state.Rank][]state.Rank // on other hosts
}

// NewTally starts a tally.
func NewTally(ranks []Rank) *Tally {
	return &Tally{ranks: index(ranks), lost: map[state.Rank]string{}, reached: map[state.Rank]bool{}, failedWith: map[state.Rank][]state.Rank{}}
}

// Add takes a pair that was tried.
func (t *Tally) Add(p Pair) {
	switch {
	case p.Lost != nil:
		t.lost[*p.Lost] = p.Error
	case t.ranks.local(p):
	case p.OK:
		t.reached[p.From], t.reached[p.To] = true, true
	default:
		t.failedWith[p.From] = append(t.failedWith[p.From], p.To)
		t.failedWith[p.To] = append(t.failedWith[p.To], p.From)
	}
}

// Hopeless returns p as failed if one of its ranks is lost, or has only ever
// failed with other hosts, and that with three peers that are known to work.
func (t *Tally) Hopeless(p Pair) (Pair, bool) {
	const enough = 3
	for _, rank := range []state.Rank{p.From, p.To} {
		if reason, lost := t.lost[rank]; lost {
			p.Error, p.Lost = "not tried: "+reason, &rank
			return p, true
		}
		witnesses := 0
		for _, peer := range t.failedWith[rank] {
			if t.reached[peer] {
				witnesses++
			}
		}
		if witnesses >= enough && !t.reached[rank] && !t.ranks.local(p) {
			p.Error = fmt.Sprintf("not tried: rank %d reaches no other host", rank)
			return p, true
		}
	}
	return p, false
}
