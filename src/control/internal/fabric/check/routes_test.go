package check

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// routed is a host with a management network, and a tcp port fab0, fab1 and so on for each address.
func routed(name string, addresses ...string) Report {
	r := Report{Hosts: []string{name}, Machine: name, Routing: &host.Routing{
		Rules: []host.Rule{{Priority: 32766, Action: host.RuleLookup, Table: host.MainTable}},
	}}
	r = r.via("0.0.0.0/0", "mgmt", "192.0.2.1").connected("192.0.2.0/24", "mgmt")
	for i, address := range addresses {
		port := topology.Port{
			Interface: fmt.Sprint("fab", i), Address: netip.MustParsePrefix(address), Binding: topology.ToAddress,
		}
		r.Ports = append(r.Ports, port)
		r = r.connected(port.Address.Masked().String(), port.Interface)
	}
	return r
}

func (r Report) with(route host.Route) Report {
	route.Table = host.MainTable
	r.Routing.Routes = append(r.Routing.Routes, route)
	return r
}

func (r Report) connected(to, iface string) Report {
	return r.with(host.Route{To: netip.MustParsePrefix(to), Connected: true, Hops: []host.Hop{{Interface: iface}}})
}

func (r Report) via(to, iface, gateway string) Report {
	hop := host.Hop{Interface: iface, Gateway: netip.MustParseAddr(gateway)}
	return r.with(host.Route{To: netip.MustParsePrefix(to), Hops: []host.Hop{hop}})
}

func (r Report) edit(change func(*Report)) Report {
	change(&r)
	return r
}

func binding(b topology.Binding) func(*Report) {
	return func(r *Report) {
		for i := range r.Ports {
			r.Ports[i].Binding = b
		}
	}
}

func TestRoutesToPeers(t *testing.T) {
	a := func() Report { return routed("a", "10.0.0.1/24", "10.0.1.1/24") }
	b := func() Report { return routed("b", "10.0.0.2/24", "10.0.1.2/24") }
	c := func() Report { return routed("c", "10.0.0.3/24", "10.0.1.3/24") }
	noDefault := func(r *Report) { r.Routing.Routes = r.Routing.Routes[1:] }
	apart := func(change func(*Report)) []Report {
		return []Report{routed("a", "10.1.0.1/24").edit(change), routed("b", "10.2.0.1/24").edit(change)}
	}
	onManagement := func(r *Report) {
		r.Ports[0].Interface, r.Ports[0].Address = "mgmt", netip.MustParsePrefix("192.0.2.3/24")
	}
	railNotReady := func(r *Report) {
		r.Findings.Add(finding.New(finding.Warning, plan.CodeRailNotReady, "a rail is down").WithFix("plug it in"))
	}
	// RDMA passes over the management network's default route, which comes first.
	ownDefault := func(r *Report) {
		binding(topology.ToInterface)(r)
		r.via("0.0.0.0/0", "fab0", r.Ports[0].Address.Addr().Next().String())
	}
	for name, test := range map[string]struct {
		reports []Report
		want    []string
	}{
		"flat rails":               {[]Report{a(), b(), c()}, nil},
		"engines in another order": {[]Report{a(), b(), routed("c", "10.0.1.3/24", "10.0.0.3/24")}, nil},
		"no IP is needed":          {apart(binding(topology.NoRoute)), nil},
		"a capture without routes": {apart(func(r *Report) { r.Routing = nil }), nil},
		"one machine":              {apart(func(r *Report) { r.Machine = "same" }), nil},
		"RoCE with its own router": {apart(ownDefault), nil},
		"only the default route": {apart(func(*Report) {}), []string{
			"error route-outside-fabric a: traffic from fab0 to its peers in 10.2.0.0/24 leaves by mgmt",
			"error route-outside-fabric ip route replace 10.1.0.0/24 dev fab0 ",
		}},
		"no route at all": {apart(noDefault), []string{
			"error route-missing a: fab0 has no route to its peers in 10.2.0.0/24", "error route-missing b: ",
		}},
		"a narrower route by management": {[]Report{a(), b().via("10.0.1.3/32", "mgmt", "192.0.2.1"), c()}, []string{
			"error route-outside-fabric b: traffic from fab1 to its peers in 10.0.1.0/24 leaves by mgmt, " +
				"because it takes the route to 10.0.1.3/32 (fix: ip route replace 10.0.1.3/32 dev fab1 ",
		}},
		"a blackhole": {
			[]Report{a().with(host.Route{To: netip.MustParsePrefix("10.0.0.2/31"), Kind: host.RouteReject}), b()},
			[]string{"error route-missing a: fab0 has no route to its peers in 10.0.0.0/24, because the route to"},
		},
		"one wrong subnet": {[]Report{a(), b(), routed("c", "10.0.0.3/24", "10.0.9.3/24")}, []string{
			"error route-outside-fabric ip address add 10.0.1.3/24 dev fab1 && ip address del 10.0.9.3/24 dev fab1",
		}},
		"a wide netmask": {[]Report{a(), b(), routed("c", "10.0.0.3/24", "10.0.1.3/25")}, []string{
			"warning netmask-differs c: the netmask is /25 on fab1, but /24 on 2 hosts",
		}},
		"a netmask that cuts off peers": {[]Report{a(), b(), routed("c", "10.0.0.203/25", "10.0.1.3/24")}, []string{
			"error route-outside-fabric ip address add 10.0.0.203/24 dev fab0",
		}},
		"an engine on the management network": {
			[]Report{routed("a", "10.0.0.1/24"), routed("b", "10.0.0.2/24"), routed("c", "10.0.0.3/24").edit(onManagement)},
			[]string{"error route-outside-fabric but 2 hosts are in 10.0.0.0/24 (fix: fabric_iface: fab0)"},
		},
		"the same on one of two hosts": {
			[]Report{routed("a", "10.0.0.1/24"), routed("c", "10.0.0.3/24").edit(onManagement)},
			[]string{"error route-outside-fabric # those peers' engines", "error route-outside-fabric fabric_iface: fab0"},
		},
		"a rail that is not ready elsewhere": {
			[]Report{a().via("10.0.0.2/32", "mgmt", "192.0.2.1").edit(railNotReady), b()},
			[]string{"error route-outside-fabric a: ", "warning rail-not-ready a: "},
		},
		"too many routes": {
			[]Report{a(), b().edit(func(r *Report) { r.Routing = &host.Routing{Truncated: true} })},
			[]string{"warning routes-not-judged b: "},
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, Across(test.reports), test.want...) })
	}
}

func TestOneHostSeesADetourWithinItsOwnSubnet(t *testing.T) {
	facts := current(synthetic.New().NIC("fab0", 0, "10.0.0.1/24"))
	facts.Routing = routed("a", "10.0.0.1/24").Routing
	expect(t, report(t, "a", facts, oneEngine("builtin+tcp", "fab0")).Findings)
	facts.Routing = routed("a", "10.0.0.1/24").via("10.0.0.128/25", "mgmt", "192.0.2.1").Routing
	alone := report(t, "a", facts, oneEngine("builtin+tcp", "fab0"))
	expect(t, Across([]Report{alone}), "warning subnet-detour ip route replace 10.0.0.128/25 dev fab0 ")
	expect(t, Across([]Report{alone, routed("b", "10.0.0.200/24")}), "error route-outside-fabric a: ")
}

func TestNoCommandChangesTheManagementInterface(t *testing.T) {
	odd := routed("c", "10.0.0.3/25")
	odd.Routing.Routes[0].Hops[0].Interface = "fab0"
	findings := Across([]Report{routed("a", "10.0.0.1/24"), routed("b", "10.0.0.2/24"), odd})
	expect(t, findings, "warning netmask-differs also carries the default route")
	if !strings.HasPrefix(findings[0].Fix, "#") {
		t.Error(findings[0].Fix)
	}
}

// routedRoCE is a cluster in which each of a host's 8 ports has a subnet and a router of its own.
func routedRoCE(hosts int) []Report {
	var reports []Report
	for n := range hosts {
		address := func(rail, end int) string { return fmt.Sprintf("10.%d.%d.%d", rail, n/128, n%128*2+end) }
		var addresses []string
		for rail := range 8 {
			addresses = append(addresses, address(rail, 0)+"/31")
		}
		r := routed(fmt.Sprintf("n%04d", n), addresses...)
		for rail := range 8 {
			r.via(fmt.Sprintf("10.%d.0.0/16", rail), fmt.Sprint("fab", rail), address(rail, 1))
		}
		reports = append(reports, r)
	}
	return reports
}

func TestOneLostRouteAmongRoutedRails(t *testing.T) {
	reports := routedRoCE(1024)
	expect(t, Across(reports))
	odd := reports[700].Routing
	odd.Routes = odd.Routes[:len(odd.Routes)-1]
	expect(t, Across(reports), "error route-outside-fabric n0700: traffic from fab7")
}

func BenchmarkRoutedRails(b *testing.B) {
	for _, hosts := range []int{400, 4000} {
		b.Run(fmt.Sprint(hosts, " hosts"), func(b *testing.B) {
			reports := routedRoCE(hosts)
			for b.Loop() {
				expect(b, Across(reports))
			}
		})
	}
}

func TestAPeersAddressOnAnUnplannedInterface(t *testing.T) {
	for name, c := range map[string]struct {
		address string
		vrfs    map[string]int
		want    []string
	}{
		"a peer's": {"10.0.0.2/32", nil, []string{"error address-duplicate n0001: eth9 has 10.0.0.2, which is the fabric " +
			"address of n0002, so traffic to that peer never leaves this host (fix: ip address del 10.0.0.2/32 dev eth9 "}},
		"nobody's":       {"10.0.0.9/32", nil, nil},
		"in another VRF": {"10.0.0.2/32", map[string]int{"eth9": 7}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			facts := &host.Facts{Routing: &host.Routing{VRFs: c.vrfs}, Interfaces: []host.Interface{
				{Name: "eth9", Addresses: []host.Address{{Prefix: netip.MustParsePrefix(c.address)}}},
			}}
			odd := routed("n0001", "10.0.0.1/24")
			odd.Unplanned = unplannedAddresses(facts, odd.Ports)
			expect(t, Across([]Report{odd, routed("n0002", "10.0.0.2/24")}), c.want...)
		})
	}
}
