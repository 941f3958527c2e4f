package check

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// subnetRules are about a host with several interfaces on the fabric. By default
// Linux answers ARP for all of them on any, and sends by the first whose route fits.
var subnetRules = []rule{subnetSysctl, subnetRoute, subnetDetour, subnetShared}

// What can be wrong on such a host.
const (
	codeSubnetSysctl finding.Code = "subnet-sysctl"
	codeSubnetRoute  finding.Code = "subnet-route"
	codeSubnetDetour finding.Code = "subnet-detour"
	codeSubnetShared finding.Code = "subnet-shared"
)

// port is the engine's own.
func (s subject) port() topology.Port {
	return s.ports[slices.IndexFunc(s.ports, func(p topology.Port) bool { return p.Interface == s.Fabric.Link.Name })]
}

// onSubnet lists the interfaces that are up on the engine's subnet, its own among them.
func (s subject) onSubnet() []string {
	var names []string
	subnet := s.Fabric.Address.Masked()
	inSubnet := func(a host.Address) bool { return a.Prefix.Bits() == subnet.Bits() && subnet.Contains(a.Prefix.Addr()) }
	for _, link := range s.Host.Interfaces {
		if slices.ContainsFunc(link.Addresses, inSubnet) && link.State != host.LinkDown {
			names = append(names, link.Name)
		}
	}
	return names
}

// ipv4Interfaces lists the interfaces with an IPv4 address that engines name, or use as rails whose traffic is routed.
func (s subject) ipv4Interfaces() []string {
	var names []string
	management := s.Host.Routing.DefaultInterfaces()
	for _, port := range s.ports {
		named := slices.ContainsFunc(s.all, func(e plan.Engine) bool { return e.Fabric.Link.Name == port.Interface })
		// A rail on the management network has a finding of its own, whose fix takes it out.
		routedRail := port.Binding != topology.NoRoute && !slices.Contains(management, port.Interface)
		if addr := port.Address.Addr(); addr.Is4() && !addr.IsLoopback() && (named || routedRail) {
			names = append(names, port.Interface)
		}
	}
	return distinct(names)
}

// sysctl is what the kernel acts on: for these settings, the larger of the interface's value and "all".
// It is -1 if that is unknown.
func (s subject) sysctl(iface, name string) int64 {
	all, knownAll := s.Host.Tuning.Sysctl[host.IPv4Sysctl("all", name)]
	own, knownOwn := s.Host.Tuning.Sysctl[host.IPv4Sysctl(iface, name)]
	if !knownAll || !knownOwn {
		return -1
	}
	return max(all, own)
}

// subnetSysctl asks for the settings that DAOS requires of a host whose engines use several interfaces,
// or share a subnet with another interface. It sets each interface alone, since "all" would reach management too.
func subnetSysctl(s subject) finding.List {
	if !s.Fabric.Address.Addr().Is4() {
		return nil
	}
	planned, neighbours := s.ipv4Interfaces(), s.onSubnet()
	judged, situation := distinct(slices.Concat(planned, neighbours)), "carry fabric traffic"
	if len(judged) < 2 {
		return nil
	}
	// 2 also demands that the asker is in the interface's subnet, which an engine on another subnet is not.
	arpIgnore := 1
	if len(judged) == len(neighbours) {
		arpIgnore, situation = 2, "are on one subnet"
	}
	var faults, settings, management []string
	defaultRoute := s.Host.Routing.DefaultInterfaces()
	add := func(iface, name string, value int, fault string) {
		faults = append(faults, fault)
		// With slashes, a dot in the interface's name stays a dot.
		setting := text.Shell(fmt.Sprintf("%s=%d", host.IPv4Sysctl(iface, name), value))
		if slices.Contains(defaultRoute, iface) {
			management = append(management, fmt.Sprintf("%s=%d on %q", name, value, iface))
		} else {
			settings = append(settings, setting)
		}
	}
	for _, iface := range judged {
		if s.sysctl(iface, "arp_ignore") == 0 {
			add(iface, "arp_ignore", arpIgnore, "arp_ignore is 0, so one answers ARP for another")
		}
		if !slices.Contains(planned, iface) {
			continue
		}
		if s.sysctl(iface, "accept_local") == 0 {
			add(iface, "accept_local", 1, "accept_local is 0, so they drop each other's packets")
		}
		if s.sysctl(iface, "rp_filter") == 1 {
			add(iface, "rp_filter", 2, "rp_filter is 1, so one drops the packets whose answer would leave by another")
		}
	}
	if faults == nil {
		return nil
	}
	fix := "sysctl -w " + strings.Join(settings, " ") + keepSysctl
	if settings == nil {
		fix = "# this is left to you"
	}
	if management != nil {
		fix += "; the default route's interface needs " + strings.Join(management, " and ")
	}
	return finding.List{finding.New(finding.Warning, codeSubnetSysctl,
		"%s %s, but %s", list(judged), situation, strings.Join(distinct(faults), "; ")).WithFix("%s", fix)}
}

// subnetRoute spares InfiniBand, whose RDMA traffic takes no IP route.
func subnetRoute(s subject) finding.List {
	f := s.Fabric
	by := s.Host.Tuning.Egress[f.Address.Addr()]
	onInfiniBand := f.Component == provider.IB && f.LinkLayer() != host.Ethernet
	if by == "" || by == f.Link.Name || onInfiniBand || !slices.Contains(s.onSubnet(), by) {
		return nil
	}
	message := fmt.Sprintf("what %s sends leaves by %s, whose route to their common subnet wins", f.Link.Name, by)
	if f.Component == provider.IB {
		message = fmt.Sprintf("IP traffic from %s leaves by %s, whose route to their common subnet wins; "+
			"RoCE may not follow that route, but timeouts have been reported on such hosts", f.Link.Name, by)
	}
	return finding.List{finding.New(finding.Warning, codeSubnetRoute, "%s", message).
		WithFix("%s", sourceRoutingFix(s.port(), f.Address.Masked(), s.ports, s.Host.Routing))}
}

// subnetDetour finds a route or a rule that sends part of the engine's own subnet by another interface.
// One host cannot tell whether a peer is there, so this only warns.
func subnetDetour(s subject) finding.List {
	own := railPort{s.port(), &Report{Ports: s.ports, Routing: s.Host.Routing}}
	if s.router == nil || own.Binding == topology.NoRoute || !own.Address.IsValid() {
		return nil
	}
	subnet := own.subnet()
	parts := []netip.Prefix{subnet}
	for _, route := range s.Host.Routing.Routes {
		if subnet.Contains(route.To.Addr()) {
			parts = append(parts, route.To)
		}
	}
	for _, policy := range s.Host.Routing.Rules {
		parts = append(parts, policy.To)
	}
	for _, part := range parts {
		addr := part.Addr()
		if !subnet.Contains(addr) || part.IsSingleIP() && addr == own.Address.Addr() {
			continue
		}
		path := s.router.Lookup(own.Port, addr)
		if by := wrongInterface(own, path.Route); by != "" && !path.Route.Connected {
			peer := railPort{Port: topology.Port{Address: netip.PrefixFrom(addr, own.Address.Bits())}}
			return finding.List{finding.New(finding.Warning, codeSubnetDetour,
				"traffic from %s to its own subnet leaves by %s, because it takes %s", own.Interface, by, routeName(path.Route)).
				WithFix("%s", routeFix(own, []detour{{path, []railPort{peer}}}))}
		}
	}
	return nil
}

// subnetShared finds a layout that UCX's tcp cannot use, whatever the rules by source say. Before 1.18 it does not bind
// its sockets, so one interface carries all the traffic. Later releases take the other's peers for unreachable.
func subnetShared(s subject) finding.List {
	f := s.Fabric
	if f.Provider.Library() != provider.UCX || f.Component != provider.TCP || f.LinkLayer() == host.Loopback {
		return nil
	}
	neighbours := s.onSubnet()
	planned := slices.DeleteFunc(slices.Clone(neighbours), func(name string) bool {
		return !slices.ContainsFunc(s.all, func(e plan.Engine) bool { return e.Fabric.Link.Name == name })
	})
	if len(planned) > 1 || len(neighbours) > 1 && s.losesSubnetRoute() {
		return finding.List{finding.New(finding.Error, codeSubnetShared,
			"%s are on one subnet, and UCX's tcp transport cannot keep each engine to its own", list(neighbours)).
			WithFix("provider: ofi+tcp;ofi_rxm  # or give each interface its own subnet")}
	}
	return nil
}

// losesSubnetRoute reports that the main table sends the subnet's traffic by another interface than the engine's.
func (s subject) losesSubnetRoute() bool {
	if s.router == nil {
		return false
	}
	route := s.router.Lookup(topology.Port{Binding: topology.Unbound}, s.Fabric.Address.Masked().Addr()).Route
	return route.Connected && !route.Uses(s.Fabric.Link.Name)
}

func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// list names a few, and counts the rest.
func list(names []string) string {
	if len(names) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:4], ", "), len(names)-4)
	}
	return strings.Join(names, ", ")
}
