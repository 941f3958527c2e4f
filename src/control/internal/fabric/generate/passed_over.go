package generate

import (
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// betterFabric finds the RDMA interfaces of h that are meant to be used, would beat the chosen one and do not work.
// Without these warnings, a dead fabric would turn into tcp on the management network unseen.
func (c *choice) betterFabric(h *provider.Host) (causes finding.List) {
	chosen := c.engines[0]
	if chosen.Component == provider.TCP && c.Provider != "" {
		return nil
	}
	for _, link := range h.Candidates {
		port := h.Port(link.Port)
		if port == nil || port.NVSwitchBridge || !c.allows(link) {
			continue
		}
		beatsChosen := chosen.Component != provider.IB || port.RateGbps > chosen.gbps
		spare := port.PhysicalState != "LinkUp" && len(link.Routable()) == 0
		// A container sees the sysfs of RoCE ports whose interfaces are outside it. They matter only if it has no other.
		notOurs := link.Kind == provider.BarePort && port.NoGIDs && chosen.Component == provider.IB
		if !beatsChosen || spare || notOurs {
			continue
		}
		if bad := whyNoRDMA(h, link); bad != nil && bad.Code != provider.CodeMember && len(causes) < maxMisses {
			bad.Severity = finding.Warning
			bad.Message = "RDMA is passed over: " + bad.Message
			causes.Add(*bad)
		}
	}
	return causes
}

// whyNoRDMA gives the cause that an installed library meets, if no RDMA provider works on link.
func whyNoRDMA(h *provider.Host, link host.Interface) (cause *finding.Finding) {
	port := h.Port(link.Port)
	if mayBeBridge(h, link) {
		return new(finding.New(finding.Error, provider.CodeUnavailable,
			"%s may lead only to this board's NVSwitches, and only root can read whether it does", port.ID).
			WithFix("run this as root, or name the port with --interfaces"))
	}
	for _, p := range provider.All() {
		if p.Component != provider.IB || p.EFAOnly && port.LinkLayer != host.EFA || !p.Suits(port) {
			continue
		}
		_, bad := h.Resolve(p, link, provider.Options{SingleRail: true})
		if bad == nil {
			return nil
		}
		// That a library is missing says less than why the other one fails.
		tellsMore := bad.Code != provider.CodeLibraryMissing && bad.Code != provider.CodeUnavailable
		if cause == nil || cause.Code == provider.CodeLibraryMissing && tellsMore {
			cause = bad
		}
	}
	return cause
}
