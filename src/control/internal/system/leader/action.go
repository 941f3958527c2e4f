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
	done        progress = iota
	unconfirmed          // done in the record, and the rank's server may still say that it has followed
	pending
	failed
)

// actionRule describes one of the things that an administrator can do to ranks.
type actionRule struct {
	name       string // as stock DAOS shows it
	needsNames bool   // it cannot be meant for all ranks
	// skip, if set, picks the ranks that are left out when the administrator did not name them.
	skip     func(state.Member) bool
	progress func(state.Member) progress
}

var actionRules = map[state.Kind]actionRule{
	state.KindStart:        {name: "start", skip: cannotStart, progress: startProgress},
	state.KindStop:         {name: "stop", skip: isExcluded, progress: stopProgress},
	state.KindExclude:      {name: "set admin-excluded state", needsNames: true, progress: excludeProgress},
	state.KindClearExclude: {name: "clear admin-excluded state", needsNames: true, progress: alwaysDone},
	state.KindRemove:       {name: "remove", needsNames: true, progress: removeProgress},
}

func isExcluded(m state.Member) bool { return m.State == state.AdminExcluded }

func cannotStart(m state.Member) bool { return m.State == state.AdminExcluded || m.Retired }

func alwaysDone(state.Member) progress { return done }

func startProgress(m state.Member) progress {
	switch {
	case m.State == state.Joined:
		return done
	case m.State == state.Starting && m.MayRun:
		return pending
	}
	return failed
}

func stopProgress(m state.Member) progress {
	switch {
	case m.State == state.Stopping, m.StopUnconfirmed && !m.ServerDown:
		return pending
	case m.MayRun, m.StopUnconfirmed, m.Stuck != "":
		return failed
	}
	return done
}

func excludeProgress(m state.Member) progress {
	if m.StopUnconfirmed && !m.ServerDown {
		return unconfirmed
	}
	return done
}

func removeProgress(m state.Member) progress {
	if m.State != "" {
		return failed
	}
	return done
}

// Act records an action, and waits for the servers to carry it out for as long as the caller can.
func (l *Leader) Act(ctx context.Context, action state.Action, caller state.Caller) (state.ActionResult, error) {
	rule, known := actionRules[action.Kind]
	switch {
	case !known:
		return state.ActionResult{}, BadRequest(fmt.Sprintf("%.40q is no action", action.Kind), "upgrade the servers")
	case rule.needsNames && action.Selection == state.Selection{}:
		return state.ActionResult{}, BadRequest("no ranks or hosts are named", "give --ranks or --rank-hosts")
	}
	ranks, absent, err := l.selectRanks(ctx, action.Selection)
	if err == nil {
		err = l.refuseSharedHostnames(ctx, action.Hosts)
	}
	if err == nil && action.Kind == state.KindRemove {
		err = l.checkRemovable(ranks)
	}
	if err != nil {
		return state.ActionResult{}, err
	}
	l.store.View(func(record *state.Record) {
		ranks = slices.DeleteFunc(ranks, func(rank state.Rank) bool {
			m := record.Member(rank)
			// A host's name does not name the engines that it no longer has.
			unnamed := action.Ranks == "" && (action.Hosts == "" || m.Retired)
			return rule.skip != nil && (action.SkipExcluded || unnamed) && rule.skip(m)
		})
	})
	l.cfg.Log.WithFields(logrus.Fields{"caller": caller.Name, "ranks": state.NewRankSet(ranks...).String()}).
		Infof("asked to %s", rule.name)
	if err := l.store.Apply(ctx, state.Command{Kind: action.Kind, Ranks: ranks, Force: action.Force}); err != nil {
		return state.ActionResult{}, uncertain(err)
	}
	if err := l.await(ctx, rule, ranks); err != nil {
		return state.ActionResult{}, err
	}
	l.awaitSessions(ctx, ranks)
	result := state.ActionResult{Absent: absent}
	if action.Kind == state.KindRemove && caller.Repeat { // the first try may have removed them
		result.Absent = state.Absent{}
	}
	l.store.View(func(record *state.Record) {
		for _, rank := range ranks {
			result.Ranks = append(result.Ranks, rule.result(l.member(record, rank)))
		}
	})
	if l.term.Err() != nil { // which has ended all sessions
		return state.ActionResult{}, errTermEnded
	}
	return result, nil
}

// checkRemovable refuses the whole command if it names a rank that is in use, since a removal cannot be undone.
func (l *Leader) checkRemovable(ranks []state.Rank) error {
	var inUse []state.Rank
	l.store.View(func(record *state.Record) {
		for _, rank := range ranks {
			if !slices.Contains([]state.State{state.Stopped, state.Excluded, state.AdminExcluded}, record.Member(rank).State) {
				inUse = append(inUse, rank)
			}
		}
	})
	if inUse == nil {
		return nil
	}
	cause := fmt.Sprintf("nothing was removed: ranks %s are neither stopped nor excluded", state.NewRankSet(inUse...))
	return BadRequest(cause, "run dmg system stop or dmg system exclude on them first")
}

// await returns when no rank is waited for, or the caller's time is nearly up.
func (l *Leader) await(ctx context.Context, rule actionRule, ranks []state.Rank) error {
	ctx, cancel := AnswerInTime(ctx)
	defer cancel()
	// Going on from the rank that was last waited for keeps a thousand reports from costing a million looks.
	for next := 0; ; {
		changed := l.store.Changed()
		waiting := false
		l.store.View(func(record *state.Record) {
			for range ranks {
				progress := rule.progress(record.Member(ranks[next]))
				waiting = progress == pending || progress == unconfirmed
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
			return errTermEnded
		}
	}
}

func (rule actionRule) result(m state.Member) state.RankResult {
	result := state.RankResult{Rank: m.Rank, Server: m.Server, Action: rule.name, State: m.State}
	progress := rule.progress(m)
	result.Failed = progress == pending || progress == failed
	switch {
	case !result.Failed && m.StopUnconfirmed:
		result.Message = state.StopNotConfirmed
	case !result.Failed:
	case progress == pending:
		result.Message = fmt.Sprintf("still %s: %s", m.State, cmp.Or(m.Reason, "follow it with dmg system query"))
	case m.State == state.Unresponsive:
		result.Message = m.Reason + ": if the host is gone, run dmg system exclude"
	case m.State == state.AdminExcluded && rule.name == "start":
		result.Message = "excluded by an administrator: run dmg system clear-exclude first"
	default:
		result.Message = cmp.Or(m.Reason, "the engine is "+string(m.State))
	}
	return result
}
