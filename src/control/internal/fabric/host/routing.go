package host

import (
	"net/netip"
	"slices"
)

// MainTable is the routing table that `ip route` shows.
const MainTable = 254

// Routing is the kernel's policy rules and routing tables, without the table of the host's own addresses.
type Routing struct {
	Rules  []Rule  `json:"rules,omitempty"` // in the order in which the kernel tries them
	Routes []Route `json:"routes,omitempty"`
	// VRFs has the table of each interface that is a member of a VRF.
	VRFs map[string]int `json:"vrfs,omitempty"`
	// Truncated is set if the host has more routes than Routes may hold. Such tables cannot be judged.
	Truncated bool `json:"truncated,omitempty"`
}

// RuleAction is what a policy rule does with a packet that it matches.
type RuleAction string

// The actions of a policy rule.
const (
	RuleLookup RuleAction = "lookup" // in Table
	RuleGoto   RuleAction = "goto"   // to the rule whose priority is Target
	RuleVRF    RuleAction = "vrf"    // look in the table of the socket's VRF
	RuleReject RuleAction = "reject"
)

// Rule is a line of `ip rule`. A prefix that is left out matches every address.
type Rule struct {
	Priority  int          `json:"priority"`
	IPv6      bool         `json:"ipv6,omitempty"`
	From      netip.Prefix `json:"from,omitzero"`
	To        netip.Prefix `json:"to,omitzero"`
	Interface string       `json:"oif,omitempty"` // matches only sockets that are bound to it
	// Foreign is set if the rule also asks for something that engines' packets lack, such as a firewall mark.
	Foreign bool       `json:"foreign,omitempty"`
	TCP     bool       `json:"tcp,omitempty"` // matches only TCP
	Not     bool       `json:"not,omitempty"`
	Action  RuleAction `json:"action"`
	Table   int        `json:"table,omitempty"`
	Target  int        `json:"target,omitempty"`
	// MinBits makes the rule pass over a route with a shorter prefix. It is suppress_prefixlength plus one.
	MinBits int `json:"min_bits,omitempty"`
}

// RouteKind says whether a route carries packets.
type RouteKind string

// The kinds of route.
const (
	RouteUnicast RouteKind = ""
	RouteReject  RouteKind = "reject" // blackhole, unreachable or prohibit
	RouteThrow   RouteKind = "throw"  // go on with the next rule
)

// Route is a line of `ip route`.
type Route struct {
	Table  int          `json:"table"`
	To     netip.Prefix `json:"to"`
	Metric int          `json:"metric,omitempty"`
	Kind   RouteKind    `json:"kind,omitempty"`
	// Connected is set for the route that the kernel makes for the subnet of an address.
	Connected bool  `json:"connected,omitempty"`
	Hops      []Hop `json:"hops,omitempty"` // several for a multipath route
}

// Hop is where a route sends a packet. It has no gateway if the destination is on the link.
type Hop struct {
	Interface string     `json:"interface"`
	Gateway   netip.Addr `json:"gateway,omitzero"`
}

// Uses reports whether the route sends any packets by the interface.
func (r Route) Uses(iface string) bool {
	return slices.ContainsFunc(r.Hops, func(h Hop) bool { return h.Interface == iface })
}

// DefaultInterfaces lists the interfaces of the best IPv4 default route or, without one, of the best IPv6 one.
// They are taken for the management network. It lists none if r is nil, which stands for unknown.
func (r *Routing) DefaultInterfaces() []string {
	if r == nil {
		return nil
	}
	for _, all := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		var best *Route
		for i, route := range r.Routes {
			isDefault := route.Table == MainTable && route.To == netip.PrefixFrom(all, 0) && len(route.Hops) > 0
			if isDefault && (best == nil || route.Metric < best.Metric) {
				best = &r.Routes[i]
			}
		}
		if best != nil {
			var names []string
			for _, hop := range best.Hops {
				names = append(names, hop.Interface)
			}
			return names
		}
	}
	return nil
}
