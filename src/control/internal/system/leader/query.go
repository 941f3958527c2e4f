package leader

import (
	"context"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Query lists members.
func (l *Leader) Query(ctx context.Context, query state.Query) (state.QueryResult, error) {
	ranks, absent, err := l.selectRanks(ctx, query.Selection)
	if err != nil {
		return state.QueryResult{}, err
	}
	result := state.QueryResult{Absent: absent, SystemID: l.cfg.SystemID, SharedHostnames: l.SharedHostnames()}
	result.Outsiders = l.Outsiders()
	l.store.View(func(record *state.Record) {
		result.Version = record.Version
		result.Provider = record.Contract[contract.Provider]
		result.UnjoinedReplicas = record.Unjoined()
		for _, rank := range ranks {
			m := record.Member(rank)
			if m.State == state.Joined && l.notHeardFrom(m.ServerID) {
				m.Reason = "the new leader has not heard from its server yet"
			}
			if m.State != "" && (query.StateMask == 0 || query.StateMask&m.State.Mask() != 0) {
				result.Members = append(result.Members, m)
			}
		}
	})
	return result, nil
}

// Outsiders lists the servers of another system that wait to join this one.
func (l *Leader) Outsiders() (outsiders []state.Outsider) {
	for _, o := range l.outsiders.list() {
		outsiders = append(outsiders, o.Outsider)
	}
	return outsiders
}

// notHeardFrom reports a server that counts as alive only because an earlier leader said so, and is overdue.
func (l *Leader) notHeardFrom(serverID string) bool {
	return time.Since(l.began) > 2*l.cfg.Timeouts.Heartbeat && l.sessions.neverOpened(serverID)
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
