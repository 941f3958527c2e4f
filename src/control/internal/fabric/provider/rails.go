package provider

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Misfit is why a port is no rail of a fabric. It reads on from the port's name.
type Misfit string

// The misfits, in the order in which they are tested.
const (
	MisfitSingleRail    Misfit = "fabric.multirail is false"
	MisfitNotNamed      Misfit = "fabric.rails does not name it"
	MisfitLinkLayer     Misfit = "it has another link layer"
	MisfitWaiting       Misfit = "it is not ACTIVE yet: no subnet manager has set it up"
	MisfitDown          Misfit = "it is not ACTIVE"
	MisfitRate          Misfit = "it has another rate"
	MisfitUnknown       Misfit = "its rate, GIDs or pkeys are unknown"
	MisfitSubnet        Misfit = "it has another subnet prefix"
	MisfitSubnetManager Misfit = "it has another subnet manager"
	MisfitPKey          Misfit = "it lacks the interface's pkey"
	MisfitGID           Misfit = "it has no routable GID of the same family and RoCE version"
	MisfitGIDIndex      Misfit = "it has no fitting GID at the pinned index"
	MisfitTrafficClass  Misfit = "it has another system traffic class"
	MisfitProvider      Misfit = "UCX does not offer the provider on it"
	MisfitSameWire      Misfit = "it is a virtual function on the wire of another rail"
)

// Multirail reports whether f may have several devices: only UCX's ib component may.
func (f Fabric) Multirail() bool { return f.Component == IB && f.Provider.Library() == UCX }

func (h *Host) rails(f Fabric, options Options) []*host.Port {
	var rails []*host.Port
	h.JudgeRails(f, options, func(port *host.Port, misfit Misfit) {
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
	for _, virtual := range []bool{false, true} { // a card's own port wins its wire
		for i := range h.Ports {
			port := &h.Ports[i]
			if port == own || (port.Hardware.PhysicalFunction != "") != virtual {
				continue
			}
			w := wire{port.Hardware.Card(), port.ID.Number}
			switch {
			case options.SingleRail:
				verdict(port, MisfitSingleRail)
			case len(named) > 0 && !named[port]:
				verdict(port, MisfitNotNamed)
			case taken[w] && !named[port] && (virtual || own.Hardware.PhysicalFunction != "" && w.card == own.Hardware.Card()):
				verdict(port, MisfitSameWire)
			default:
				misfit := h.misfit(f, port, named[port])
				taken[w] = taken[w] || misfit == ""
				verdict(port, misfit)
			}
		}
	}
}

// NamedPort finds the port that an entry of fabric.rails names, or nil.
func (h *Host) NamedPort(name string) *host.Port {
	if i, ok := h.links[name]; ok {
		return h.ports[h.Links[i].Port]
	}
	if i := slices.IndexFunc(h.Ports, func(p host.Port) bool { return p.ID.Device == name || p.ID.String() == name }); i >= 0 {
		return &h.Ports[i]
	}
	return nil
}

// misfit keeps a management or compute fabric from being drawn in. A port that
// the site named may be on another plane, with its own rate, prefix and manager.
func (h *Host) misfit(f Fabric, port *host.Port, named bool) Misfit {
	own := f.Ports[0]
	sameRate := named || port.RateGbps == own.RateGbps
	switch {
	case port.LinkLayer != own.LinkLayer:
		return MisfitLinkLayer
	case (port.State == "INIT" || port.State == "ARMED") && sameRate:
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
	switch {
	case len(port.PKeys) > 0 && f.PKey != 0 && !InPartition(port, f.PKey):
		return MisfitPKey
	case named:
		return ""
	case len(own.GIDs) == 0 || len(port.GIDs) == 0 || len(port.PKeys) == 0 || f.PKey == 0:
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
	fits := func(gid *host.GID) bool {
		return gid != nil && host.Routable(gid.Addr) && gid.RoCE == f.GID.RoCE && gid.Addr.Is4() == f.GID.Addr.Is4()
	}
	switch {
	case f.GID == nil && !named:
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
