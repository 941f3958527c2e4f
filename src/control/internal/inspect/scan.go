package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// Scan lists each provider on each interface. Asking for one that nothing offers is an error with the reason.
func (h Host) Scan(ctx context.Context, request answer.ScanRequest) (answer.Scan, error) {
	asked := strings.TrimSpace(request.Provider)
	providers, err := h.providersToScan(asked)
	if err != nil {
		return answer.Scan{}, err
	}
	question := provider.Question{Env: plan.ScanEnv(h.Config, h.Environ)}
	for _, library := range bothLibraries {
		if slices.ContainsFunc(providers, func(p provider.Provider) bool { return p.Library() == library }) {
			question.Libraries = append(question.Libraries, library)
		}
	}
	facts, err := h.Facts(ctx, probe.Request{Questions: []provider.Question{question}, Fresh: request.Rescan})
	if err != nil {
		return answer.Scan{}, err
	}
	seen := provider.NewHost(facts, question.Env)
	options := plan.Options(h.Config.Fabric)
	fabrics := seen.Scan(providers, options)
	// A scan never lists loopback, so a config whose engines run there rightly finds nothing.
	onLoopback := asked == "" && len(h.Config.Engines) > 0 &&
		seen.Interface(h.Config.Engines[0].Iface.V).Class == host.ClassLoopback
	if len(fabrics) == 0 && len(providers) == 1 && !onLoopback {
		return answer.Scan{}, *seen.WhyNone(providers[0], options)
	}

	scan := answer.Scan{NUMANodes: max(len(facts.Nodes), 1), CoresPerNode: facts.CoresPerNode, Inferred: seen.Inferred}
	excluded := map[string]bool{}
	for _, name := range request.Exclude {
		excluded[name] = true
	}
	for _, f := range fabrics {
		if !excluded[f.Link.Name] {
			scan.Offers = append(scan.Offers, offer(f))
		}
	}
	omissions := seen.Failures(providers)
	if request.Verbose {
		scan.Devices = devices(seen)
		omissions = seen.Omissions(providers, options)
	}
	for _, o := range omissions {
		scan.Omissions = append(scan.Omissions, answer.Omission{Subject: o.Subject, Reason: o.Reason})
	}
	scan.Normalize()
	return scan, nil
}

func offer(f provider.Fabric) answer.Offer {
	return answer.Offer{
		Provider:   f.Provider.Name,
		Interface:  f.Link.Name,
		NUMANode:   f.NUMANode(),
		Priority:   f.Provider.Priority,
		Class:      f.Link.Class,
		Domain:     f.Domain(),
		Transports: f.Transports,
	}
}

var linkLayers = map[host.Class]host.LinkLayer{host.ClassEthernet: host.Ethernet, host.ClassInfiniBand: host.InfiniBand}

func devices(seen *provider.Host) []answer.Device {
	var devices []answer.Device
	for _, link := range seen.Candidates {
		if link.Class == host.ClassLoopback {
			continue
		}
		d := answer.Device{
			Interface: link.Name,
			RDMAPort:  link.Port.String(),
			LinkLayer: string(linkLayers[link.Class]),
			State:     string(link.State),
			RateGbps:  float64(link.SpeedMbps) / 1000,
			MTU:       link.MTU,
			NUMANode:  link.Hardware.NUMANode,
			Driver:    cmp.Or(link.Hardware.Driver, link.Kind),
		}
		if port := seen.Port(link.Port); port != nil {
			d.LinkLayer = string(port.LinkLayer)
			d.RateGbps = cmp.Or(port.RateGbps, d.RateGbps)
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

// providersToScan are those asked for, or else the config's, or else all.
func (h Host) providersToScan(asked string) ([]provider.Provider, error) {
	if configured := h.Config.Provider; asked == "" && configured.Written() {
		if configured.V.Unsupported != nil {
			return nil, configured.V.Unsupported.At(configured.At)
		}
		return []provider.Provider{configured.V.Provider}, nil
	}
	providers, bad := provider.ParseFilter(cmp.Or(asked, answer.AllProviders))
	if bad != nil {
		return nil, *bad
	}
	return providers, nil
}
