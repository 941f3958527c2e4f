package mgmt

import (
	"context"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// selector is a request that names ranks, hosts or neither.
type selector interface {
	GetRanks() string
	GetHosts() string
}

// choice is the ranks that a request means, and what it named in vain.
type choice struct {
	office                   *office
	ranks                    []state.Rank
	absentRanks, absentHosts string
}

func (r *replica) choose(ctx context.Context, req selector) (c choice, err error) {
	if req.GetRanks() != "" && req.GetHosts() != "" {
		return c, fault(codeRequest, "both ranks and hosts are named", "give only one of --ranks and --rank-hosts")
	}
	named, err := state.ParseRanks(req.GetRanks())
	if err != nil {
		return c, fault(codeRequest, err.Error(), "correct --ranks")
	}
	if c.office, err = r.confirm(ctx); err != nil {
		return c, err
	}
	if req.GetHosts() != "" {
		c.ranks, c.absentHosts, err = r.ranksOn(ctx, req.GetHosts())
		return c, err
	}
	var size int
	r.store.View(func(record *state.Record) { size = record.Size() })
	if req.GetRanks() == "" {
		named = state.AllRanks
	}
	var absent state.RankSet
	if c.ranks, absent = named.Split(size); req.GetRanks() != "" {
		c.absentRanks = absent.String()
	}
	return c, nil
}

// ranksOn finds the ranks of hosts given by hostname, by control address, or by a name
// that resolves to one. A host without a port stands for all of its servers.
func (r *replica) ranksOn(ctx context.Context, list string) (ranks []state.Rank, absent string, err error) {
	const anyPort = "1" // what hostlist fills in; no server listens there
	wanted, err := hostlist.Expand([]string{list}, 1)
	if err != nil {
		return nil, "", fault(codeRequest, err.Error(), "correct --rank-hosts")
	}
	type key struct{ host, port string }
	known := map[key][]state.Rank{}
	r.store.View(func(record *state.Record) {
		for _, m := range record.Members {
			ip, port, _ := net.SplitHostPort(m.Server)
			short, _, _ := strings.Cut(m.Hostname, ".")
			for _, host := range []string{ip, m.Hostname, short} {
				for _, k := range []key{{strings.ToLower(host), port}, {strings.ToLower(host), anyPort}} {
					known[k] = append(known[k], m.Rank)
				}
			}
		}
	})
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var unknown []string
	for _, addr := range wanted {
		host, port, _ := net.SplitHostPort(addr)
		found := known[key{strings.ToLower(host), port}]
		if found == nil && ctx.Err() == nil {
			ips, _ := lookup(ctx, host) // a name that does not resolve is reported as unknown
			for _, ip := range ips {
				found = append(found, known[key{ip.String(), port}]...)
			}
		}
		if found == nil {
			unknown = append(unknown, strings.TrimSuffix(addr, ":"+anyPort))
		}
		ranks = append(ranks, found...)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks), hostlist.Fold(unknown), nil
}
