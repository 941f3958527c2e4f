package coordinator

import (
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// adoptDownLinks gives an engine to each link that is down and in a subnet that another host tests.
// Its own host cannot tell a dead port of the fabric from a spare one.
func adoptDownLinks(hosts []nettest.Host) {
	tested := map[netip.Prefix]nettest.Port{}
	for _, h := range hosts {
		for _, port := range h.Ports {
			tested[port.Address.Masked()] = port
		}
	}
	for i := range hosts {
		h := &hosts[i]
		for _, link := range h.DownLinks {
			subnet := link.Address.Masked()
			peer, isRail := tested[subnet]
			covered := slices.ContainsFunc(h.Ports, func(own nettest.Port) bool { return own.Address.Masked() == subnet })
			if isRail && !covered {
				link.Provider, link.LinkLayer = peer.Provider, peer.LinkLayer
				h.Engines = append(h.Engines, nettest.Engine{Index: len(h.Engines), Ports: []int{len(h.Ports)}})
				h.Ports = append(h.Ports, link)
			}
		}
	}
}

// number gives each engine its rank and each port its rail.
func (t *test) number(hosts []Host) {
	next := state.Rank(0)
	ports := make([][]topology.Port, len(hosts))
	for h, given := range hosts {
		described := &t.record.Hosts[h]
		for _, port := range described.Ports {
			ports[h] = append(ports[h], port.Port)
		}
		for e := 0; given.Members == nil && e < len(described.Engines); e++ {
			described.Engines[e].Rank, described.Engines[e].Selected = next, true
			next++
		}
		for _, m := range given.Members {
			e := slices.IndexFunc(described.Engines, func(e nettest.Engine) bool { return e.Index == m.Index })
			if e >= 0 {
				described.Engines[e].Rank, described.Engines[e].Selected = m.Rank, true
				continue
			}
			absent := nettest.Rank{Rank: m.Rank, Host: given.Name, Interface: m.Interface, Faulty: true}
			absent.Untested = "its server does not answer"
			if described.Error == "" {
				absent.Untested = "its server has no plan for it"
			}
			t.record.Absent = append(t.record.Absent, absent)
		}
	}
	for h, rails := range topology.Rails(ports) {
		for p, rail := range rails {
			t.record.Hosts[h].Ports[p].Rail = rail
		}
	}
}
