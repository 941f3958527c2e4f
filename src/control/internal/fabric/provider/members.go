package provider

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Stack is an interface and all that lie under it.
func (h *Host) Stack(top host.Interface) []host.Interface {
	return h.walk(top, func(link host.Interface) []string { return link.Lower })
}

// above is an interface and all that are stacked on it, such as its VLANs.
func (h *Host) above(bottom host.Interface) []host.Interface {
	return h.walk(bottom, func(link host.Interface) []string { return h.uppers[link.Name] })
}

// walk lists start and all that next leads to, once each and nearest first.
func (h *Host) walk(start host.Interface, next func(host.Interface) []string) []host.Interface {
	links, seen := []host.Interface{start}, map[string]bool{start.Name: true}
	for i := 0; i < len(links); i++ {
		for _, name := range next(links[i]) {
			if !seen[name] {
				seen[name] = true
				links = append(links, h.Interface(name))
			}
		}
	}
	return links
}

// Carriers names an interface and those under it that carry its traffic. Errors and flaps may show only on the lowest:
// a VLAN counts no errors, and a bond stays up while one of its cables is out.
func (h *Host) Carriers(name string) []string {
	names := []string{name}
	for _, link := range h.Stack(h.Interface(name))[1:] {
		toGuest := h.Interface(link.Master).Kind == "bridge" && link.Hardware.Path == "" && link.Lower == nil
		if link.Name != "" && !toGuest {
			names = append(names, link.Name)
		}
	}
	return names
}

// findMasters fills in Master from the master's side, for a capture that lacks the members' own links.
func (h *Host) findMasters() {
	for _, link := range h.Candidates {
		for _, name := range link.Lower {
			lower := h.byName[name]
			if lower == nil || lower.Master != "" {
				continue
			}
			if link.Kind == "bond" || link.Kind == "bridge" || link.Kind == "team" || separateDevices(link, *lower) {
				lower.Master = link.Name
			}
		}
	}
}

// separateDevices reports whether each interface has its own bus device. A VLAN or a bond only borrows one.
func separateDevices(a, b host.Interface) bool {
	return a.Hardware.Path != "" && b.Hardware.Path != "" && a.Hardware.Path != b.Hardware.Path
}

// detachAccelerators handles a virtual function that only speeds up a hypervisor's NIC, as on Azure. Its RDMA device
// has no address to send from, so the NIC above it is a tcp interface.
func (h *Host) detachAccelerators() {
	accelerators := map[host.PortID]string{} // the member that keeps the port
	for _, link := range h.Candidates {
		port, master := h.ports[link.Port], h.byName[link.Master]
		if port == nil || master == nil || port.LinkLayer != host.Ethernet || !separateDevices(*master, link) {
			continue
		}
		if !slices.ContainsFunc(port.GIDs, func(gid host.GID) bool { return host.Routable(gid.Addr) }) {
			accelerators[port.ID] = link.Name
		}
	}
	for i, link := range h.Candidates {
		if member, ok := accelerators[link.Port]; ok && link.Name != member {
			h.Candidates[i].Port = host.PortID{}
		}
	}
}

// memberProblem names the interface to use instead of a member. Giving the member an address would break its master.
func (h *Host) memberProblem(member host.Interface) *finding.Finding {
	bad := finding.New(finding.Error, CodeMember,
		"%s is a member of %s, and has no address of its own", member.Name, member.Master)
	return new(bad.WithFix("%s", h.leaveMemberFix(member)))
}

// leaveMemberFix moves an engine to an interface above member that has an address, such as a bond's VLAN.
func (h *Host) leaveMemberFix(member host.Interface) string {
	holder := h.Interface(member.Master)
	if above := h.byName[holder.Master]; above != nil && len(holder.Routable()) == 0 { // a bond in a bridge
		holder = *above
	}
	addressed := slices.DeleteFunc(h.above(holder), func(l host.Interface) bool { return len(l.Routable()) == 0 })
	notManagement := slices.IndexFunc(addressed, func(l host.Interface) bool { return !h.HasDefaultRoute(l) })
	switch {
	case len(addressed) > 0:
		holder = addressed[max(notManagement, 0)]
	case holder.Kind == "openvswitch":
		return "set fabric_iface to the Open vSwitch port that has this host's address"
	}
	return "fabric_iface: " + text.YAML(holder.Name)
}
