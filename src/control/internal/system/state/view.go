package state

import "slices"

// Member gives a rank as people should see it: the last report, overlaid with
// what is known of its server. The rank must be below Size.
func (r *Record) Member(rank Rank) Member {
	m := *r.Members[rank]
	s := r.Servers[m.Server]
	m.ServerDown = s.Silent && m.Index < s.Engines
	switch {
	case m.State == AdminExcluded:
	case m.Index >= s.Engines:
		m.Reason = "its server no longer has this engine in its config"
	case s.Silent && (m.State.active() || m.Queued):
		m.State, m.Reason = Unresponsive, "its server does not answer"
	case s.Silent:
		m.Reason = "its server is down"
	default:
		if state, reason := r.refusal(s); reason != "" && (state == Errored || m.Queued) {
			m.State, m.Reason = state, reason
		}
	}
	return m
}

// Size is the number of ranks ever given. They count from 0.
func (r *Record) Size() int { return len(r.Members) }

// Retired reports whether the rank's engine was taken out of its server's config.
func (r *Record) Retired(rank Rank) bool {
	m := r.Members[rank]
	return m.Index >= r.Servers[m.Server].Engines
}

// Running reports whether the rank's engine may be on the fabric.
func (r *Record) Running(rank Rank) bool { return r.Members[rank].State.active() }

// OnReplica reports whether the rank's server is a replica.
func (r *Record) OnReplica(rank Rank) bool { return r.Servers[r.Members[rank].Server].Replica != "" }

// Orders tells a server what to do with each of its engines, and why if it may start none.
func (r *Record) Orders(addr string) (orders []Order, refusal string) {
	s := r.Servers[addr]
	if s == nil {
		return nil, ""
	}
	for _, m := range r.membersOf(s)[:s.Engines] {
		orders = append(orders, Order{Rank: m.Rank, Launch: m.Launch, Run: m.State.runs(), Kill: m.Forced})
	}
	_, refusal = r.refusal(s)
	return orders, refusal
}

// Answers reports whether the record holds the server to be alive.
func (r *Record) Answers(addr string) bool {
	s := r.Servers[addr]
	return s != nil && !s.Silent
}

// Answering lists the servers that the record holds to be alive.
func (r *Record) Answering() []string {
	var addrs []string
	for addr, s := range r.Servers {
		if !s.Silent {
			addrs = append(addrs, addr)
		}
	}
	slices.Sort(addrs)
	return addrs
}
