package agent

import (
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
)

// reach is how an interface leads to the engines. A greater one is surer to be the fabric.
type reach int

const (
	unreached reach = iota
	byDefaultRoute
	byRoute
	inSubnet
)

// reaches judges each of the host's interfaces by its addresses and routes. One that is down is judged too,
// so that a client is told of it, and is not sent by the management network instead.
func reaches(h *provider.Host, engines []netip.Prefix) map[string]reach {
	found := map[string]reach{}
	for _, name := range subnetOwners(h.Interfaces, engines) {
		found[name] = inSubnet
	}
	router := topology.NewRouter(h.Routing)
	if router == nil || len(engines) == 0 {
		return found
	}
	addresses := make([]netip.Addr, len(engines))
	for i, engine := range engines {
		addresses[i] = engine.Addr()
	}
	for _, end := range router.Split(addresses) {
		for _, link := range h.Interfaces {
			found[link.Name] = max(found[link.Name], routeReach(h, router, link, addresses[end-1]))
		}
	}
	return found
}

// subnetOwners lists the interfaces that have an engine in their subnet. Where subnets nest, the narrowest counts.
func subnetOwners(links []host.Interface, engines []netip.Prefix) []string {
	owners := map[netip.Prefix][]string{}
	for _, link := range links {
		for _, a := range link.Routable() {
			owners[a.Prefix.Masked()] = append(owners[a.Prefix.Masked()], link.Name)
		}
	}
	var subnets []netip.Prefix
	for subnet := range owners {
		subnets = append(subnets, subnet)
	}
	slices.SortFunc(subnets, func(a, b netip.Prefix) int { return b.Bits() - a.Bits() })
	var names []string
	for _, engine := range engines {
		if i := slices.IndexFunc(subnets, func(s netip.Prefix) bool { return s.Contains(engine.Addr()) }); i >= 0 {
			names = append(names, owners[subnets[i]]...)
			owners[subnets[i]] = nil // each name once
		}
	}
	return names
}

func routeReach(h *provider.Host, router *topology.Router, link host.Interface, to netip.Addr) reach {
	from := topology.Port{Interface: link.Name, Address: provider.ChooseAddress(link, to.Is6())}
	if !from.Address.IsValid() || from.Address.Addr().Is6() != to.Is6() {
		return unreached
	}
	from.Binding = topology.ToAddress
	if link.Port.Device != "" {
		from.Binding = topology.ToInterface
	}
	switch route := router.Lookup(from, to).Route; {
	case !route.Uses(link.Name):
		return unreached
	case route.Connected: // a narrower subnet of another interface may hold the engine
		return unreached
	case route.To.Bits() == 0 && h.HasDefaultRoute(link):
		return byDefaultRoute
	}
	return byRoute
}
