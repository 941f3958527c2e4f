package plan

import (
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// From 1.19 on, UCX asks the routing table which remote RoCE ports a port can reach. Before that it takes all
// for reachable, and so pairs ports of separate planes, which then time out. This variable makes it pair only
// ports of one subnet. That would cut off a routed fabric, so it is set only where nothing is routed.
const localSubnet = "UCX_IB_ROCE_LOCAL_SUBNET"

// railNetwork is what IP says about one RoCE rail.
type railNetwork struct {
	subnets []netip.Prefix
	routed  bool // a route leads beyond those subnets
}

func railNetworks(e *draft) []railNetwork {
	networks := make([]railNetwork, len(e.Fabric.Ports))
	for i, port := range e.Fabric.Ports {
		for _, link := range e.Host.Interfaces {
			if link.Port == port.ID {
				networks[i].add(link, e.Host.Routing, e.Fabric.GID.Addr.Is4())
			}
		}
	}
	return networks
}

// add takes in an interface on the rail, with its addresses and routes of the engine's address family.
func (n *railNetwork) add(link host.Interface, routing *host.Routing, ipv4 bool) {
	for _, address := range link.Routable() {
		if address.Prefix.Addr().Is4() == ipv4 {
			n.subnets = append(n.subnets, address.Prefix.Masked())
		}
	}
	if routing == nil {
		return
	}
	for _, route := range routing.Routes {
		to := route.To.Addr()
		if !route.Uses(link.Name) || to.Is4() != ipv4 || to.IsLinkLocalUnicast() || to.IsMulticast() {
			continue
		}
		holds := func(subnet netip.Prefix) bool { return subnet.Contains(to) && subnet.Bits() <= route.To.Bits() }
		n.routed = n.routed || !slices.ContainsFunc(n.subnets, holds)
	}
}

// mostRailsInOneSubnet is 1 if each rail has a subnet of its own, and 0 if no address is known.
func mostRailsInOneSubnet(networks []railNetwork) int {
	most, rails := 0, map[netip.Prefix]int{}
	for _, n := range networks {
		for _, subnet := range slices.Compact(slices.SortedFunc(slices.Values(n.subnets), netip.Prefix.Compare)) {
			rails[subnet]++
			most = max(most, rails[subnet])
		}
	}
	return most
}

// needsPlanes reports whether the rails lie in several subnets, and UCX is too old to tell which reach each other.
func needsPlanes(e *draft) bool {
	f := e.Fabric
	if !hasRails(e) || !f.RoCE() || f.GID == nil || f.GID.RoCE == 1 || !e.ucxBefore(1, 19) {
		return false
	}
	most := mostRailsInOneSubnet(railNetworks(e))
	return most > 0 && most < len(f.Ports)
}

func routesKnown(e *draft) bool { return e.Host.Routing != nil && !e.Host.Routing.Truncated }

func keepToPlanes(e *draft) (value, reason string) {
	networks := railNetworks(e)
	switch {
	case slices.ContainsFunc(networks, func(n railNetwork) bool { return n.routed }):
		return "", ""
	case routesKnown(e):
		return "y", "no route joins the rails' subnets, and this UCX would pair ports across them"
	case mostRailsInOneSubnet(networks) > 1: // routed RoCE has a subnet for each port
		return "y", "the rails' subnets are separate planes, and this UCX would pair ports across them"
	}
	return "", ""
}

// checkPlanes speaks up where the plan cannot tell separate planes from a routed fabric.
func checkPlanes(e *draft, v Variable) {
	if !needsPlanes(e) || v.Value != "" {
		return
	}
	mayBePlane := func(n railNetwork) bool {
		const pointToPointBits = 2 // a subnet this small holds only the port and its router
		isWide := func(subnet netip.Prefix) bool { return subnet.Addr().BitLen()-subnet.Bits() > pointToPointBits }
		return !n.routed && slices.ContainsFunc(n.subnets, isWide)
	}
	if !slices.ContainsFunc(railNetworks(e), mayBePlane) {
		return
	}
	severity, doubt := finding.Info, "this capture does not show whether the rails' subnets are routed"
	if routesKnown(e) {
		severity, doubt = finding.Warning, "only some of the rails have a route out of their subnet"
	}
	e.findings.Add(finding.New(severity, CodeRailPlanes, "UCX %s pairs RoCE ports of any two subnets, and %s",
		e.Host.Library(provider.UCX).Version, doubt).
		WithFix("install UCX 1.19 or later; or add %s=y to env_vars if the subnets do not reach each other, "+
			"and =n if they do", localSubnet))
}
