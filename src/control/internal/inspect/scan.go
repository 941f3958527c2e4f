package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

// Scan lists each provider on each interface. Asking for one that nothing offers is an error with the reason.
func (h Host) Scan(ctx context.Context, request *ctl.NetworkScanReq) (*ctl.NetworkScanResp, error) {
	asked := strings.TrimSpace(request.GetProvider())
	providers, bad := provider.ParseFilter(cmp.Or(asked, h.Config.Provider.V, "all"))
	if bad != nil && asked == "" {
		return nil, bad.At(h.Config.Provider.At)
	} else if bad != nil {
		return nil, *bad
	}
	question := plan.Question{Env: plan.ScanEnv(h.Config, h.Environ)}
	for _, library := range bothLibraries {
		if slices.ContainsFunc(providers, func(p provider.Provider) bool { return p.Library() == library }) {
			question.Libraries = append(question.Libraries, library)
		}
	}
	facts, err := h.Facts(ctx, probe.Request{Questions: []plan.Question{question}, Fresh: request.GetRescan()})
	if err != nil {
		return nil, err
	}
	seen, options := provider.On(facts, question.Env), plan.Options(h.Config.Fabric)
	fabrics := seen.Scan(providers, options)
	onLoopback := asked == "" && len(h.Config.Engines) > 0 && seen.Interface(h.Config.Engines[0].Iface.V).Class == host.ClassLoopback
	if len(fabrics) == 0 && len(providers) == 1 && !onLoopback {
		return nil, *seen.WhyNone(providers[0], options)
	}

	excluded := map[string]bool{}
	for name := range strings.SplitSeq(request.GetExcludeinterfaces(), ",") {
		excluded[strings.TrimSpace(name)] = true
	}
	reply := &ctl.NetworkScanResp{Numacount: int32(max(len(facts.Nodes), 1)), Corespernuma: int32(facts.CoresPerNode), Inferred: seen.Inferred}
	for _, f := range fabrics {
		if !excluded[f.Link.Name] {
			reply.Interfaces = append(reply.Interfaces, fabricInterface(f))
		}
	}
	omissions := seen.Failures(providers)
	if request.GetVerbose() {
		reply.Devices, omissions = devices(seen), seen.Omissions(providers, options)
	}
	for _, o := range omissions {
		reply.Omissions = append(reply.Omissions, &ctl.Omission{Subject: o.Subject, Reason: o.Reason})
	}
	return reply, nil
}

func fabricInterface(f provider.Fabric) *ctl.FabricInterface {
	node := f.NUMANode()
	return &ctl.FabricInterface{
		Provider: f.Provider.Name, Device: f.Link.Name, Domain: f.Domain(), Transports: f.Transports,
		Priority: f.Provider.Priority, Netdevclass: uint32(f.Link.Class),
		Numanode: uint32(*cmp.Or(node, new(0))), NumaUnknown: node == nil,
	}
}

func devices(seen *provider.Host) []*ctl.Device {
	var devices []*ctl.Device
	for _, link := range seen.Links {
		if link.Class == host.ClassLoopback {
			continue
		}
		d := &ctl.Device{
			Interface: link.Name, RdmaPort: link.Port.String(), State: string(link.State), Mtu: uint32(link.MTU),
			LinkLayer: map[host.Class]string{host.ClassEthernet: string(host.Ethernet), host.ClassInfiniBand: string(host.InfiniBand)}[link.Class],
			RateGbps:  float64(link.SpeedMbps) / 1000, Driver: cmp.Or(link.Hardware.Driver, link.Kind), NumaNode: nodeID(link.Hardware.NUMANode),
		}
		if port := seen.Port(link.Port); port != nil {
			d.LinkLayer, d.RateGbps = string(port.LinkLayer), cmp.Or(port.RateGbps, d.RateGbps)
			if link.State != host.LinkDown {
				d.State = port.State
			}
			if link.Kind == provider.BarePort {
				d.Driver = port.Hardware.Driver
			}
		}
		for _, a := range link.Routable() {
			d.Addresses = append(d.Addresses, a.Prefix.String())
		}
		devices = append(devices, d)
	}
	return devices
}

func nodeID(node *int) *uint32 {
	if node == nil {
		return nil
	}
	return new(uint32(*node))
}
