package provider

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// chooseGID finds the GID that carries the interface's address on RoCE.
func (h *Host) chooseGID(f *Fabric) *finding.Finding {
	port := f.Ports[0]
	if port.NoGIDs && (f.RoCE() || port.LinkLayer == host.InfiniBand) {
		return h.emptyGIDTable(port)
	}
	if !f.RoCE() || len(port.GIDs) == 0 {
		return nil
	}
	mine := func(gid host.GID) bool {
		return host.Routable(gid.Addr) && (f.Link.Kind == BarePort || gid.Interface == f.Link.Name || gid.Interface == "")
	}
	if index := f.options.GIDIndex; index != nil {
		f.GID = gidAt(port, *index)
		f.PinGID = true
		if f.GID == nil || !mine(*f.GID) {
			return new(finding.New(finding.Error, CodeGID,
				"%s has no routable GID of %s at index %d", port.ID, f.Link.Name, *index).
				WithFix("remove UCX_IB_GID_INDEX; the plan finds the interface's own"))
		}
		return nil
	}
	f.GID = bestGID(port, func(gid host.GID) bool {
		return mine(gid) && (!f.Address.IsValid() || gid.Addr == f.Address.Addr())
	})
	if f.GID == nil {
		return new(finding.New(finding.Error, CodeGID, "%s has no routable GID for %s", port.ID, f.Link.Name).
			WithFix("%s", h.refillGIDsFix(f.Link)))
	}
	f.PinGID = f.GID.Index != ucxGID(port).Index
	return nil
}

// refillGIDsFix has the kernel add an interface's GIDs again, unless that would take the host off the network.
func (h *Host) refillGIDsFix(link host.Interface) string {
	switch {
	case link.Kind == BarePort:
		return "give the port's Ethernet interface an IP address; a container needs that interface, or a macvlan on it"
	case h.carriesDefaultRoute(link):
		return fmt.Sprintf("restart %s from the console: it also carries this host's default route", link.Name)
	}
	return h.restart(link, link.Name)
}

func (h *Host) emptyGIDTable(port *host.Port) *finding.Finding {
	bad := finding.New(finding.Error, CodeGID, "%s has an empty GID table, so it has no address to send from", port.ID)
	if port.LinkLayer == host.InfiniBand {
		return new(bad.WithFix("on the card's own host, give the virtual function a port_guid, and bind its driver again"))
	}
	link, found := h.InterfaceOf(port)
	if !found {
		link.Kind = BarePort
	}
	return new(bad.WithFix("%s", h.refillGIDsFix(link)))
}

// ucxGID is the GID that UCX takes by default. Only its latest releases pass over a link-local one. Assuming that
// it does not costs at worst an index that is pinned without need.
func ucxGID(port *host.Port) *host.GID { return bestGID(port, func(host.GID) bool { return true }) }

// bestGID prefers RoCE v2 to v1, then IPv4 to IPv6, then the lower index.
func bestGID(port *host.Port, fits func(host.GID) bool) *host.GID {
	var best *host.GID
	for i, gid := range port.GIDs {
		if fits(gid) && (best == nil || cmp.Or(best.RoCE-gid.RoCE, gid.Addr.BitLen()-best.Addr.BitLen()) < 0) {
			best = &port.GIDs[i]
		}
	}
	return best
}

func gidAt(port *host.Port, index int) *host.GID {
	i := slices.IndexFunc(port.GIDs, func(gid host.GID) bool { return gid.Index == index })
	if i < 0 {
		return nil
	}
	return &port.GIDs[i]
}
