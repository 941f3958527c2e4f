package leader

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// sessions knows which servers have a session, and by when each of the others must open one.
type sessions struct {
	rejoinTimeout time.Duration
	closed        chan struct{} // has a value after a session has closed

	mu        sync.Mutex
	open      map[string]*session // by server id
	byAddress map[string]*session
	deadlines map[string]time.Time // by server id
	returned  chan struct{}        // closed and replaced when a server with a deadline opens a session
}

func newSessions(rejoinTimeout time.Duration) *sessions {
	return &sessions{
		rejoinTimeout: rejoinTimeout, closed: make(chan struct{}, 1),
		open: map[string]*session{}, byAddress: map[string]*session{}, deadlines: map[string]time.Time{},
		returned: make(chan struct{}),
	}
}

func (all *sessions) expect(serverID string, deadline time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.deadlines[serverID] = deadline
}

// add refuses a server that would take the ranks or the address of one that runs.
// It is called again for each report, which may name a new instance.
func (all *sessions) add(s *session, host state.Host) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if other := all.byAddress[host.Server]; other != nil && other != s && other.host.Instance != host.Instance {
		return rpc.Errorf(rpc.CodeConflict,
			"a server on %q already has the control address %s: give each its own address or port",
			other.host.Hostname, host.Server)
	}
	if other := all.open[host.ID]; other != nil && other != s {
		if other.host.Instance != host.Instance {
			return CloneOf(other.host.Server)
		}
		other.cancel(ErrNotLeader) // a report that it still holds is out of date
		delete(all.byAddress, other.host.Server)
	}
	s.host = host
	all.open[host.ID], all.byAddress[host.Server] = s, s
	if _, missed := all.deadlines[host.ID]; missed {
		delete(all.deadlines, host.ID)
		close(all.returned)
		all.returned = make(chan struct{})
	}
	return nil
}

// CloneOf is the refusal of a server whose state folder is a copy of that of the server at an address.
func CloneOf(address string) finding.Finding {
	return finding.New(finding.Error, state.CodeClone,
		"this server is refused as a clone: the running server at %s has the same identity, "+
			"so one state folder is a copy of the other", address).
		WithFix("daos_server ms reset  # on the copy, with its server stopped")
}

func (all *sessions) remove(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byAddress[s.host.Server] == s {
		delete(all.byAddress, s.host.Server)
	}
	if all.open[s.host.ID] == s {
		delete(all.open, s.host.ID)
		all.deadlines[s.host.ID] = time.Now().Add(all.rejoinTimeout)
		select {
		case all.closed <- struct{}{}:
		default:
		}
	}
}

// missesAny reports whether a server has yet to open a session, or to be recorded as unresponsive.
func (all *sessions) missesAny() bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.deadlines) > 0
}

// has reports whether the server has a session.
func (all *sessions) has(serverID string) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.open[serverID] != nil
}

// await returns once the server has a session or is past its deadline, or ctx ends.
func (all *sessions) await(ctx context.Context, serverID string) {
	for ctx.Err() == nil {
		all.mu.Lock()
		left, returned := time.Until(all.deadlines[serverID]), all.returned
		all.mu.Unlock()
		if left <= 0 {
			return
		}
		select {
		case <-returned:
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
}

// overdue lists the servers that are past their deadline.
func (all *sessions) overdue() []string {
	all.mu.Lock()
	defer all.mu.Unlock()
	var ids []string
	for id, deadline := range all.deadlines {
		if time.Now().After(deadline) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// forget drops the deadlines that overdue gave. A server that has come and gone since keeps its new one.
func (all *sessions) forget(ids []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, id := range ids {
		if time.Now().After(all.deadlines[id]) {
			delete(all.deadlines, id)
		}
	}
}
