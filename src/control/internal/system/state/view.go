package state

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// StopNotConfirmed is the reason of a rank that should have stopped, and whose server has not said that it did.
const StopNotConfirmed = "stop not confirmed"

// NoAnswer is the reason of an unresponsive rank.
const NoAnswer = "its server does not answer"

// Member gives a rank as people should see it: the last report, overlaid with what is known of its server.
// A rank that does not exist has no state.
func (r *Record) Member(rank Rank) Member {
	stored := r.member(rank)
	if stored == nil {
		return Member{Rank: rank}
	}
	m, s := *stored, r.Servers[stored.ServerID]
	m.Retired, m.MayRun = m.Index >= s.Engines, m.State.active()
	m.ServerDown, m.ServerVersion, m.OnReplica = s.Silent && !m.Retired, s.Version, s.Replica != ""
	switch {
	case m.StopUnconfirmed:
		m.Reason = StopNotConfirmed
	case m.State == AdminExcluded:
		m.Reason = cmp.Or(m.Stuck, m.Reason)
	case m.Stuck != "" && !m.State.active():
		m.State, m.Reason = Errored, m.Stuck
	case m.Retired:
		m.Reason = "its server no longer has this engine in its config"
	case s.Silent && m.State == Stopping:
		m.State, m.Reason = Unresponsive, StopNotConfirmed
	case s.Silent && (m.State.active() || m.Queued):
		m.State, m.Reason = Unresponsive, NoAnswer
	case s.Silent:
		m.Reason = "its server is down"
	default:
		if state, reason := r.refusal(s); reason != "" && (state == Errored || m.Queued) {
			m.State, m.Reason = state, reason
		}
	}
	return m
}

// Ranks lists all ranks in order.
func (r *Record) Ranks() []Rank {
	ranks := make([]Rank, len(r.Members))
	for i, m := range r.Members {
		ranks[i] = m.Rank
	}
	return ranks
}

// Orders tells a server what to do with each of its engines, and what to remember of its system.
func (r *Record) Orders(serverID string) Orders {
	orders := Orders{Membership: Membership{
		SystemID: r.ID, ServerID: serverID, NextRank: r.NextRank,
		Epoch: Epoch{Config: r.configIndex}, Replicas: r.Replicas(),
	}}
	s := r.Servers[serverID]
	if s == nil {
		return orders
	}
	orders.Instance, orders.Membership.Address, orders.Membership.Replica = s.Instance, s.Server, s.Replica
	_, orders.Refusal = r.refusal(s)
	for index, rank := range s.Ranks {
		order, claim := Order{Rank: rank}, Claim{Rank: rank}
		if m := r.member(rank); m != nil {
			order.Launch, order.Run, order.Kill = m.Launch, m.State.runs(), m.Forced
			claim.Excluded, claim.Decided = m.State == AdminExcluded, m.Decided
		}
		orders.Membership.Claims = append(orders.Membership.Claims, claim)
		if index < s.Engines {
			orders.Engines = append(orders.Engines, order)
		}
	}
	return orders
}

// ServerInfo is a server as the record knows it.
type ServerInfo struct {
	Host
	Ranks     []Rank
	Answers   bool
	Displaced bool // another server has its address now
}

// Server gives the server with an id.
func (r *Record) Server(id string) (info ServerInfo, found bool) {
	s := r.Servers[id]
	if s == nil {
		return info, false
	}
	ranks := slices.DeleteFunc(slices.Clone(s.Ranks), func(rank Rank) bool { return rank == NoRank })
	return ServerInfo{Host: s.Host, Ranks: ranks, Answers: !s.Silent, Displaced: s.Displaced}, true
}

// AllServers lists the servers, also those without engines, in the order of their addresses.
func (r *Record) AllServers() []ServerInfo {
	var servers []ServerInfo
	for id := range r.Servers {
		info, _ := r.Server(id)
		servers = append(servers, info)
	}
	slices.SortFunc(servers, func(a, b ServerInfo) int { return strings.Compare(a.Server, b.Server) })
	return servers
}

// Answers reports whether the record holds the server to be alive.
func (r *Record) Answers(serverID string) bool {
	s := r.Servers[serverID]
	return s != nil && !s.Silent
}

// SharedHostname is a name that several hosts give as theirs.
type SharedHostname struct {
	Hostname string   `json:"hostname"`
	IPs      []string `json:"addresses"`
}

// Finding says so.
func (s SharedHostname) Finding() finding.Finding {
	return finding.New(finding.Warning, CodeSharedHostname,
		"the hosts %s all have the name %s, so they are one fault domain", strings.Join(s.IPs, ", "), s.Hostname).
		WithFix("hostnamectl set-hostname NAME  # give each its own, and restart its server")
}

// SharedHostnames finds the names that servers at different IP addresses have in common.
func SharedHostnames(servers []ServerInfo) []SharedHostname {
	ips := map[string][]string{}
	for _, s := range servers {
		host, _, _ := net.SplitHostPort(s.Server)
		name := strings.ToLower(s.Hostname)
		if ip, err := netip.ParseAddr(host); err == nil && !ip.IsLoopback() {
			ips[name] = append(ips[name], host)
		}
	}
	var shared []SharedHostname
	for _, name := range slices.Sorted(maps.Keys(ips)) {
		slices.Sort(ips[name])
		if different := slices.Compact(ips[name]); len(different) > 1 {
			shared = append(shared, SharedHostname{Hostname: name, IPs: different})
		}
	}
	return shared
}
