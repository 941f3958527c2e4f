package generate

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// candidate is an interface that has the provider on every host.
type candidate struct {
	provider.Fabric      // on the first host
	node            *int // nil unless known and equal everywhere
	gbps            float64
	subnets         []netip.Prefix // on each host
	makeshift       int            // 0 for a card with an address; 1 for what will only do if there is nothing else
	management      bool           // on some host, it has the default route or the control address
}

// selected reports whether the user has said which interfaces to use.
func (c *choice) selected() bool { return c.Interfaces != nil || c.Subnet.IsValid() }

// allows reports whether an interface is among those that the user selected, if any.
func (c *choice) allows(link host.Interface) bool {
	if c.Interfaces != nil {
		return slices.Contains(c.Interfaces, link.Name)
	}
	return !c.Subnet.IsValid() || c.Subnet.Contains(provider.ChooseAddress(link, false).Addr())
}

func (c *choice) isManagement(h *provider.Host, link host.Interface) bool {
	isReplica := slices.ContainsFunc(c.Replicas, func(replica string) bool {
		address, err := netip.ParseAddrPort(replica)
		return err == nil && link.HasAddress(address.Addr())
	})
	isControl := link.Name == c.ControlInterface || slices.ContainsFunc(c.ControlAddresses, link.HasAddress)
	return isReplica || isControl || h.HasDefaultRoute(link)
}

// candidate resolves the provider on an interface of every host, or gives the first cause that prevents it.
func (c *choice) candidate(name string) (candidate, *finding.Finding) {
	var e candidate
	for i, h := range c.hosts {
		f, bad := c.resolve(h, name)
		if bad != nil {
			if len(c.hosts) > 1 && h.Hostname != "" {
				bad.Message = h.Hostname + ": " + bad.Message
			}
			return candidate{}, bad
		}
		if i == 0 {
			e = candidate{Fabric: f, node: f.NUMANode(), gbps: f.RateGbps()}
		}
		if !host.SameNode(e.node, f.NUMANode()) {
			e.node = nil
		}
		e.gbps = min(e.gbps, f.RateGbps())
		e.subnets = append(e.subnets, f.Address.Masked())
		e.management = e.management || !c.selected() && c.isManagement(h, f.Link)
	}
	lacksIP := e.Link.Kind == provider.BarePort && e.LinkLayer() != host.EFA
	if !e.Link.Physical() || e.Link.Kind == "bridge" || lacksIP || e.Address.Addr().IsLinkLocalUnicast() {
		e.makeshift = 1
	}
	return e, nil
}

func (c *choice) resolve(h *provider.Host, name string) (provider.Fabric, *finding.Finding) {
	link, bad := h.FindInterface(name, c.Interfaces...)
	if bad != nil {
		return provider.Fabric{}, bad
	}
	f, bad := h.Resolve(c.provider, link, provider.Options{SingleRail: true})
	if bad != nil {
		return f, bad
	}
	var why string
	switch {
	case !c.allows(link):
		why = "it is outside --subnet"
	case c.Stock && link.Kind == provider.BarePort:
		why = "stock DAOS needs an IP interface"
	case c.Provider == "" && c.provider.Component == "" && f.Component == provider.TCP:
		why = "tcp is chosen only under its own name"
	case c.Provider == "" && !c.provider.Suits(h.Port(link.Port)):
		why = "DAOS does not run that provider on Omni-Path"
	case c.Interfaces == nil && link.Overlay():
		why = "it is a container bridge or a tunnel"
	case c.Interfaces == nil && mayBeBridge(h, link):
		why = "it may lead only to this board's NVSwitches"
	default:
		return f, nil
	}
	return f, new(finding.New(finding.Error, CodeNoFabric, "%s cannot be used with %s: %s", name, c.provider.Name, why).
		WithFix("name other interfaces, or another provider with -p"))
}

// mayBeBridge reports a port that looks like a GPU board's NVSwitch bridge, for a user who may not read whether it is.
// The bridges seen so far are ConnectX-7 ports of 100 Gb/s, which have no IP address.
func mayBeBridge(h *provider.Host, link host.Interface) bool {
	const connectX7 = 0x1021
	port := h.Port(link.Port)
	return port != nil && port.VPDUnreadable && port.Hardware.Model == connectX7 && port.RateGbps == 100 &&
		len(link.Routable()) == 0
}

// candidates lists every interface that would do, best first.
func (c *choice) candidates() []candidate {
	var found []candidate
	for _, f := range c.hosts[0].Scan([]provider.Provider{c.provider}, provider.Options{SingleRail: true}) {
		e, bad := c.candidate(f.Link.Name)
		if bad != nil {
			continue
		}
		// UCX's providers come first, and must not take a lesser network because they cannot have Omni-Path.
		port := c.hosts[0].Port(e.Link.Port)
		if c.omniPathGbps == 0 || port != nil && port.OmniPath() || e.gbps > c.omniPathGbps {
			found = append(found, e)
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int {
		return cmp.Or(a.makeshift-b.makeshift, cmp.Compare(b.gbps, a.gbps), a.drawbacks()-b.drawbacks())
	})
	return found
}

// drawbacks ranks equally fast interfaces. Each drawback outweighs all that follow it.
func (e candidate) drawbacks() (weight int) {
	if e.management {
		weight += 4
	}
	if e.node == nil { // an engine cannot be pinned beside it
		weight += 2
	}
	if e.Link.Lower != nil && e.Link.Kind != "bond" || e.Link.Hardware.Virtual() {
		weight++
	}
	return weight
}

// fastestOmniPath is the rate of the best Omni-Path interface that works on every host, or 0.
func (c choice) fastestOmniPath() (gbps float64) {
	if c.Provider != "" {
		return 0
	}
	c.provider, _ = provider.Parse("builtin+tcp") // needs no library, so only the interface is judged
	for _, link := range c.hosts[0].Interfaces {
		if port := c.hosts[0].Port(link.Port); port != nil && port.OmniPath() {
			if _, bad := c.candidate(link.Name); bad == nil {
				gbps = max(gbps, port.RateGbps)
			}
		}
	}
	return gbps
}
