package leader

import (
	"context"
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
	if selection.Hosts != "" {
		index := hostIndex[state.Rank]{}
		l.store.View(func(record *state.Record) {
			for _, m := range record.Members {
				index.add(m.Server, m.Hostname, m.Rank)
			}
		})
		ranks, unknown, err := index.find(ctx, selection.Hosts)
		slices.Sort(ranks)
		return slices.Compact(ranks), state.Absent{Hosts: unknown}, err
	}
	var size int
	l.store.View(func(record *state.Record) { size = record.Size() })
	if selection.Ranks == "" {
		ranks, _ := state.AllRanks.Split(size)
		return ranks, absent, nil
	}
	ranks, missing := named.Split(size)
	return ranks, state.Absent{Ranks: missing.String()}, nil
}

// hostIndex finds things by hostname, by control address, or by a name that resolves to one.
// A host without a port stands for all of its servers.
type hostIndex[T any] map[hostKey][]T

type hostKey struct{ host, port string }

const anyPort = "1" // what hostlist is told to fill in; no server listens there

func (index hostIndex[T]) add(address, hostname string, item T) {
	ip, port, _ := net.SplitHostPort(address)
	short, _, _ := strings.Cut(hostname, ".")
	for _, host := range []string{ip, hostname, short} {
		host = strings.ToLower(host)
		for _, key := range []hostKey{{host, port}, {host, anyPort}} {
			index[key] = append(index[key], item)
		}
	}
}

// find may give an item several times. Unknown is the folded list of the hosts that it did not find.
func (index hostIndex[T]) find(ctx context.Context, list string) (items []T, unknown string, err error) {
	wanted, err := hostlist.Expand([]string{list}, 1)
	if err != nil {
		return nil, "", BadRequest(err.Error(), "correct the list of hosts")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var missing []string
	for _, address := range wanted {
		host, port, _ := net.SplitHostPort(address)
		found := slices.Clip(index[hostKey{strings.ToLower(host), port}])
		if found == nil && ctx.Err() == nil {
			ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a name that does not resolve is unknown
			for _, ip := range ips {
				found = append(found, index[hostKey{ip.Unmap().String(), port}]...)
			}
		}
		if found == nil {
			missing = append(missing, strings.TrimSuffix(address, ":"+anyPort))
		}
		items = append(items, found...)
	}
	return items, hostlist.Fold(missing), nil
}
