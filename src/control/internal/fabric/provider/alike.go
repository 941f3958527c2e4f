package provider

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Alike lists the other interfaces that could be ports of the same fabric as f, whatever their state and speed.
// The management network's are not among them.
func (h *Host) Alike(f Fabric) (links []host.Interface) {
	isManagement := h.managementTest()
	for _, link := range h.Candidates {
		sameSort := link.Kind == f.Link.Kind || link.Physical() && link.Kind != "bridge" && link.Kind != BarePort
		if link.Name == f.Link.Name || link.Class != f.Link.Class || !sameSort || link.Overlay() || link.Enslaved() {
			continue
		}
		port := h.ports[link.Port]
		selfAssigned := ChooseAddress(link, false).Addr().IsLinkLocalUnicast() // as the link to a BMC is
		if (port != nil || f.Component != IB) && bridgeProblem(port) == nil && !selfAssigned && !isManagement(link) {
			links = append(links, link)
		}
	}
	return links
}

// IsManagement reports whether the interface has the default route, or the address that was logged in to.
func (h *Host) IsManagement(link host.Interface) bool { return h.managementTest()(link) }

// managementTest reads the routes once, since a host can have thousands of them and of interfaces.
func (h *Host) managementTest() func(host.Interface) bool {
	withDefaultRoute := h.Routing.DefaultInterfaces()
	return func(link host.Interface) bool {
		return slices.Contains(withDefaultRoute, link.Name) || slices.ContainsFunc(h.LoginAddresses(), link.HasAddress)
	}
}

// Outclasses reports whether link is so much slower than f that it is most likely meant for another network.
func (f Fabric) Outclasses(link host.Interface) bool {
	return link.SpeedMbps > 0 && 4*link.SpeedMbps < f.Link.SpeedMbps
}

// WhyIdle gives what the host shows of why link does not serve beside f, if anything.
func (h *Host) WhyIdle(link host.Interface, f Fabric) *finding.Finding {
	other, bad := h.Resolve(f.Provider, link, Options{SingleRail: true})
	if bad != nil || other.RateGbps() == 0 || other.RateGbps() >= f.RateGbps() {
		return bad
	}
	return new(finding.New(finding.Error, CodeUnavailable, "%s runs at %g Gb/s, and %s at %g Gb/s",
		link.Name, other.RateGbps(), f.Link.Name, f.RateGbps()).
		WithFix("ethtool %s  # or ibstat; check the cable and the switch port", text.Shell(link.Name)))
}
