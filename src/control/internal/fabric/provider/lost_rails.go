package provider

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// LostRail is a port that looks meant to be a rail, and is left out for a reason that an admin can fix.
type LostRail struct {
	Port   *host.Port
	Misfit Misfit
	// Message and Fix do not name the engine's own port, so that the engines of a host share one finding.
	Message, Fix string
	// Uncertain is set if the port may as well be on another fabric.
	Uncertain bool
}

// LostRails lists them for f. A port of another fabric, a spare port and a management port are not among them.
func (h *Host) LostRails(f Fabric) []LostRail {
	var lost []LostRail
	h.JudgeRails(f, f.options, func(port *host.Port, misfit Misfit) {
		link, hasInterface := h.InterfaceOf(port)
		// A container sees the sysfs of ports that it was not given.
		notOurs := !hasInterface && (f.RoCE() || port.NodeProblem != "")
		if link.Enslaved() || notOurs || h.HasDefaultRoute(link) {
			return
		}
		if misfit == MisfitRate {
			lost = append(lost, h.explainRate(f, port, link)...)
		} else if cause, fix := h.explainMisfit(f, port, link, misfit); cause != "" {
			message := fmt.Sprintf("%s is left out as a rail: %s", port.ID, cause)
			lost = append(lost, LostRail{Port: port, Misfit: misfit, Message: message, Fix: fix})
		}
	})
	return lost
}

// explainMisfit gives nothing if the misfit is no fault. link is the port's interface, or the zero value.
func (h *Host) explainMisfit(f Fabric, port *host.Port, link host.Interface, misfit Misfit) (cause, fix string) {
	own := f.Ports[0]
	switch misfit {
	case MisfitDown: // one whose interface is switched on is the plan's to report, since a start waits for it
		if link.State == host.LinkDown && len(link.Routable()) > 0 && port.Hardware.Model == own.Hardware.Model {
			return link.Name + " has an address, but is down", h.bringUp(link)
		}
	case MisfitPKey, MisfitLimited:
		if port.Subnet() == own.Subnet() {
			return fmt.Sprint("it is not a full member of partition ", f.PKey), fmt.Sprintf(joinPartition, port.ID, f.PKey)
		}
	case MisfitGID, MisfitGIDIndex:
		if f.RoCE() {
			return h.explainGID(f, port, link)
		}
		if port.SubnetManager == own.SubnetManager { // without a GID, its subnet prefix is unknown
			return "its GID table is empty", h.emptyGIDTable(port).Fix
		}
	case MisfitTrafficClass:
		class := "-1" // clears it
		if own.TrafficClass != nil {
			class = strconv.Itoa(int(*own.TrafficClass))
		}
		file := fmt.Sprintf("/sys/class/infiniband/%s/tc/%d/traffic_class", port.ID.Device, port.ID.Number)
		return "its system traffic class differs from that of the other rails",
			fmt.Sprintf("echo %s > %s", class, text.Shell(file))
	case MisfitProvider:
		if h.transports(UCX, port.ID.String()) == nil && ucxSupports(port) { // an older kind of card is no fault
			bad := h.whyNoIB(f, port)
			return bad.Message, bad.Fix
		}
	}
	return "", ""
}

// explainRate tells a link that trained at a lower rate from a port of a slower fabric.
func (h *Host) explainRate(f Fabric, port *host.Port, link host.Interface) []LostRail {
	own := f.Ports[0]
	if port.Hardware.Model != own.Hardware.Model || port.RateGbps == 0 || own.RateGbps == 0 {
		return nil
	}
	slow, fast, slowLink := port, own, link
	if own.RateGbps < port.RateGbps {
		slow, fast, slowLink = own, port, f.Link
	}
	rail := LostRail{Port: port, Misfit: MisfitRate, Fix: "ethtool " + text.Shell(slowLink.Name)}
	address := ChooseAddress(link, f.Address.Addr().Is6())
	switch {
	case own.Subnet().Prefix.IsValid() && port.Subnet() == own.Subnet():
		rail.Fix = fmt.Sprint("ibstat ", text.Shell(slow.ID.Device), " ", slow.ID.Number)
	case !f.RoCE() || !address.IsValid() || !f.Address.IsValid():
		return nil
	case address.Masked() == f.Address.Masked():
	// Routed ports each have their own subnet, so there it is only a guess from how alike they are set up.
	case own.Hardware.Model != 0 && address.Bits() == f.Address.Bits() &&
		link.MTU == f.Link.MTU && link.Kind == f.Link.Kind:
		rail.Uncertain = h.hasPortAtSameRate(slow)
	default:
		return nil
	}
	advice := "check its cable and switch port"
	if rail.Uncertain {
		advice = "unless it is on another fabric, " + advice
	}
	rail.Message = fmt.Sprintf("%s runs at %g Gb/s and ports like it at %g, so no engine uses both as rails: %s",
		slow.ID, slow.RateGbps, fast.RateGbps, advice)
	return []LostRail{rail}
}

func (h *Host) hasPortAtSameRate(port *host.Port) bool {
	return slices.ContainsFunc(h.Ports, func(p host.Port) bool {
		return p.ID != port.ID && p.LinkLayer == port.LinkLayer && p.State == host.PortActive && p.RateGbps == port.RateGbps
	})
}

func (h *Host) explainGID(f Fabric, port *host.Port, link host.Interface) (cause, fix string) {
	if bad := h.linkProblem(link); bad != nil {
		return bad.Message, bad.Fix
	}
	if f.GID == nil {
		return "", ""
	}
	fitting := bestGID(port, func(gid host.GID) bool { return gidsMatch(gid, *f.GID) })
	address := ChooseAddress(link, f.GID.Addr.Is6())
	switch {
	case fitting != nil:
		return fmt.Sprintf("UCX takes one GID index for all rails, and the port has no fitting GID at index %d", f.GID.Index),
			fmt.Sprintf("give %s the same VLANs and addresses as the other rails, in the same order, or set fabric.rails",
				link.Name)
	case address.IsValid() && address.Addr().Is4() != f.GID.Addr.Is4():
		return link.Name + " has no address of the same family as the other rails",
			fmt.Sprintf("give %s such an address, or name the rails in fabric.rails", link.Name)
	}
	return "it has no routable GID for " + link.Name, h.refillGIDsFix(link)
}
