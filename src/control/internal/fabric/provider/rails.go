package provider

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Misfit is the reason why a port is not a rail of a fabric. Messages put it after the port's name.
type Misfit string

// The misfits, in the order in which they are tested.
const (
	MisfitSingleRail    Misfit = "fabric.multirail is false"
	MisfitBridge        Misfit = "it leads only to the NVSwitches of this board"
	MisfitNotNamed      Misfit = "fabric.rails does not name it"
	MisfitLinkLayer     Misfit = "it has another link layer"
	MisfitWaiting       Misfit = "it is not ACTIVE yet: no subnet manager has set it up"
	MisfitDown          Misfit = "it is not ACTIVE"
	MisfitRate          Misfit = "it has another rate"
	MisfitUnknown       Misfit = "its rate, GIDs or pkeys are unknown"
	MisfitSubnet        Misfit = "it has another subnet prefix"
	MisfitSubnetManager Misfit = "it has another subnet manager"
	MisfitPKey          Misfit = "it lacks the interface's pkey"
	MisfitLimited       Misfit = "it is only a limited member of the interface's partition"
	MisfitGID           Misfit = "it has no routable GID of the same family and RoCE version"
	MisfitGIDIndex      Misfit = "it has no fitting GID at the pinned index"
	MisfitTrafficClass  Misfit = "it has another system traffic class"
	MisfitProvider      Misfit = "UCX does not offer the provider on it"
	MisfitSameWire      Misfit = "it is a virtual function on the wire of another rail"
)

// Multirail reports whether f may have several devices: only UCX's ib component may.
func (f Fabric) Multirail() bool { return f.Component == IB && f.Provider.Library() == UCX }

func (h *Host) rails(f Fabric) []*host.Port {
	var rails []*host.Port
	h.JudgeRails(f, f.options, func(port *host.Port, misfit Misfit) {
		if misfit == "" {
			rails = append(rails, port)
		}
	})
	far := func(p *host.Port) int {
		if host.SameNode(p.Hardware.NUMANode, f.NUMANode()) {
			return 0
		}
		return 1
	}
	slices.SortFunc(rails, func(a, b *host.Port) int {
		return cmp.Or(far(a)-far(b), text.CompareNames(a.ID.Device, b.ID.Device), a.ID.Number-b.ID.Number)
	})
	return rails
}

// wire is a physical port, which all virtual functions of a card share.
type wire struct {
	card   string
	number int
}

// JudgeRails calls verdict for each port but f's own, with an empty misfit for a rail.
func (h *Host) JudgeRails(f Fabric, options Options, verdict func(*host.Port, Misfit)) {
	if !f.Multirail() {
		return
	}
	own := f.Ports[0]
	named := map[*host.Port]bool{}
	for _, name := range options.Rails {
		named[h.NamedPort(name)] = true
	}
	taken := map[wire]bool{{own.Hardware.Card(), own.ID.Number}: true}
	for _, virtual := range []bool{false, true} { // physical functions first, so that they are preferred
		for i := range h.Ports {
			port := &h.Ports[i]
			if port == own || port.Hardware.Virtual() != virtual {
				continue
			}
			w := wire{port.Hardware.Card(), port.ID.Number}
			switch {
			case options.SingleRail:
				verdict(port, MisfitSingleRail)
			case port.NVSwitchBridge:
				verdict(port, MisfitBridge)
			case len(named) > 0 && !named[port]:
				verdict(port, MisfitNotNamed)
			case taken[w] && !named[port] && (virtual || own.Hardware.Virtual() && w.card == own.Hardware.Card()):
				verdict(port, MisfitSameWire)
			default:
				misfit := h.misfit(f, port, named[port])
				taken[w] = taken[w] || misfit == ""
				verdict(port, misfit)
			}
		}
	}
}

// misfit compares a port with the fabric's own, so that a management or compute fabric is not used by accident.
// A port that the site named may be on another plane, with its own rate, prefix and manager.
func (h *Host) misfit(f Fabric, port *host.Port, named bool) Misfit {
	own := f.Ports[0]
	sameRate := named || port.RateGbps == own.RateGbps
	switch {
	case port.LinkLayer != own.LinkLayer:
		return MisfitLinkLayer
	case awaitsManager(port) && sameRate:
		return MisfitWaiting
	case port.State != host.PortActive && (port.State != "" || !named):
		return MisfitDown
	case !sameRate:
		return MisfitRate
	case !named && (own.RateGbps == 0 || own.LinkLayer == ""):
		return MisfitUnknown
	}
	var misfit Misfit
	if f.RoCE() {
		misfit = roceMisfit(f, port, named)
	} else if own.LinkLayer == host.InfiniBand {
		misfit = infinibandMisfit(f, port, named)
	}
	if misfit == "" && !h.Offers(f.Provider, port.ID.String()) {
		return MisfitProvider
	}
	return misfit
}

func infinibandMisfit(f Fabric, port *host.Port, named bool) Misfit {
	own := f.Ports[0]
	pkeysKnown := len(port.PKeys) > 0 && f.PKey != 0
	switch {
	case port.NoPKeys, pkeysKnown && !InPartition(port, f.PKey):
		return MisfitPKey
	case pkeysKnown && !fullMember(port, f.PKey) && !f.options.Client:
		return MisfitLimited
	case port.NoGIDs:
		return MisfitGID
	case named:
		return ""
	case len(own.GIDs) == 0 || len(port.GIDs) == 0 || !pkeysKnown:
		return MisfitUnknown
	case own.Subnet().Prefix != port.Subnet().Prefix:
		return MisfitSubnet
	case own.SubnetManager != port.SubnetManager:
		return MisfitSubnetManager
	}
	return ""
}

func roceMisfit(f Fabric, port *host.Port, named bool) Misfit {
	ownClass, class := f.Ports[0].TrafficClass, port.TrafficClass
	fits := func(gid *host.GID) bool { return gid != nil && gidsMatch(*gid, *f.GID) }
	switch {
	case port.NoGIDs:
		return MisfitGID
	case (f.GID == nil || len(port.GIDs) == 0) && !named:
		return MisfitUnknown
	case f.GID != nil && f.PinGID && !fits(gidAt(port, f.GID.Index)):
		return MisfitGIDIndex
	case f.GID != nil && !f.PinGID && !fits(ucxGID(port)):
		return MisfitGID
	case (class == nil) != (ownClass == nil) || class != nil && *class != *ownClass:
		return MisfitTrafficClass
	}
	return ""
}

// gidsMatch reports whether a rail's GID can be used beside the interface's own.
func gidsMatch(rail, own host.GID) bool {
	return host.Routable(rail.Addr) && rail.RoCE == own.RoCE && rail.Addr.Is4() == own.Addr.Is4()
}
