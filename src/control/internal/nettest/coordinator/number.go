package coordinator

import (
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// adoptDownLinks gives an engine to each link that is down, if another host tests more ports in its subnet than its
// own host does. Its own host cannot tell a dead port of the fabric from a spare one.
func adoptDownLinks(hosts []nettest.Host) {
	most := map[netip.Prefix][]nettest.Port{} // those of the host that tests the most in each subnet
	for _, h := range hosts {
		for subnet, ports := range bySubnet(h.Ports) {
			if len(ports) > len(most[subnet]) {
				most[subnet] = ports
			}
		}
	}
	for i := range hosts {
		h := &hosts[i]
		for _, link := range h.DownLinks {
			subnet := link.Address.Masked()
			if peers := most[subnet]; len(peers) > len(bySubnet(h.Ports)[subnet]) {
				link.Provider, link.LinkLayer = peers[0].Provider, peers[0].LinkLayer
				h.Engines = append(h.Engines, nettest.Engine{Index: len(h.Engines), Ports: []int{len(h.Ports)}})
				h.Ports = append(h.Ports, link)
			}
		}
	}
}

func bySubnet(ports []nettest.Port) map[netip.Prefix][]nettest.Port {
	subnets := map[netip.Prefix][]nettest.Port{}
	for _, port := range ports {
		subnet := port.Address.Masked()
		subnets[subnet] = append(subnets[subnet], port)
	}
	return subnets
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
