package check

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// What can be wrong with the hosts' addresses.
const (
	codeNetmask   finding.Code = "netmask-differs"
	CodeDuplicate finding.Code = "address-duplicate"
)

// subnetCensus counts the ports of one rail by their subnet.
type subnetCensus struct {
	ports   map[netip.Prefix]int
	lengths []int // of the netmasks
	taken   map[netip.Addr]bool
	common  netip.Prefix // the subnet of most ports, if more than half share one
}

func newSubnetCensus(r rail) *subnetCensus {
	c := &subnetCensus{ports: map[netip.Prefix]int{}, taken: map[netip.Addr]bool{}}
	for _, p := range r.ports {
		c.ports[p.subnet()]++
		c.taken[p.Address.Addr()] = true
		if c.ports[p.subnet()] > len(r.ports)/2 {
			c.common = p.subnet()
		}
		if !slices.Contains(c.lengths, p.Address.Bits()) {
			c.lengths = append(c.lengths, p.Address.Bits())
		}
	}
	return c
}

// judgeAddress finds a netmask or a subnet that the port's peers do not have. The port's detours tell whether it
// matters.
func (c *subnetCensus) judgeAddress(p railPort, detours []detour) (finding.Finding, bool) {
	if usual := c.usualNetmask(p); usual != p.subnet() {
		f := finding.New(finding.Warning, codeNetmask, "the netmask is /%d", p.Address.Bits())
		if detours != nil {
			f = describeDetour(p, detours[0])
			f.Message += fmt.Sprintf(". The netmask is /%d", p.Address.Bits())
		}
		f.Message += fmt.Sprintf(" on %s, but /%d on %s", p.Interface, usual.Bits(), text.Count(c.ports[usual], "host"))
		return f.WithFix("%s", addressFix(p, netip.PrefixFrom(p.Address.Addr(), usual.Bits()))), true
	}
	alone := c.ports[p.subnet()] == 1 && c.ports[c.common] > 1 && c.common.Addr().Is4() == p.Address.Addr().Is4()
	if detours == nil || !alone {
		return finding.Finding{}, false
	}
	f := describeDetour(p, detours[0])
	f.Message += fmt.Sprintf(". It is in %s, but %s are in %s",
		p.subnet(), text.Count(c.ports[c.common], "host"), c.common)
	if detours[0].Route.Connected && detours[0].Route.To.Overlaps(c.common) {
		return f.WithFix("fabric_iface: %s", text.YAML(wrongInterface(p, detours[0].Route))), true
	}
	if gatewayOn(p).IsValid() { // a port with a router of its own may be meant to have its own subnet
		return finding.Finding{}, false
	}
	free := c.reserve(p.Address.Addr())
	return f.WithFix("%s", addressFix(p, netip.PrefixFrom(free, c.common.Bits()))), free.IsValid()
}

// usualNetmask gives the subnet that most ports would take the port's address to be in. A tie goes to the wider one.
func (c *subnetCensus) usualNetmask(p railPort) netip.Prefix {
	usual := p.subnet()
	for _, bits := range c.lengths {
		other := netip.PrefixFrom(p.Address.Addr(), bits).Masked()
		if n := c.ports[other]; n > c.ports[usual] || n == c.ports[usual] && bits < usual.Bits() {
			usual = other
		}
	}
	return usual
}

// reserve picks an address of the common subnet that no checked host has, with the same ending as own if it can.
func (c *subnetCensus) reserve(own netip.Addr) netip.Addr {
	bytes, network := own.AsSlice(), c.common.Addr().AsSlice()
	for i := range bytes {
		hostBits := byte(0xff) >> min(max(c.common.Bits()-8*i, 0), 8)
		bytes[i] = network[i] | bytes[i]&hostBits
	}
	addr, _ := netip.AddrFromSlice(bytes)
	for ; c.common.Contains(addr.Next()); addr = addr.Next() {
		if !c.taken[addr] && addr != c.common.Addr() {
			c.taken[addr] = true
			return addr
		}
	}
	return netip.Addr{}
}

func addressFix(p railPort, address netip.Prefix) string {
	if p.report.manages(p.Interface) {
		return managementFix(p.Interface, "give it the address "+address.String())
	}
	add := fmt.Sprintf("ip address add %s dev %s", address, text.Shell(p.Interface))
	del := fmt.Sprintf("ip address del %s dev %s", p.Address, text.Shell(p.Interface))
	// An interface loses its IPv4 routes with its last address. IPv6 keeps them, and takes no address twice.
	fix := add + " && " + del
	if address.Addr().Is6() {
		fix = del + " && " + add
	}
	if address.Addr() != p.Address.Addr() {
		return fix + "  # if no other host has that address; keep it in the network config, and restart the engines"
	}
	return fix + keepInConfig
}

// manages reports whether the interface carries the host's default route.
func (r *Report) manages(iface string) bool {
	return slices.Contains(r.Routing.DefaultInterfaces(), iface)
}

// managementFix is advice in place of a command, which could cut off the admin who pasted it.
func managementFix(iface, change string) string {
	return fmt.Sprintf("# %q also carries the default route, so use the host's console or its network config: %s", iface,
		change)
}

// findDuplicates finds addresses that more than one machine has.
func findDuplicates(reports []Report, add func(finding.Finding, []string)) {
	holders := map[netip.Addr][]railPort{}
	for i := range reports {
		for _, port := range reports[i].Ports {
			if addr := port.Address.Addr(); addr.IsValid() {
				holders[addr] = append(holders[addr], railPort{port, &reports[i]})
			}
		}
	}
	for i := range reports {
		r := &reports[i]
		for _, own := range r.Unplanned {
			peers := holders[own.Address.Addr()]
			if peers != nil && !slices.ContainsFunc(peers, railPort{own, r}.sameMachine) {
				add(describeShadow(railPort{own, r}, peers[0]), r.Hosts)
			}
		}
	}
	maps.DeleteFunc(holders, func(_ netip.Addr, ports []railPort) bool {
		return !slices.ContainsFunc(ports, func(p railPort) bool { return p.report.Machine != ports[0].report.Machine })
	})
	for _, addr := range slices.SortedFunc(maps.Keys(holders), netip.Addr.Compare) {
		var hosts []string
		for _, p := range holders[addr] {
			hosts = append(hosts, p.report.Hosts...)
		}
		add(describeDuplicate(holders[addr]), hosts)
	}
}

// unplannedAddresses lists the other addresses for which the kernel would keep the planned ports' packets on the host.
// It does so even if their interface is down.
func unplannedAddresses(facts *host.Facts, planned []topology.Port) []topology.Port {
	var vrfs map[string]int
	if facts.Routing != nil {
		vrfs = facts.Routing.VRFs
	}
	var unplanned []topology.Port
	for _, link := range facts.Interfaces {
		if !slices.ContainsFunc(planned, func(p topology.Port) bool { return vrfs[p.Interface] == vrfs[link.Name] }) {
			continue
		}
		for _, a := range link.Routable() {
			isPlanned := slices.ContainsFunc(planned, func(p topology.Port) bool { return p.Address == a.Prefix })
			if !isPlanned && !a.Prefix.Addr().IsLoopback() {
				unplanned = append(unplanned, topology.Port{Interface: link.Name, Address: a.Prefix})
			}
		}
	}
	return unplanned
}

// describeShadow is for a host that has a peer's fabric address on an interface outside its plan.
func describeShadow(own, peer railPort) finding.Finding {
	f := finding.New(finding.Error, CodeDuplicate,
		"%s has %s, which is the fabric address of %s, so traffic to that peer never leaves this host",
		own.Interface, own.Address.Addr(), hostlist.FoldHosts(peer.report.Hosts))
	if own.report.manages(own.Interface) {
		return f.WithFix("%s", managementFix(own.Interface, "give it, or the peer's port, another address"))
	}
	return f.WithFix("ip address del %s dev %s  # or give the peer's port another address",
		own.Address, text.Shell(own.Interface))
}

func describeDuplicate(holders []railPort) finding.Finding {
	first := holders[0]
	if first.Address.Addr().IsLoopback() {
		return finding.New(finding.Error, CodeLoopback, loopbackMessage).WithFix(pickInterface)
	}
	f := finding.New(finding.Error, CodeDuplicate, "these hosts all have the fabric address %s", first.Address.Addr())
	if slices.ContainsFunc(holders, func(p railPort) bool { return p.report.manages(p.Interface) }) {
		return f.WithFix("%s", managementFix(first.Interface, "give each host its own address"))
	}
	return f.WithFix("ip address del %s dev %s  # on all but one, then give each its own",
		first.Address, text.Shell(first.Interface))
}
