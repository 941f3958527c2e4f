package check

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// What can be wrong with a host's way to its peers.
const (
	CodeRouteOutside   finding.Code = "route-outside-fabric"
	CodeRouteMissing   finding.Code = "route-missing"
	CodeRoutesUnjudged finding.Code = "routes-not-judged"
)

// railPort is a planned port with an address, and the report that it is from.
type railPort struct {
	topology.Port
	report *Report
}

func (p railPort) subnet() netip.Prefix { return p.Address.Masked() }

// sameMachine reports ports whose traffic to each other never reaches a wire.
func (p railPort) sameMachine(other railPort) bool {
	return p.report == other.report || p.report.Machine != "" && p.report.Machine == other.report.Machine
}

// rail is the ports of all hosts that are meant to reach each other, in the order of their addresses.
type rail struct {
	ports     []railPort
	addresses []netip.Addr
}

// routedRails gathers the ports whose traffic takes IP routes.
func routedRails(reports []Report) []rail {
	hostsIn := map[netip.Prefix]int{}
	for _, r := range reports {
		for _, port := range r.Ports {
			hostsIn[port.Address.Masked()]++
		}
	}
	hosts := make([][]topology.Port, len(reports))
	for i, r := range reports {
		for n, port := range r.Ports {
			// With a port missing, order no longer tells the rails. Only a shared subnet does, and the first engine's place.
			placed := hostsIn[port.Address.Masked()] > 1 || n == 0 && r.Findings.Err() == nil
			if placed || !lacksAPort(r.Findings) {
				hosts[i] = append(hosts[i], port)
			}
		}
	}
	var rails []rail
	for h, numbers := range topology.Rails(hosts) {
		for i, n := range numbers {
			port := hosts[h][i]
			if port.Binding == topology.NoRoute || !port.Address.IsValid() {
				continue
			}
			for len(rails) <= n {
				rails = append(rails, rail{})
			}
			rails[n].ports = append(rails[n].ports, railPort{port, &reports[h]})
		}
	}
	for i := range rails {
		r := &rails[i]
		slices.SortStableFunc(r.ports, func(a, b railPort) int { return a.Address.Addr().Compare(b.Address.Addr()) })
		for _, p := range r.ports {
			r.addresses = append(r.addresses, p.Address.Addr())
		}
	}
	return rails
}

// checkRoutes judges each port's address, and its route to the peers on its rail.
func checkRoutes(reports []Report, add func(finding.Finding, []string)) {
	routers := make(map[*Report]*topology.Router, len(reports))
	for i := range reports {
		r := &reports[i]
		routers[r] = topology.NewRouter(r.Routing)
		if r.Routing != nil && r.Routing.Truncated && len(reports) > 1 {
			add(finding.New(finding.Warning, CodeRoutesUnjudged, "the host has too many routes to judge those to its peers").
				WithFix("dmg network test  # it sees which interface the traffic takes"), r.Hosts)
		}
	}
	for _, r := range routedRails(reports) {
		subnets := newSubnetCensus(r)
		// A wrong address breaks every peer's route to it as well, but only that address needs to change.
		var judged rail
		for _, p := range r.ports {
			detours := r.detours(p, routers[p.report], 1)
			if f, wrong := subnets.judgeAddress(p, detours); wrong {
				add(f, p.report.Hosts)
				continue
			}
			judged.ports, judged.addresses = append(judged.ports, p), append(judged.addresses, p.Address.Addr())
		}
		for _, p := range judged.ports {
			if detours := judged.detours(p, routers[p.report], maxDetours); detours != nil {
				add(describeDetour(p, detours[0]).WithFix("%s", routeFix(p, detours)), p.report.Hosts)
			}
		}
	}
}

// detour is some peers that a port's packets do not reach by its own interface, and the way that they take instead.
type detour struct {
	topology.Path
	peers []railPort // in the order of their addresses, and never empty
}

// maxDetours bounds the length of a fix.
const maxDetours = 64

// detours finds up to limit faults in the port's routes. It finds none if router is nil.
func (r rail) detours(p railPort, router *topology.Router, limit int) []detour {
	if router == nil {
		return nil
	}
	notAPeer := func(other railPort) bool {
		// Equal addresses and different families have findings of their own.
		own, theirs := p.Address.Addr(), other.Address.Addr()
		return p.sameMachine(other) || own == theirs || own.Is4() != theirs.Is4()
	}
	var found []detour
	start := 0
	for _, end := range router.Split(r.addresses) {
		peers := r.ports[start:end]
		start = end
		for len(peers) > 0 && notAPeer(peers[0]) {
			peers = peers[1:]
		}
		if len(peers) == 0 || len(found) == limit {
			continue
		}
		path := router.Lookup(p.Port, peers[0].Address.Addr())
		if wrongInterface(p, path.Route) != "" || len(path.Route.Hops) == 0 {
			if !p.sharesSubnetWithPlanned(path.Route) {
				found = append(found, detour{path, peers})
			}
		}
	}
	return found
}

// wrongInterface names an interface other than the port's that the route uses, if there is one.
func wrongInterface(p railPort, route host.Route) string {
	for _, hop := range route.Hops {
		if hop.Interface != p.Interface {
			return hop.Interface
		}
	}
	return ""
}

// sharesSubnetWithPlanned reports that the route is another planned port's route to their common subnet.
// The host's own check finds that, as subnet-route.
func (p railPort) sharesSubnetWithPlanned(route host.Route) bool {
	return route.Connected && route.To == p.subnet() &&
		slices.ContainsFunc(p.report.Ports, func(other topology.Port) bool { return route.Uses(other.Interface) })
}

func routeName(route host.Route) string {
	name := "the route to " + route.To.String()
	if route.To.Bits() == 0 {
		name = "the default route"
	}
	if route.Table != host.MainTable {
		name += fmt.Sprint(" in table ", route.Table)
	}
	return name
}

func describeDetour(p railPort, d detour) finding.Finding {
	peers := fmt.Sprintf("its peers in %s", d.peers[0].subnet())
	if by := wrongInterface(p, d.Route); by != "" {
		return finding.New(finding.Error, CodeRouteOutside,
			"traffic from %s to %s leaves by %s, because it takes %s", p.Interface, peers, by, routeName(d.Route))
	}
	f := finding.New(finding.Error, CodeRouteMissing, "%s has no route to %s", p.Interface, peers)
	switch {
	case d.Rule.Action == host.RuleReject:
		f.Message += fmt.Sprintf(", because policy rule %d refuses them", d.Rule.Priority)
	case d.Route.Kind == host.RouteReject:
		f.Message += fmt.Sprintf(", because the route to %s refuses them", d.Route.To)
	}
	return f
}
