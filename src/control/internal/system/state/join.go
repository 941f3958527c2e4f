package state

import (
	"cmp"
	"time"
)

// Identify decides which server a report comes from, and which replica that is. The leader calls it before it
// writes the report, and gives its own replica id.
//
// A server with state sends its id. One without is taken for the server that last had its address, or is new.
func (r *Record) Identify(h Host, leaderReplica string) Host {
	if h.ID == "" {
		h.ID = h.Instance
		if s := r.predecessor(h); s != nil {
			h.ID = s.ID
		}
	}
	s, holder := r.Servers[h.ID], r.holders[h.Replica]
	switch {
	case r.isReplica(h.Replica) && (holder == nil || holder.Silent || h.Replica == leaderReplica):
	case s != nil && s.Replica != "":
		h.Replica = s.Replica
	case r.isReplica(h.Endpoint) && r.holders[h.Endpoint] == nil: // listed from the start, and only now up
		h.Replica = h.Endpoint
	default:
		h.Replica = ""
	}
	return h
}

// predecessor finds the server whose place one without state takes.
func (r *Record) predecessor(h Host) *server {
	if s := r.holders[h.Replica]; s != nil {
		return s
	}
	if s := r.byAddress[h.Server]; s != nil {
		return s
	}
	for _, replica := range r.Replicas() { // a name in mgmt_svc_replicas that now leads to another host
		if s := r.holders[replica.ID]; s != nil && s.Silent && replica.Address == h.Endpoint {
			return s
		}
	}
	return nil
}

// report takes in a server's state. It also returns a restart if the server is new or has been restarted.
func (r *Record) report(report *Report, now time.Time) (*server, *restart) {
	s := r.Servers[report.ID]
	if report.ID == "" {
		s = r.format1Server(report.Host)
	} else if s == nil {
		s = &server{Host: Host{ID: report.ID}}
		r.Servers[s.ID] = s
	}
	r.setAddress(s, report.Host)
	// The server may have been added as a replica while its report was on the way into the log.
	r.setReplica(s, cmp.Or(report.Replica, AddedReplicaID(s.ID)))
	r.restoreRanks(s, report, now)
	var restarted *restart
	if s.Instance != report.Instance {
		restarted = &restart{before: s.Contract, asks: report.Contract}
		r.join(s, report, now)
	}
	r.restoreExclusions(s, report.Claims, now)
	s.Silent = report.Leaving
	for _, m := range r.members(s.Ranks) {
		var engine Engine
		if m.Index < len(report.Engines) {
			engine = report.Engines[m.Index]
		}
		if report.Leaving {
			r.leave(m, engine, now)
		} else if m.Index < len(report.Engines) {
			r.observe(m, engine, now)
		}
	}
	return s, restarted
}

func (r *Record) setAddress(s *server, h Host) {
	r.releaseAddress(s)
	if former := r.byAddress[h.Server]; former != nil {
		former.Displaced = true
	}
	r.byAddress[h.Server] = s
	s.Server, s.Hostname, s.Endpoint, s.Displaced = h.Server, h.Hostname, h.Endpoint, false
	for _, m := range r.members(s.Ranks) {
		m.ServerID, m.Server, m.Hostname = s.ID, s.Server, s.Hostname
	}
}

func (r *Record) releaseAddress(s *server) {
	if r.byAddress[s.Server] == s {
		delete(r.byAddress, s.Server)
	}
}

// join starts a new run of a server. No engine outlives its server, so all of its ranks have stopped.
func (r *Record) join(s *server, report *Report, now time.Time) {
	s.Instance, s.Contract, s.Version = report.Instance, report.Contract, report.Version
	s.Engines, s.Migrated = len(report.Engines), false
	r.assignRanks(s, now)
	for _, m := range r.members(s.Ranks) {
		m.StopUnconfirmed = false
		if m.Index < s.Engines {
			e := report.Engines[m.Index]
			m.Interface, m.FabricIP, m.LibraryVersion = e.Interface, e.FabricIP, e.LibraryVersion
		}
		if m.State != AdminExcluded {
			m.Queued = m.Index < s.Engines
			r.set(m, Stopped, "", now)
		}
	}
}

// restoreExclusions repeats what an administrator decided after the copy from which this record was restored.
func (r *Record) restoreExclusions(s *server, claims []Claim, now time.Time) {
	for index, claim := range claims {
		m := r.member(s.rank(index))
		if m != nil && claim.Decided > m.Decided && !r.Removed.has(claim.Rank) {
			r.setExcluded(m, claim.Excluded, claim.Decided, now)
		}
	}
}

// leave takes in that a member's server exits. It reports an engine that would not end as errored.
func (r *Record) leave(m *Member, e Engine, now time.Time) {
	mayRun := m.State.active() || m.StopUnconfirmed
	m.Queued, m.StopUnconfirmed = false, mayRun && e.State == Errored && !r.format1()
	if m.State.active() {
		r.set(m, Stopped, "", now)
	}
}

// observe takes in the status of a member's engine.
func (r *Record) observe(m *Member, e Engine, now time.Time) {
	m.Stuck = e.Stuck
	if e.Launch != m.Launch {
		return
	}
	if !m.State.runs() {
		m.StopUnconfirmed = m.StopUnconfirmed && e.State.active()
		if m.State == Stopping && !e.State.active() {
			r.set(m, Stopped, "", now)
		}
		return
	}
	if e.Restarts > m.Restarts {
		m.Incarnation += uint64(e.Restarts - m.Restarts)
		m.Restarts, m.Updated = e.Restarts, now
	}
	r.set(m, e.State, e.Reason, now)
	m.RunNumber = e.RunNumber
	if e.State == Joined || e.RunNumber != 0 {
		m.URI, m.FabricIP, m.LibraryVersion = e.URI, e.FabricIP, e.LibraryVersion
	}
}
