package coordinator

import (
	"net"
	"net/netip"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Roster is what a test covers.
type Roster struct {
	Hosts     []Host
	Addresses []string // at which dmg reaches each host

	// Only a system has these.
	Absent   []nettest.Rank
	Unjoined []string // replicas
}

// NewRoster groups the members by server. If the ranks were named, it is a fault that one of them cannot take part.
// asked is the address under which dmg knows one of the servers.
func NewRoster(members []state.Member, named bool, asked string) Roster {
	ips := map[string]string{} // by host name; empty if several hosts have that name
	for _, m := range members {
		if ip, seen := ips[m.Hostname]; !seen {
			ips[m.Hostname] = m.IP()
		} else if ip != m.IP() {
			ips[m.Hostname] = ""
		}
	}
	var r Roster
	index := map[string]int{}
	for _, m := range members {
		name := m.Hostname
		if name == "" || ips[name] == "" {
			name = m.IP()
		}
		absent := nettest.Rank{Rank: m.Rank, Host: name, Interface: m.Interface}
		switch {
		case m.State == state.Excluded || m.State == state.AdminExcluded:
			absent.Untested, absent.Faulty = string(m.State), named
		case m.State == state.Stopped && m.ServerDown:
			absent.Untested, absent.Faulty = "its server is down", true
		}
		if absent.Untested != "" {
			r.Absent = append(r.Absent, absent)
			continue
		}
		if _, listed := index[m.Server]; !listed {
			index[m.Server] = len(r.Hosts)
			r.Hosts, r.Addresses = append(r.Hosts, Host{Name: name}), append(r.Addresses, reachable(m.Server, asked))
		}
		host := &r.Hosts[index[m.Server]]
		host.Members = append(host.Members, Member{Rank: m.Rank, Index: m.Index, Interface: m.Interface})
	}
	return r
}

// reachable replaces a loopback address, which a system of one host may record, by the host that dmg asked.
func reachable(server, asked string) string {
	recorded, err := netip.ParseAddrPort(server)
	host, _, _ := net.SplitHostPort(asked)
	ip, _ := netip.ParseAddr(host) // invalid for a name
	if err != nil || !recorded.Addr().IsLoopback() || ip.IsLoopback() || host == "localhost" {
		return server
	}
	_, port, _ := net.SplitHostPort(server)
	return net.JoinHostPort(host, port)
}
