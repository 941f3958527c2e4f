package probe

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// maxRoutes keeps a snapshot of a router within the limits of a snapshot.
const maxRoutes = 1 << 15

// vrfRulePriority is where the kernel puts its rule for VRFs.
const vrfRulePriority = 1000

// routes reads the policy rules and every routing table, once for each listing.
func (l *listing) routes() (*host.Routing, error) {
	if l.routing == nil {
		var err error
		if l.routing, err = readRouting(l.links); err != nil {
			return nil, fmt.Errorf("cannot list the routes: %w; a sandbox must allow netlink sockets", err)
		}
	}
	return l.routing, nil
}

func readRouting(links []netlink.Link) (*host.Routing, error) {
	names := make(map[int]string, len(links))
	for _, link := range links {
		names[link.Attrs().Index] = text.Valid(link.Attrs().Name)
	}
	routing := &host.Routing{VRFs: vrfTables(links)}
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		rules, err := readRules(family)
		if err != nil {
			return nil, err
		}
		routing.Rules = append(routing.Rules, rules...)
	}
	var err error
	if routing.Routes, err = dump(func() ([]host.Route, error) { return readRoutes(names) }); err != nil {
		return nil, err
	}
	if len(routing.Routes) > maxRoutes {
		return &host.Routing{Truncated: true}, nil
	}
	return routing, nil
}

func vrfTables(links []netlink.Link) map[string]int {
	byMaster := map[int]int{}
	for _, link := range links {
		if vrf, ok := link.(*netlink.Vrf); ok {
			byMaster[vrf.Index] = int(vrf.Table)
		}
	}
	if len(byMaster) == 0 {
		return nil
	}
	tables := map[string]int{}
	for _, link := range links {
		if table, ok := byMaster[link.Attrs().MasterIndex]; ok {
			tables[text.Valid(link.Attrs().Name)] = table
		}
	}
	return tables
}

func readRules(family int) ([]host.Rule, error) {
	listed, err := dump(func() ([]netlink.Rule, error) { return netlink.RuleList(family) })
	if errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) || err == nil && len(listed) == 0 {
		// A kernel without policy routing has only the main table.
		return []host.Rule{{IPv6: family == netlink.FAMILY_V6, Action: host.RuleLookup, Table: host.MainTable}}, nil
	}
	var rules []host.Rule
	for _, r := range listed {
		if r.Family == family && r.Table != unix.RT_TABLE_LOCAL {
			rules = append(rules, convertRule(r))
		}
	}
	return rules, err
}

func convertRule(r netlink.Rule) host.Rule {
	rule := host.Rule{
		Priority: r.Priority, IPv6: r.Family == netlink.FAMILY_V6, From: prefixOf(r.Src), To: prefixOf(r.Dst),
		Interface: text.Valid(r.OifName), Not: r.Invert, Table: r.Table, MinBits: r.SuppressPrefixlen + 1,
	}
	uid := uint32(unix.Geteuid())
	otherUser := r.UIDRange != nil && (uid < r.UIDRange.Start || uid > r.UIDRange.End)
	forwarded := r.IifName != "" && r.IifName != "lo" // a host's own packets count as coming from lo
	rule.TCP = r.IPProto == unix.IPPROTO_TCP
	otherProtocol := r.IPProto != 0 && !rule.TCP
	someTraffic := r.Mark != 0 || r.Tos != 0 || r.TunID != 0 || otherProtocol || r.Dport != nil || r.Sport != nil
	rule.Foreign = otherUser || forwarded || someTraffic
	// The library does not report a rule's action, but its other fields tell.
	switch {
	case r.Table != 0:
		rule.Action = host.RuleLookup
	case r.Goto >= 0:
		rule.Action, rule.Target = host.RuleGoto, r.Goto
	case r.Priority == vrfRulePriority && r.Src == nil && r.Dst == nil:
		rule.Action = host.RuleVRF
	default:
		rule.Action = host.RuleReject
	}
	return rule
}

// readRoutes stops at the first route past maxRoutes.
func readRoutes(names map[int]string) ([]host.Route, error) {
	var routes []host.Route
	everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	collect := func(r netlink.Route) bool {
		if route, ok := convertRoute(r, names); ok {
			routes = append(routes, route)
		}
		return len(routes) <= maxRoutes
	}
	err := netlink.RouteListFilteredIter(netlink.FAMILY_ALL, everyTable, netlink.RT_FILTER_TABLE, collect)
	return routes, err
}

// convertRoute reports false for a route that no packet to a peer can take.
func convertRoute(r netlink.Route, names map[int]string) (host.Route, bool) {
	route := host.Route{Table: r.Table, To: prefixOf(r.Dst), Metric: r.Priority}
	route.Connected = r.Protocol == unix.RTPROT_KERNEL
	isIP := r.Family == netlink.FAMILY_V4 || r.Family == netlink.FAMILY_V6
	if !isIP || r.Table == unix.RT_TABLE_LOCAL || r.Tos != 0 || !host.Routable(route.To.Addr()) {
		return route, false
	}
	switch r.Type {
	case unix.RTN_UNICAST:
	case unix.RTN_BLACKHOLE, unix.RTN_UNREACHABLE, unix.RTN_PROHIBIT:
		route.Kind = host.RouteReject
		return route, true
	case unix.RTN_THROW:
		route.Kind = host.RouteThrow
		return route, true
	default:
		return route, false
	}
	hops := r.MultiPath
	if len(hops) == 0 {
		hops = []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Flags: r.Flags}}
	}
	for _, hop := range hops {
		if hop.Flags&unix.RTNH_F_DEAD == 0 {
			gateway, _ := netip.AddrFromSlice(hop.Gw)
			route.Hops = append(route.Hops, host.Hop{Interface: names[hop.LinkIndex], Gateway: gateway.Unmap()})
		}
	}
	return route, len(route.Hops) > 0
}

// prefixOf gives the zero Prefix for nil.
func prefixOf(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(n.IP)
	bits, size := n.Mask.Size()
	if size == 32 {
		addr = addr.Unmap()
	}
	return netip.PrefixFrom(addr, bits)
}
