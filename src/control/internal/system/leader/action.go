package leader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// progress is how far an action has got with one rank.
type progress int

const (
	done progress = iota
	pending
	failed
)

// actionRule describes one of the things that an administrator can do to ranks.
type actionRule struct {
	name       string // as stock DAOS shows it
	needsNames bool   // it cannot be meant for all ranks
	// skip, if set, picks the ranks that are left out when the administrator did not name them.
	skip     func(*state.Record, state.Member) bool
	progress func(*state.Record, state.Member) progress
}

var actionRules = map[state.Kind]actionRule{
	state.KindStart:        {name: "start", skip: cannotStart, progress: startProgress},
	state.KindStop:         {name: "stop", skip: isExcluded, progress: stopProgress},
	state.KindExclude:      {name: "set admin-excluded state", needsNames: true, progress: alwaysDone},
	state.KindClearExclude: {name: "clear admin-excluded state", needsNames: true, progress: alwaysDone},
}

func isExcluded(_ *state.Record, m state.Member) bool { return m.State == state.AdminExcluded }

func cannotStart(record *state.Record, m state.Member) bool {
	return m.State == state.AdminExcluded || record.Retired(m.Rank)
}

func alwaysDone(*state.Record, state.Member) progress { return done }

func startProgress(record *state.Record, m state.Member) progress {
	switch {
	case m.State == state.Joined:
		return done
	case m.State == state.Starting && record.Running(m.Rank):
		return pending
	}
	return failed
}

func stopProgress(record *state.Record, m state.Member) progress {
	switch {
	case !record.Running(m.Rank):
		return done
	case m.State == state.Stopping:
		return pending
	}
	return failed
}

// Act records an action, and waits for the servers to carry it out for as long as the caller can.
func (l *Leader) Act(ctx context.Context, action state.Action, caller string) (state.ActionResult, error) {
	rule, known := actionRules[action.Kind]
	switch {
	case !known:
		return state.ActionResult{}, BadRequest(fmt.Sprintf("%.40q is no action", action.Kind), "upgrade the servers")
	case rule.needsNames && action.Selection == state.Selection{}:
		return state.ActionResult{}, BadRequest("no ranks or hosts are named", "give --ranks or --rank-hosts")
	}
	ranks, absent, err := l.selectRanks(ctx, action.Selection)
	if err != nil {
		return state.ActionResult{}, err
	}
	l.store.View(func(record *state.Record) {
		ranks = slices.DeleteFunc(ranks, func(rank state.Rank) bool {
			// A host's name does not name the engines that it no longer has.
			unnamed := action.Ranks == "" && (action.Hosts == "" || record.Retired(rank))
			return rule.skip != nil && (action.SkipExcluded || unnamed) && rule.skip(record, record.Member(rank))
		})
	})
	l.cfg.Log.WithFields(logrus.Fields{"caller": caller, "ranks": state.NewRankSet(ranks...).String()}).
		Infof("asked to %s", rule.name)
	if err := l.apply(ctx, state.Command{Kind: action.Kind, Ranks: ranks, Force: action.Force}); err != nil {
		return state.ActionResult{}, err
	}
	if err := l.await(ctx, rule, ranks); err != nil {
		return state.ActionResult{}, err
	}
	result := state.ActionResult{Absent: absent}
	l.store.View(func(record *state.Record) {
		for _, rank := range ranks {
			result.Ranks = append(result.Ranks, rule.result(record, record.Member(rank)))
		}
	})
	return result, nil
}

// await returns when no rank is pending or the caller's time is nearly up.
func (l *Leader) await(ctx context.Context, rule actionRule, ranks []state.Rank) error {
	ctx, cancel := AnswerInTime(ctx)
	defer cancel()
	// Going on from the rank that was last found pending keeps a thousand reports from costing a million looks.
	for next := 0; ; {
		changed := l.store.Changed()
		waiting := false
		l.store.View(func(record *state.Record) {
			for range ranks {
				waiting = rule.progress(record, record.Member(ranks[next])) == pending
				if waiting {
					return
				}
				next = (next + 1) % len(ranks)
			}
		})
		if !waiting {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		case <-l.term.Done():
			return ErrNotLeader
		}
	}
}

func (rule actionRule) result(record *state.Record, m state.Member) state.RankResult {
	result := state.RankResult{Rank: m.Rank, Server: m.Server, Action: rule.name, State: m.State}
	progress := rule.progress(record, m)
	result.Failed = progress != done
	switch {
	case progress == done:
	case progress == pending:
		result.Message = fmt.Sprintf("still %s: %s", m.State, cmp.Or(m.Reason, "follow it with dmg system query"))
	case m.State == state.AdminExcluded:
		result.Message = "excluded by an administrator: run dmg system clear-exclude first"
	case m.State == state.Unresponsive:
		result.Message = m.Reason + ": if the host is gone, run dmg system exclude"
	default:
		result.Message = cmp.Or(m.Reason, "the engine is "+string(m.State))
	}
	return result
}
