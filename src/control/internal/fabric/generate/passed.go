package generate

import (
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// betterFabric finds the RDMA links of h that are meant to be used, would beat the chosen
// one and do not work. Otherwise a dead fabric would turn into tcp on the management network, unseen.
func (c *choice) betterFabric(h *provider.Host) (causes finding.List) {
	chosen := c.engines[0]
	if chosen.Component == provider.TCP && c.Provider != "" {
		return nil
	}
	for _, link := range h.Links {
		port := h.Port(link.Port)
		if port == nil || chosen.Component == provider.IB && port.RateGbps <= chosen.gbps {
			continue
		}
		spare := port.PhysicalState != "LinkUp" && len(link.Routable()) == 0
		if bad := whyNoRDMA(h, link); bad != nil && !spare && bad.Code != provider.CodeMember && len(causes) < maxMisses {
			bad.Severity, bad.Message = finding.Warning, "RDMA is passed over: "+bad.Message
			causes.Add(*bad)
		}
	}
	return causes
}

// whyNoRDMA gives the cause that an installed library meets, if no RDMA provider works on link.
func whyNoRDMA(h *provider.Host, link host.Interface) (cause *finding.Finding) {
	for _, name := range []string{"ucx+ib", "ofi+verbs", "ofi+efa"} {
		p, _ := provider.Parse(name)
		_, bad := h.Resolve(p, link, provider.Options{SingleRail: true})
		if bad == nil {
			return nil
		}
		if cause == nil || cause.Code == provider.CodeLibraryMissing && bad.Code != cause.Code && bad.Code != provider.CodeUnavailable {
			cause = bad
		}
	}
	return cause
}
