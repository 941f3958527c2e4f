package leader

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// selectRanks gives the ranks that a request means, once it is sure that this replica still leads.
func (l *Leader) selectRanks(ctx context.Context, selection state.Selection) ([]state.Rank, state.Absent, error) {
	var absent state.Absent
	if selection.Ranks != "" && selection.Hosts != "" {
		return nil, absent, BadRequest("both ranks and hosts are named", "give only one of --ranks and --rank-hosts")
	}
	named, err := state.ParseRanks(selection.Ranks)
	if err != nil {
		return nil, absent, BadRequest(err.Error(), "correct --ranks")
	}
	if err := l.verify(ctx); err != nil {
		return nil, absent, err
	}
	var ranks []state.Rank
	if selection.Hosts != "" {
		servers, unknown, err := findServers(ctx, l.serversWithRanks(), selection.Hosts)
		for _, s := range servers {
			ranks = append(ranks, s.Ranks...)
		}
		slices.Sort(ranks)
		return ranks, state.Absent{Hosts: unknown}, err
	}
	l.store.View(func(record *state.Record) { ranks = record.Ranks() })
	if selection.Ranks == "" {
		return ranks, absent, nil
	}
	ranks, missing := named.Split(ranks)
	return ranks, state.Absent{Ranks: missing.String()}, nil
}

func (l *Leader) servers() (servers []state.ServerInfo) {
	l.store.View(func(record *state.Record) { servers = record.AllServers() })
	return servers
}

func (l *Leader) serversWithRanks() []state.ServerInfo {
	return slices.DeleteFunc(l.servers(), func(s state.ServerInfo) bool { return len(s.Ranks) == 0 })
}

// refuseSharedHostnames keeps a command that is meant for one host from reaching another of the same name.
func (l *Leader) refuseSharedHostnames(ctx context.Context, hosts string) error {
	shared := state.SharedHostnames(l.serversWithRanks())
	if hosts == "" || len(shared) == 0 {
		return nil
	}
	index := hostIndex[int]{}
	for i, name := range shared {
		index.add(i, name.Hostname, "")
	}
	found, _, err := index.find(ctx, hosts)
	if len(found) == 0 {
		return err
	}
	name := shared[found[0]]
	cause := fmt.Sprintf("the hosts %s all have the name %s", strings.Join(name.IPs, ", "), name.Hostname)
	return BadRequest(cause, "name them by address, or use --ranks")
}

func findServers(
	ctx context.Context, servers []state.ServerInfo, hosts string,
) (found []state.ServerInfo, unknown string, err error) {
	index := hostIndex[int]{}
	for i, s := range servers {
		if s.Displaced { // its last address names the server that has it now
			index.add(i, s.Hostname, "")
		} else {
			index.add(i, s.Hostname, s.Server)
		}
	}
	positions, unknown, err := index.find(ctx, hosts)
	for _, i := range positions {
		found = append(found, servers[i])
	}
	return found, unknown, err
}

// hostIndex finds things by hostname, by control address, or by a name that resolves to one.
// A host without a port stands for all of its servers.
type hostIndex[T comparable] map[hostKey][]T

type hostKey struct{ host, port string }

const anyPort = "1" // what hostlist is told to fill in; no server listens there

// add enters an item under a hostname and a control address, either of which may be empty.
func (index hostIndex[T]) add(item T, hostname, address string) {
	ip, port, _ := net.SplitHostPort(address)
	short, _, _ := strings.Cut(hostname, ".")
	for _, host := range []string{ip, hostname, short} {
		host = strings.ToLower(host)
		for _, key := range []hostKey{{host, port}, {host, anyPort}} {
			index[key] = append(index[key], item)
		}
	}
}

// find gives each item once. Unknown is the folded list of the hosts that it did not find.
func (index hostIndex[T]) find(ctx context.Context, list string) (items []T, unknown string, err error) {
	wanted, err := hostlist.Expand([]string{list}, 1)
	if err != nil {
		return nil, "", BadRequest(err.Error(), "correct the list of hosts")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var missing []string
	seen := map[T]bool{}
	for _, address := range wanted {
		found := index.lookUp(ctx, address)
		if found == nil {
			missing = append(missing, strings.TrimSuffix(address, ":"+anyPort))
		}
		for _, item := range found {
			if !seen[item] {
				seen[item], items = true, append(items, item)
			}
		}
	}
	return items, hostlist.Fold(missing), nil
}

func (index hostIndex[T]) lookUp(ctx context.Context, address string) []T {
	host, port, _ := net.SplitHostPort(address)
	found := index[hostKey{strings.ToLower(host), port}]
	if found == nil && ctx.Err() == nil {
		ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a name that does not resolve is unknown
		for _, ip := range ips {
			found = append(found, index[hostKey{ip.Unmap().String(), port}]...)
		}
	}
	return found
}
