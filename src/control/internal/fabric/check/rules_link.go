package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// linkRules find links that work, but at less than they could.
var linkRules = []rule{
	{"pcie-degraded", pcieDegraded},
	{"pcie-bottleneck", pcieBottleneck},
	{"bond-degraded", bondDegraded},
	{"bond-one-path", bondOnePath},
	{"rail-slow", railSlow},
	{"address-self-assigned", selfAssigned},
	{"rail-without-engine", railWithoutEngine},
	{"rdma-unused", rdmaUnused},
	{"library-unaccelerated", libraryUnaccelerated},
}

// stack is the engine's interface and all that lie under it.
func (s subject) stack() []host.Interface {
	links := []host.Interface{s.Fabric.Link}
	for i := 0; i < len(links); i++ {
		for _, name := range links[i].Lower {
			if !slices.ContainsFunc(links, func(l host.Interface) bool { return l.Name == name }) {
				links = append(links, s.Host.Interface(name))
			}
		}
	}
	return links
}

// hops are the PCIe links on the way to each card that the engine uses.
func (s subject) hops() []host.PCIeHop {
	var hops []host.PCIeHop
	for _, link := range s.stack() {
		hops = append(hops, s.Host.Tuning.PCIe[link.Hardware.Card()]...)
	}
	for _, port := range s.Fabric.Ports {
		hops = append(hops, s.Host.Tuning.PCIe[port.Hardware.Card()]...)
	}
	return hops
}

func degraded(hop host.PCIeHop) bool {
	return hop.Now.Lanes < hop.Best.Lanes || hop.Now.GTs < hop.Best.GTs
}

// pcieDegraded compares with what both ends can do: a fast card in an older slot is healthy.
func pcieDegraded(s subject, report reporter) {
	for _, hop := range s.hops() {
		if degraded(hop) {
			// The functions of one card share its link.
			card, _, _ := strings.Cut(hop.Device, ".")
			report(finding.Warning, fmt.Sprintf("the PCIe link of %s runs at x%d, %g GT/s, though both ends can do x%d, %g GT/s: reseat the card, or check its riser and BIOS setting",
				card, hop.Now.Lanes, hop.Now.GTs, hop.Best.Lanes, hop.Best.GTs), "lspci -vv -s "+text.Shell(card)+" | grep -E 'LnkCap|LnkSta'")
		}
	}
}

func pcieBottleneck(s subject, report reporter) {
	hops := s.Host.Tuning.PCIe[s.Fabric.Link.Hardware.Card()]
	// A hypervisor's bus has no real speed.
	if len(hops) == 0 || slices.ContainsFunc(hops, degraded) || hops[0].Best.Lanes == 0 || s.Fabric.Link.Hardware.Driver == "virtio_net" {
		return
	}
	gbps := func(hop host.PCIeHop) float64 { return float64(hop.Now.Lanes) * hop.Now.GTs }
	if slowest := slices.MinFunc(hops, func(a, b host.PCIeHop) int { return cmp.Compare(gbps(a), gbps(b)) }); gbps(slowest) < s.Fabric.RateGbps() {
		report(finding.Info, fmt.Sprintf("%s is a %g Gb/s link behind a PCIe link of at most %g Gb/s (%s); a faster slot would lift that",
			s.Fabric.Link.Name, s.Fabric.RateGbps(), gbps(slowest), slowest.Device), "lspci -tv")
	}
}

func bondDegraded(s subject, report reporter) {
	for _, bond := range s.stack() {
		for _, name := range bond.Lower {
			state := s.Host.Interface(name).State
			if bond.Kind != "bond" || state == host.LinkUp || state == "" {
				continue
			}
			fix := "ethtool " + text.Shell(name)
			if state == host.LinkDown {
				fix = "ip link set dev " + text.Shell(name) + " up"
			}
			report(finding.Warning, fmt.Sprintf("%s (mode %s, members %s) runs without %s: %s", bond.Name, cmp.Or(bond.BondMode, "unknown"), strings.Join(bond.Lower, ", "), name, state), fix)
		}
	}
}

func bondOnePath(s subject, report reporter) {
	for _, bond := range s.stack() {
		allUp := !slices.ContainsFunc(bond.Lower, func(name string) bool { return s.Host.Interface(name).State != host.LinkUp })
		if bond.BondMode == "active-backup" && len(bond.Lower) > 1 && allUp {
			report(finding.Info, fmt.Sprintf("%s is in mode active-backup, so one of %s carries all traffic; 802.3ad would use them all", bond.Name, strings.Join(bond.Lower, ", ")),
				"cat "+text.Shell("/proc/net/bonding/"+bond.Name))
		}
	}
}

// railSlow finds a port of the engine's own InfiniBand fabric that trained at a lower rate, and so is no rail.
func railSlow(s subject, report reporter) {
	s.Host.JudgeRails(s.Fabric, plan.Options(s.config.Fabric), func(port *host.Port, misfit provider.Misfit) {
		own := s.Fabric.Ports[0]
		sameFabric := own.Subnet().Prefix.IsValid() && port.Subnet() == own.Subnet() && port.Hardware.Model == own.Hardware.Model
		planned := slices.ContainsFunc(s.all, func(e plan.Engine) bool { return e.Fabric.Link.Port == port.ID }) // then rate-differs tells
		if misfit == provider.MisfitRate && sameFabric && !planned && port.RateGbps < own.RateGbps {
			report(finding.Warning, fmt.Sprintf("%s runs at %g Gb/s, not %g, so it is no rail: check its cable and switch port", port.ID, port.RateGbps, own.RateGbps),
				fmt.Sprint("ibstat ", text.Shell(port.ID.Device), " ", port.ID.Number))
		}
	})
}

func selfAssigned(s subject, report reporter) {
	if f := s.Fabric; f.Address.Addr().IsLinkLocalUnicast() {
		report(finding.Warning, f.Link.Name+" has an address in 169.254/16, as after a failed DHCP request: it is not routed, and UCX's tcp passes over it from 1.21 on",
			fmt.Sprint("ip address del ", f.Address, " dev ", text.Shell(f.Link.Name), "  # then give it a proper one"))
	}
}

func railWithoutEngine(s subject, report reporter) {
	if len(s.all) < len(s.config.Engines) || len(s.config.Fabric.Rails) > 0 {
		return // the engine that failed may be the one that names it
	}
	for _, port := range s.Fabric.Ports[min(1, len(s.Fabric.Ports)):] {
		if !slices.ContainsFunc(s.all, func(e plan.Engine) bool { return e.Fabric.Link.Port == port.ID }) {
			report(finding.Info, fmt.Sprintf("%s is used as a rail, though no engine names it; if it belongs to another fabric, name the rails", port.ID),
				"fabric: {rails: ["+s.ownPorts()+"]}")
		}
	}
}

func (s subject) ownPorts() string {
	var names []string
	for _, e := range s.all {
		if name := text.YAML(e.Fabric.Link.Port.String()); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func rdmaUnused(s subject, report reporter) {
	f := s.Fabric
	switch port := s.Host.Port(f.Link.Port); {
	case f.Component != provider.TCP:
	case port != nil && port.State == host.PortActive && port.NodeType == "CA":
		report(finding.Info, fmt.Sprintf("%s uses tcp on %s, which has the RDMA port %s", f.Provider.Name, f.Link.Name, port.ID), "provider: ucx+all")
	case port == nil && f.Link.Hardware.Driver == "mlx5_core":
		report(finding.Info, fmt.Sprintf("%s uses tcp on %s: its card can do RDMA, but the kernel shows no RDMA device", f.Provider.Name, f.Link.Name), "modprobe mlx5_ib")
	}
}

func libraryUnaccelerated(s subject, report reporter) {
	if !s.Fabric.Multirail() || !strings.HasPrefix(s.Fabric.Ports[0].Hardware.Driver, "mlx5_core") {
		return
	}
	ucx := s.Host.Library(provider.UCX)
	if !slices.ContainsFunc(ucx.Offers, func(o host.Offer) bool { return strings.HasSuffix(o.Transport, "_mlx5") }) {
		report(finding.Warning, fmt.Sprintf("UCX %s has only its generic verbs transports for this host's mlx5 cards: install its mlx5 module (ucx-ib-mlx5), or a build with it", ucx.Version),
			"ucx_info -b | grep -i mlx5")
	}
}
