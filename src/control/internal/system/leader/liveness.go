package leader

import (
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// sessions knows which servers have a session, and by when each of the others must open one.
type sessions struct {
	rejoinTimeout time.Duration

	mu        sync.Mutex
	open      map[string]*session // by control address
	deadlines map[string]time.Time
}

func newSessions(rejoinTimeout time.Duration) *sessions {
	return &sessions{rejoinTimeout: rejoinTimeout, open: map[string]*session{}, deadlines: map[string]time.Time{}}
}

func (all *sessions) expect(servers []string, deadline time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, server := range servers {
		all.deadlines[server] = deadline
	}
}

// add refuses a second server with the same address, since the two would take each other's ranks.
func (all *sessions) add(s *session, host state.Host) error {
	all.mu.Lock()
	defer all.mu.Unlock()
	if other := all.open[host.Server]; other != nil {
		if other.host.Instance != host.Instance {
			return rpc.Errorf(rpc.CodeConflict,
				"a server on %q already has the control address %s: give each its own address or port",
				other.host.Hostname, host.Server)
		}
		other.cancel(ErrNotLeader) // a report that it still holds is out of date
	}
	s.host = host
	all.open[host.Server] = s
	delete(all.deadlines, host.Server)
	return nil
}

func (all *sessions) remove(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if server := s.host.Server; all.open[server] == s {
		delete(all.open, server)
		all.deadlines[server] = time.Now().Add(all.rejoinTimeout)
	}
}

// overdue lists the servers that are past their deadline.
func (all *sessions) overdue() []string {
	all.mu.Lock()
	defer all.mu.Unlock()
	var servers []string
	for server, deadline := range all.deadlines {
		if time.Now().After(deadline) {
			servers = append(servers, server)
		}
	}
	slices.Sort(servers)
	return servers
}

// forget drops the deadlines that overdue gave. A server that has come and gone since keeps its new one.
func (all *sessions) forget(servers []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, server := range servers {
		if time.Now().After(all.deadlines[server]) {
			delete(all.deadlines, server)
		}
	}
}
