package check

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// keepInConfig follows a command whose effect a reboot, or taking the link down, would undo.
const keepInConfig = "  # and keep it in the host's network config"

// maxRoutesInFix is how many routes a fix adds one by one. More are joined into one wider route.
const maxRoutesInFix = 8

// routeFix gives the commands that send a port's traffic to its peers by its own interface.
// They never touch a default route, nor the route of another interface's own subnet.
func routeFix(p railPort, detours []detour) string {
	ip := ipCommand(p.Address.Addr())
	gateway := gatewayOn(p)
	var commands, rule []string
	needsGateway := false
	for _, d := range detours {
		if d.Rule.Action == host.RuleReject {
			// The rule may guard other networks too, so it stays, behind an exception for the peers.
			prefixes, _ := destinations(d)
			for _, to := range prefixes {
				commands = append(commands, fmt.Sprintf("%s rule add to %s table main priority %d", ip, to, d.Rule.Priority-1))
			}
			continue
		}
		if d.Route.Connected && !d.Route.To.Overlaps(p.subnet()) {
			return otherInterfaceFix(p, d)
		}
		if d.Route.Connected {
			return sharedSubnetFix(p, d)
		}
		table := cmp.Or(d.Route.Table, host.MainTable)
		prefixes, wide := destinations(d)
		// A wide route may cover other networks too, so only the port's own traffic should take it.
		if wide && p.Binding != topology.Unbound {
			table = ownTable(p.Port, p.report.Ports, p.report.Routing)
			rule = []string{fmt.Sprintf("%s rule add from %s table %d", ip, p.Address.Addr(), table)}
		}
		for _, to := range prefixes {
			command := fmt.Sprintf("%s route replace %s", ip, to)
			onLink := p.subnet().Contains(to.Addr()) && to.Bits() >= p.subnet().Bits()
			if !onLink && gateway.IsValid() {
				command += " via " + gateway.String()
			}
			needsGateway = needsGateway || !onLink && !gateway.IsValid()
			command += " dev " + text.Shell(p.Interface)
			if to == d.Route.To && d.Route.Metric != 0 {
				command += fmt.Sprint(" metric ", d.Route.Metric)
			}
			if table != host.MainTable {
				command += fmt.Sprint(" table ", table)
			}
			commands = append(commands, command)
		}
	}
	comment := keepInConfig
	if needsGateway {
		comment = "  # add `via GATEWAY` if a router lies between; keep it in the host's network config"
	}
	return strings.Join(slices.Concat(slices.Compact(commands), rule), " && ") + comment
}

// destinations are the prefixes of routes that cover the detour's peers and win over its route.
// They are the peers' subnets, or one wide prefix if those are many.
func destinations(d detour) (subnets []netip.Prefix, wide bool) {
	for rest := d.peers; len(rest) > 0 && len(subnets) <= maxRoutesInFix; {
		subnet := rest[0].subnet()
		subnets = append(subnets, subnet)
		inside, _ := slices.BinarySearchFunc(rest, subnet, func(peer railPort, subnet netip.Prefix) int {
			if subnet.Contains(peer.Address.Addr()) {
				return -1
			}
			return 1
		})
		rest = rest[inside:]
	}
	wide = len(subnets) > maxRoutesInFix
	if wide {
		subnets = []netip.Prefix{span(d.peers[0].Address.Addr(), d.peers[len(d.peers)-1].Address.Addr())}
	}
	for i, subnet := range subnets {
		if subnet.Bits() < d.Route.To.Bits() {
			subnets[i] = d.Route.To
		}
	}
	return subnets, wide
}

// span is the smallest prefix that holds both addresses.
func span(first, last netip.Addr) netip.Prefix {
	bits := first.BitLen()
	for bits > 1 && !netip.PrefixFrom(first, bits).Contains(last) {
		bits--
	}
	return netip.PrefixFrom(first, bits).Masked()
}

// gatewayOn finds a router that the host already uses on the port's interface.
func gatewayOn(p railPort) netip.Addr {
	for _, route := range p.report.Routing.Routes {
		for _, hop := range route.Hops {
			if hop.Interface == p.Interface && hop.Gateway.IsValid() && hop.Gateway.Is4() == p.Address.Addr().Is4() {
				return hop.Gateway
			}
		}
	}
	return netip.Addr{}
}

// otherInterfaceFix is for peers that are on another of this host's networks.
// No route helps: one side named the wrong interface.
func otherInterfaceFix(p railPort, d detour) string {
	other := wrongInterface(p, d.Route)
	if p.report.manages(other) {
		return fmt.Sprintf(
			"# those peers' engines are on the management network: set their fabric_iface to their port in %s", p.subnet())
	}
	return fmt.Sprintf("fabric_iface: %s  # in place of %q, unless it is the peers that name the wrong one",
		text.YAML(other), p.Interface)
}

// sharedSubnetFix is for a port that shares its subnet with another interface, whose route must stay.
func sharedSubnetFix(p railPort, d detour) string {
	if p.Binding == topology.Unbound {
		return fmt.Sprintf("# give the fabric a subnet outside %s: this UCX release does not follow rules by source",
			d.Route.To)
	}
	return sourceRoutingFix(p.Port, d.Route.To, p.report.Ports, p.report.Routing)
}

// sourceRoutingFix gives the port a routing table of its own, which leaves all other traffic as it is.
func sourceRoutingFix(p topology.Port, to netip.Prefix, planned []topology.Port, routing *host.Routing) string {
	return fmt.Sprintf("%[1]s route replace %[2]s dev %[3]s table %[4]d && %[1]s rule add from %[5]s table %[4]d",
		ipCommand(p.Address.Addr()), to, text.Shell(p.Interface), ownTable(p, planned, routing), p.Address.Addr()) +
		keepInConfig
}

// ownTable numbers a routing table that no other interface uses.
func ownTable(p topology.Port, planned []topology.Port, routing *host.Routing) int {
	table := 1000 + slices.Index(planned, p)
	taken := func(r host.Route) bool { return r.Table == table && !r.Uses(p.Interface) }
	for routing != nil && slices.ContainsFunc(routing.Routes, taken) {
		table += 1000
	}
	return table
}

func ipCommand(addr netip.Addr) string {
	if addr.Is6() {
		return "ip -6"
	}
	return "ip"
}
