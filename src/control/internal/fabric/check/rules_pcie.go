package check

import (
	"path"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// What holds a card back on its way to the processor.
const (
	codePCIeDegraded   finding.Code = "pcie-degraded"
	codePCIeBottleneck finding.Code = "pcie-bottleneck"
	codeFunctionIdle   finding.Code = "port-function-idle"
)

var pcieRules = []rule{pcieDegraded, pcieBottleneck, functionIdle}

// wire is a physical port that an engine sends by.
type wire struct {
	name     string
	hardware host.Hardware
	gbps     float64
	port     *host.Port // nil without RDMA
}

// wires lists an engine's rails, and the cards under its interface.
func wires(e plan.Engine) []wire {
	var all []wire
	for _, port := range e.Fabric.Ports {
		all = append(all, wire{port.ID.String(), port.Hardware, port.RateGbps, port})
	}
	for _, link := range e.Host.Stack(e.Fabric.Link) {
		port := e.Host.Port(link.Port)
		counted := slices.ContainsFunc(e.Fabric.Ports, func(p *host.Port) bool {
			return p.Hardware.Path == link.Hardware.Path
		})
		if link.Lower == nil && !counted {
			all = append(all, wire{link.Name, link.Hardware, float64(link.SpeedMbps) / 1000, port})
		}
	}
	return all
}

func degraded(hop host.PCIeHop) bool {
	return hop.Now.Lanes < hop.Best.Lanes || hop.Now.GTs < hop.Best.GTs
}

// pcieDegraded compares with what both ends can do: a fast card in an older slot is healthy.
func pcieDegraded(s subject) (found finding.List) {
	for _, w := range wires(s.Engine) {
		for _, hop := range s.Host.Tuning.PCIe[w.hardware.Card()] {
			if !degraded(hop) {
				continue
			}
			card, _, _ := strings.Cut(hop.Device, ".") // the functions of one card share its link
			found.Add(finding.New(finding.Warning, codePCIeDegraded,
				"the PCIe link of %s runs at x%d, %g GT/s, though both ends can do x%d, %g GT/s: "+
					"reseat the card, or check its riser and BIOS setting",
				card, hop.Now.Lanes, hop.Now.GTs, hop.Best.Lanes, hop.Best.GTs).
				WithFix("lspci -vv -s %s | grep -E 'LnkCap|LnkSta'", text.Shell(card)))
		}
	}
	return found
}

// pcieLimit is the most that the PCIe path to a card can carry. It is 0 if that is unknown, or the path is degraded.
func (s subject) pcieLimit(card host.Hardware) (gbps float64) {
	hops := s.Host.Tuning.PCIe[card.Card()]
	// A hypervisor's bus has no real speed.
	if len(hops) == 0 || slices.ContainsFunc(hops, degraded) || hops[0].Best.Lanes == 0 || card.Driver == "virtio_net" {
		return 0
	}
	var limits []float64
	for _, hop := range hops {
		limits = append(limits, float64(hop.Now.Lanes)*hop.Now.GTs)
	}
	return slices.Min(limits)
}

// pcieBottleneck adds up the ports of a card that any engine uses, since they share its PCIe link.
func pcieBottleneck(s subject) (found finding.List) {
	for _, w := range wires(s.Engine) {
		limit := s.pcieLimit(w.hardware)
		if limit == 0 || s.otherFunction(w.port) != nil { // each function has a PCIe link of its own
			continue
		}
		var names []string
		var total float64
		for _, other := range s.wiresInSlot(w.hardware.Slot()) {
			names = append(names, other.name)
			total += other.gbps
		}
		if total > limit {
			found.Add(finding.New(finding.Info, codePCIeBottleneck,
				"%s can carry %g Gb/s, but the card's PCIe link at most %g Gb/s (%s); "+
					"a faster slot or another card would lift that",
				strings.Join(names, " and "), total, limit, path.Base(w.hardware.Slot())).
				WithFix("lspci -tv"))
		}
	}
	return found
}

// wiresInSlot lists, once each, the wires of a card that this host's engines use.
func (s subject) wiresInSlot(slot string) []wire {
	var inSlot []wire
	for _, e := range s.all {
		for _, w := range wires(e) {
			if w.hardware.Slot() == slot && !slices.ContainsFunc(inSlot, w.same) {
				inSlot = append(inSlot, w)
			}
		}
	}
	slices.SortFunc(inSlot, func(a, b wire) int { return text.CompareNames(a.name, b.name) })
	return inSlot
}

// same is also true for virtual functions of one port.
func (w wire) same(other wire) bool {
	samePort := w.port == nil || other.port == nil || w.port.ID.Number == other.port.ID.Number
	return w.hardware.Card() == other.hardware.Card() && samePort
}

// functionIdle finds a port that needs both its PCI functions to reach its rate, and has only one in use.
func functionIdle(s subject) (found finding.List) {
	for _, w := range wires(s.Engine) {
		link, idle := s.idleFunction(w)
		if !idle {
			continue
		}
		found.Add(finding.New(finding.Warning, codeFunctionIdle,
			"%s reaches at most %g of its port's %g Gb/s: the port has a second PCI function, %s (%s), which has no address",
			w.name, s.pcieLimit(w.hardware), w.gbps, link.Name, link.Port).
			WithFix("%s", s.Host.AddressFix(link)))
	}
	return found
}

func (s subject) idleFunction(w wire) (link host.Interface, idle bool) {
	limit := s.pcieLimit(w.hardware)
	if limit == 0 || limit >= w.gbps || !s.Host.AddressesKnown || s.Fabric.RailsNamed() {
		return link, false
	}
	other := s.otherFunction(w.port)
	if other == nil || slices.Contains(s.Fabric.Ports, other) {
		return link, false
	}
	link, hasInterface := s.Host.InterfaceOf(other)
	return link, hasInterface && link.Master == "" && len(link.Routable()) == 0
}

// otherFunction finds the second PCI function of a physical port, as Socket Direct cards and the DGX Spark have.
func (s subject) otherFunction(port *host.Port) *host.Port {
	if port == nil || port.Hardware.Virtual() {
		return nil
	}
	link, _ := s.Host.InterfaceOf(port)
	for i := range s.Host.Ports {
		other := &s.Host.Ports[i]
		if other.Hardware.Virtual() || other.Hardware.Slot() == port.Hardware.Slot() {
			continue
		}
		otherLink, _ := s.Host.InterfaceOf(other)
		if link.SwitchPort != "" && otherLink.SwitchPort != "" {
			if link.SwitchPort == otherLink.SwitchPort {
				return other
			}
			continue
		}
		// The functions of a card share its system GUID, and each slot numbers them in the order of the ports.
		sameCard := port.SystemGUID != "" && port.SystemGUID != host.ZeroGUID && port.SystemGUID == other.SystemGUID
		if sameCard && path.Ext(port.Hardware.Path) == path.Ext(other.Hardware.Path) && port.ID.Number == other.ID.Number {
			return other
		}
	}
	return nil
}
