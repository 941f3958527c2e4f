package member

import (
	"cmp"
	"sync"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

const codeErrored finding.Code = "rank-errored"

// erroredRanks follows which of this server's ranks the record shows as errored. The engines' own state would not do:
// a rank that is refused never ran, and one that has failed is no fault any more once an admin has stopped it.
type erroredRanks struct {
	mu       sync.Mutex
	inSystem map[state.Rank]bool
	own      finding.List
}

// update takes what a leader has sent. peers is nil if no rank has changed.
func (e *erroredRanks) update(orders state.Orders, peers *state.PeersUpdate, engines Engines) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if peers != nil {
		e.follow(*peers)
	}
	e.own = nil
	for index, order := range orders.Engines {
		if !e.inSystem[order.Rank] {
			continue
		}
		var engine state.Engine
		if all := engines.Report().Engines; index < len(all) {
			engine = all[index]
		}
		reason := cmp.Or(engine.Stuck, orders.Refusal, engine.Reason, "`dmg system query -v` has the reason")
		e.own.Add(finding.New(finding.Error, codeErrored, "rank %d is not running: %s", order.Rank, reason).
			WithFix("dmg system start --ranks %d  # once the cause is gone; or stop or exclude the rank", order.Rank))
	}
}

func (e *erroredRanks) follow(peers state.PeersUpdate) {
	if peers.Full || e.inSystem == nil {
		e.inSystem = map[state.Rank]bool{}
	}
	for _, rank := range peers.Removed {
		delete(e.inSystem, rank)
	}
	for _, peer := range peers.Changed {
		delete(e.inSystem, peer.Rank)
		if peer.State == state.Errored {
			e.inSystem[peer.Rank] = true
		}
	}
}

func (e *erroredRanks) findings() finding.List {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.own
}
