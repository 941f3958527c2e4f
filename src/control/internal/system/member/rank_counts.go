package member

import (
	"context"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// RankCounts counts the system's ranks by their state. It is nil unless this server leads.
func (m *Member) RankCounts() map[state.State]int {
	leading, _ := m.replica.leader()
	if leading == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), m.cfg.Timeouts.Heartbeat) // a scrape should not wait long
	defer cancel()
	all, err := leading.Query(ctx, state.Query{})
	if err != nil {
		return nil
	}
	// The states that alerts look for are always there, so that a series does not come and go.
	counts := map[state.State]int{state.Joined: 0, state.Errored: 0, state.Unresponsive: 0}
	for _, member := range all.Members {
		counts[member.State]++
	}
	return counts
}
