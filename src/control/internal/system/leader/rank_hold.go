package leader

import (
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// rankHold keeps a new leader from giving ranks until the running servers are back. If its record was restored from
// a backup, they know of ranks that it lacks, and it may not know those servers.
type rankHold struct {
	until time.Time // zero if the system has never given a rank

	mu       sync.Mutex
	nextRank state.Rank // the highest that a server in need of ranks has told, also one that was sent away
}

// admit is for a report that needs new ranks. It raises the report's NextRank past every rank that it has heard of.
func (h *rankHold) admit(report *state.Report) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.nextRank = max(h.nextRank, report.NextRank)
	if time.Now().Before(h.until) {
		return rpc.Errorf(rpc.CodeUnavailable, "the leader is new, and gives new ranks once its members are back")
	}
	report.NextRank = h.nextRank
	return nil
}
