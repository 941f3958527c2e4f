package topology

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// Router looks up routes as the kernel would, in a host's captured rules and tables.
type Router struct {
	routing *host.Routing
	routes  map[routeKey][]host.Route // the lowest metric first
	lengths []int                     // of the routes' prefixes, the longest first
}

type routeKey struct {
	table int
	to    netip.Prefix
}

// NewRouter indexes the tables. It returns nil if they are unknown.
func NewRouter(routing *host.Routing) *Router {
	if routing == nil || routing.Truncated {
		return nil
	}
	r := &Router{routing: routing, routes: make(map[routeKey][]host.Route, len(routing.Routes))}
	for _, route := range routing.Routes {
		key := routeKey{route.Table, route.To.Masked()}
		r.routes[key] = append(r.routes[key], route)
		if route.To.IsValid() && !slices.Contains(r.lengths, route.To.Bits()) {
			r.lengths = append(r.lengths, route.To.Bits())
		}
	}
	for _, routes := range r.routes {
		slices.SortStableFunc(routes, func(a, b host.Route) int { return cmp.Compare(a.Metric, b.Metric) })
	}
	slices.SortFunc(r.lengths, func(a, b int) int { return b - a })
	return r
}

// Path is the outcome of a lookup.
type Path struct {
	Route host.Route // without hops if the packet is dropped, and the zero value if no route matched
	Rule  host.Rule  // that ended the lookup, or the zero value if none did
}

// Lookup finds the way that a packet from the port takes to an address.
// For RDMA it is the way by the port's own interface, if there is one.
func (r *Router) Lookup(from Port, to netip.Addr) Path {
	// The kernel resolves the address of an RDMA peer without naming a protocol.
	packet := flow{to: to, tcp: from.Binding != ToInterface}
	if from.Binding != Unbound {
		packet.from = from.Address.Addr()
	}
	if from.Binding == ToInterface {
		bound := packet
		bound.iface = from.Interface
		if path := r.lookup(bound); len(path.Route.Hops) > 0 {
			return path
		}
	}
	return r.lookup(packet)
}

// flow is what rules and routes see of a packet. Its source and its interface may be left out.
type flow struct {
	from, to netip.Addr
	iface    string
	tcp      bool
}

// lookup tries the rules in turn.
func (r *Router) lookup(packet flow) Path {
	resumeAt := 0
	for _, rule := range r.routing.Rules {
		if rule.IPv6 != packet.to.Is6() || rule.Priority < resumeAt || !matches(rule, packet) {
			continue
		}
		table := rule.Table
		switch rule.Action {
		case host.RuleReject:
			return Path{Rule: rule}
		case host.RuleGoto:
			resumeAt = rule.Target
			continue
		case host.RuleVRF:
			table = r.routing.VRFs[packet.iface]
		}
		route, found := r.longestMatch(table, packet.iface, packet.to)
		suppressed := route.Kind == host.RouteUnicast && route.To.Bits() < rule.MinBits
		if found && route.Kind != host.RouteThrow && !suppressed {
			return Path{route, rule}
		}
	}
	return Path{}
}

func matches(rule host.Rule, packet flow) bool {
	covers := func(p netip.Prefix, addr netip.Addr) bool { return p.Bits() <= 0 || p.Contains(addr) }
	matched := !rule.Foreign && covers(rule.From, packet.from) && covers(rule.To, packet.to) &&
		(rule.Interface == "" || rule.Interface == packet.iface) && (!rule.TCP || packet.tcp)
	return matched != rule.Not
}

func (r *Router) longestMatch(table int, iface string, to netip.Addr) (host.Route, bool) {
	for _, bits := range r.lengths {
		prefix, err := to.Prefix(bits)
		if err != nil { // an IPv6 length for an IPv4 address
			continue
		}
		for _, route := range r.routes[routeKey{table, prefix}] {
			if iface == "" || route.Kind != host.RouteUnicast {
				return route, true
			}
			if i := slices.IndexFunc(route.Hops, func(h host.Hop) bool { return h.Interface == iface }); i >= 0 {
				route.Hops = route.Hops[i : i+1]
				return route, true
			}
		}
	}
	return host.Route{}, false
}

// Split cuts sorted addresses into runs that every rule and route treats alike, so that one lookup serves each run.
// That keeps the cost for a host independent of the number of its peers. It returns the index at which each run ends.
func (r *Router) Split(sorted []netip.Addr) []int {
	ends := []int{len(sorted)}
	cut := func(p netip.Prefix) {
		first, _ := slices.BinarySearchFunc(sorted, p.Masked().Addr(), netip.Addr.Compare)
		inside, _ := slices.BinarySearchFunc(sorted[first:], p, func(addr netip.Addr, p netip.Prefix) int {
			if p.Contains(addr) {
				return -1
			}
			return 1
		})
		ends = append(ends, first, first+inside)
	}
	cut(netip.PrefixFrom(netip.IPv4Unspecified(), 0)) // each family has its own rules
	for _, rule := range r.routing.Rules {
		cut(rule.To)
	}
	for _, route := range r.routing.Routes {
		cut(route.To)
	}
	slices.Sort(ends)
	return slices.Compact(ends)[1:] // without the 0
}
