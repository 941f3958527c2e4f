package leader

import (
	"context"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Query lists members.
func (l *Leader) Query(ctx context.Context, query state.Query) (state.QueryResult, error) {
	ranks, absent, err := l.selectRanks(ctx, query.Selection)
	if err != nil {
		return state.QueryResult{}, err
	}
	if query.Wants(state.Joined) || query.Wants(state.Unresponsive) {
		l.awaitSessions(ctx, ranks)
	}
	result := state.QueryResult{Absent: absent, SystemID: l.cfg.SystemID, SharedHostnames: l.SharedHostnames()}
	result.Outsiders = l.Outsiders()
	l.store.View(func(record *state.Record) {
		result.Version = record.Version
		result.Provider = record.Contract[contract.Provider]
		result.UnjoinedReplicas = record.Unjoined()
		for _, rank := range ranks {
			if m := l.member(record, rank); query.Wants(m.State) {
				result.Members = append(result.Members, m)
			}
		}
	})
	if l.term.Err() != nil { // which has ended all sessions
		return state.QueryResult{}, ErrNotLeader
	}
	return result, nil
}

// member gives a rank as people should see it. The record may be an earlier leader's word, or some seconds behind,
// so a rank counts as joined only while its server has a session.
func (l *Leader) member(record *state.Record, rank state.Rank) state.Member {
	m := record.Member(rank)
	if m.State == state.Joined && !l.sessions.has(m.ServerID) {
		m.State, m.Reason, m.ServerDown = state.Unresponsive, state.NoAnswer, true
	}
	return m
}

// awaitSessions gives the servers of joined ranks the time to open a session, as they all must after an election.
// Every server that runs has missed the old leader within the timeout of a session.
func (l *Leader) awaitSessions(ctx context.Context, ranks []state.Rank) {
	ctx, cancel := AnswerInTime(ctx)
	defer cancel()
	wait, stop := context.WithTimeout(l.term, l.cfg.Timeouts.Session)
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	var servers []string
	l.store.View(func(record *state.Record) {
		for _, rank := range ranks {
			if m := record.Member(rank); m.State == state.Joined {
				servers = append(servers, m.ServerID)
			}
		}
	})
	for _, id := range servers {
		l.sessions.await(wait, id)
	}
}

// Outsiders lists the servers of another system that wait to join this one.
func (l *Leader) Outsiders() (outsiders []state.Outsider) {
	for _, o := range l.outsiders.list() {
		outsiders = append(outsiders, o.Outsider)
	}
	return outsiders
}

// Unjoined lists the replicas that have never joined.
func (l *Leader) Unjoined() (replicas []string) {
	l.store.View(func(record *state.Record) { replicas = record.Unjoined() })
	return replicas
}

// SharedHostnames lists the names that several running hosts give as theirs.
func (l *Leader) SharedHostnames() []state.SharedHostname {
	return state.SharedHostnames(slices.DeleteFunc(l.servers(), func(s state.ServerInfo) bool { return !s.Answers }))
}
