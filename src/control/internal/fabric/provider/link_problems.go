package provider

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const pickFromScan = "pick a provider and an interface that `daos_server network scan -p all` lists"

// nameProblem refuses a name that the engine would read as a list, a pattern or another name.
func (h *Host) nameProblem(p Provider, link host.Interface) *finding.Finding {
	special := ",\uFFFD"
	if p.Library() == UCX {
		special += "^*?["
	}
	if !strings.ContainsAny(link.Name, special) {
		return nil
	}
	bad := finding.New(finding.Error, CodeBadName, "the name %q cannot be passed to an engine as one device", link.Name)
	if h.carriesDefaultRoute(link) {
		return new(bad.WithFix("rename it from the console: it also carries this host's default route"))
	}
	name := h.newName(link, special)
	return new(bad.WithFix("%s  # then set fabric_iface: %s", h.restart(link, name), name))
}

// newName is a free name for link, and not that of an earlier interface whose name has one of the special characters.
func (h *Host) newName(link host.Interface, special string) string {
	n := 0
	for _, other := range h.Interfaces {
		for h.byName[fmt.Sprint("fabric", n)] != nil {
			n++
		}
		if other.Name == link.Name {
			break
		}
		if strings.ContainsAny(other.Name, special) {
			n++
		}
	}
	return fmt.Sprint("fabric", n)
}

// bridgeProblem refuses a port that leads only to the NVSwitches of a GPU board.
func bridgeProblem(port *host.Port) *finding.Finding {
	if port == nil || !port.NVSwitchBridge {
		return nil
	}
	return new(finding.New(finding.Error, CodeUnavailable,
		"%s leads only to this board's NVSwitches, and to no other host", port.ID).WithFix(pickFromScan))
}

// hardwareProblem is about an interface that is the wrong kind for an RDMA provider.
func (h *Host) hardwareProblem(f Fabric, port *host.Port) *finding.Finding {
	var cause string
	fix := pickFromScan
	switch {
	case f.Link.Enslaved():
		return h.memberProblem(f.Link)
	case port == nil && f.Link.Class == host.ClassInfiniBand:
		cause = f.Link.Name + " is an IPoIB interface, but sysfs shows no RDMA port behind it"
		fix = "expose the RDMA device to this host or container, or choose tcp with provider: ucx+tcp"
	case port == nil:
		cause = f.Link.Name + " has no RDMA device"
	case f.Provider.Library() == UCX && !ucxSupports(port):
		cause = fmt.Sprintf("UCX does not support %s, which is iWARP or usNIC", port.ID)
	case f.Provider.EFAOnly && port.LinkLayer != host.EFA:
		cause = fmt.Sprintf("%s is not an EFA device", port.ID)
	case !f.Provider.EFAOnly && f.Provider.Library() == Libfabric && f.Link.Kind == BarePort:
		cause = fmt.Sprintf("libfabric's verbs provider needs an IP interface, and %s has none in use", port.ID)
		if port.LinkLayer == host.InfiniBand {
			fix = h.IPoIBFix(port)
		}
	default:
		return nil
	}
	return new(finding.New(finding.Error, CodeUnavailable, "%s", cause).WithFix("%s", fix))
}

// IPoIBFix says how to give an IP address to an InfiniBand port that a config names by its device.
func (h *Host) IPoIBFix(port *host.Port) string {
	link, found := h.InterfaceOf(port)
	if !found {
		return "modprobe ib_ipoib  # then give the new interface an address, and name it in fabric_iface"
	}
	return h.moveFix(link)
}

// moveFix puts an engine on link, after switching that on and giving it an address if it lacks either.
func (h *Host) moveFix(link host.Interface) string {
	line := "fabric_iface: " + text.YAML(link.Name)
	commands, note, _ := strings.Cut(h.AddressFix(link), "  # ")
	if commands == "" {
		return line
	}
	if note != "" {
		note += ", "
	}
	return fmt.Sprintf("%s  # %sthen set %s", commands, note, line)
}

// wireProblem looks at an InfiniBand port before its interface, which has no carrier while the port is not ACTIVE.
func (h *Host) wireProblem(link host.Interface, port *host.Port) *finding.Finding {
	bad := h.linkProblem(link)
	// On Ethernet it is the other way round: the port follows the interface.
	if bad != nil && (bad.Code == CodeLinkDown || port.LinkLayer == host.Ethernet) {
		return bad
	}
	return cmp.Or(h.PortProblem(port), bad)
}

// PortProblem says why port is not ACTIVE, if it is known not to be.
func (h *Host) PortProblem(port *host.Port) *finding.Finding {
	bad := stateProblem(port)
	link, found := h.InterfaceOf(port)
	switch {
	case bad == nil || !found || port.LinkLayer != host.Ethernet:
		return bad
	case link.State == host.LinkDown:
		return new(finding.New(finding.Error, CodePortDown, "%s is %s because %s is down", port.ID, port.State, link.Name).
			WithFix("ip link set dev %s up", text.Shell(link.Name)))
	}
	return new(bad.WithFix("ethtool %s", text.Shell(link.Name)))
}

// stateProblem judges the port alone, without its interface.
func stateProblem(port *host.Port) *finding.Finding {
	device, number := text.Shell(port.ID.Device), port.ID.Number
	down := finding.New(finding.Error, CodePortDown, "%s is %s (physical state %s): check its cable and switch port",
		port.ID, port.State, cmp.Or(port.PhysicalState, "unknown"))
	switch {
	case port.State == host.PortActive || port.State == "":
		return nil
	case port.LinkLayer == host.Ethernet: // its driver also reports a lost carrier as Disabled
		return new(finding.New(finding.Error, CodePortDown, "%s is %s: check its cable and switch port", port.ID, port.State).
			WithFix("rdma link show %s/%d  # then run ethtool on its netdev", device, number))
	case awaitsManager(port):
		return new(finding.New(finding.Error, CodeNoSubnetManager,
			"%s is in state %s: it has a link, but no subnet manager has made it ACTIVE", port.ID, port.State).
			WithFix("%s", managerFix(port)))
	case port.OmniPath():
		return new(down.WithFix("opainfo"))
	case port.PhysicalState == "Disabled":
		return new(finding.New(finding.Error, CodePortDown,
			"%s is %s: the port is disabled, or has no cable", port.ID, port.State).
			WithFix("ibportstate -C %s -P %d -D 0 %[2]d enable", device, number))
	}
	return new(down.WithFix("ibstat %s %d", device, number))
}

func awaitsManager(port *host.Port) bool { return port.State == "INIT" || port.State == "ARMED" }

// managerFix only asks for the manager. A second one, with default partitions, could take over a live fabric.
func managerFix(port *host.Port) string {
	ask := fmt.Sprintf("sminfo -C %s -P %d", text.Shell(port.ID.Device), port.ID.Number)
	switch {
	case port.OmniPath():
		return "opainfo  # only if the fabric has no manager at all, start opafm on one host"
	case port.State == "ARMED":
		return ask + "  # a manager has begun to set the port up; see its log"
	}
	return ask + "  # only if other hosts find no manager either, start opensm on one host"
}

func (h *Host) linkProblem(link host.Interface) *finding.Finding {
	addressed := len(link.Routable()) > 0
	switch {
	case link.Kind == BarePort:
	case link.Enslaved():
		return h.memberProblem(link)
	case link.State == host.LinkDown:
		return new(finding.New(finding.Error, CodeLinkDown, "%s is down", link.Name).WithFix("%s", h.AddressFix(link)))
	case link.State == host.LinkNoCarrier:
		return h.noCarrier(link)
	case h.AddressesKnown && !addressed:
		lack := "no IP address"
		if len(link.Addresses) > 0 {
			lack = "only a link-local IP address"
		}
		return new(finding.New(finding.Error, CodeNoAddress, "%s has %s", link.Name, lack).
			WithFix("%s", h.AddressFix(link)))
	}
	return nil
}

// bringUp starts with the interfaces under link: the kernel refuses to bring up a VLAN whose parent is down.
func (h *Host) bringUp(link host.Interface) string {
	var commands []string
	for _, layer := range slices.Backward(h.Stack(link)) {
		if layer.State == host.LinkDown {
			commands = append(commands, fmt.Sprintf("ip link set dev %s up", text.Shell(layer.Name)))
		}
	}
	return strings.Join(commands, " && ")
}

// noCarrier blames what lies under the interface, where that is the cause.
func (h *Host) noCarrier(link host.Interface) *finding.Finding {
	for _, lower := range h.Stack(link)[1:] {
		if lower.State == host.LinkDown {
			bad := finding.New(finding.Error, CodeLinkDown, "%s has no carrier because %s is down", link.Name, lower.Name)
			return new(bad.WithFix("%s", h.AddressFix(link)))
		}
	}
	if port := h.ports[link.Port]; port != nil && port.LinkLayer == host.InfiniBand && h.PortProblem(port) != nil {
		return h.PortProblem(port)
	}
	return new(finding.New(finding.Error, CodeNoCarrier, "%s has no carrier: check its cable and switch port", link.Name).
		WithFix("ethtool %s", text.Shell(link.Name)))
}

const trialNote = "an address for trials; use your site's own"

// addTrialAddress is a command that gives link an address of the range that RFC 2544 keeps for network tests. That
// hides no real network, and the address is most likely this interface's alone.
func (h *Host) addTrialAddress(link host.Interface) string {
	subnet := netip.MustParsePrefix("198.18.0.0/16")
	if h.subnets[subnet] {
		subnet = netip.MustParsePrefix("198.19.0.0/16")
	}
	n := crc32.ChecksumIEEE([]byte(h.Hostname + "/" + link.Name))
	addr := subnet.Addr().As4()
	addr[2] = byte(n >> 8)
	addr[3] = byte(1 + n%254)
	return fmt.Sprintf("ip address add %s/%d dev %s", netip.AddrFrom4(addr), subnet.Bits(), text.Shell(link.Name))
}

// ReplaceAddressFix takes an unusable address from link, and gives it one for trials if it has no other.
func (h *Host) ReplaceAddressFix(link host.Interface, address netip.Prefix) string {
	if h.HasDefaultRoute(link) {
		return fmt.Sprintf("give %s another address from the console: it also carries this host's default route", link.Name)
	}
	remove := fmt.Sprintf("ip address del %s dev %s", address, text.Shell(link.Name))
	if len(link.Routable()) > 1 {
		return remove
	}
	return fmt.Sprintf("%s && %s  # %s", remove, h.addTrialAddress(link), trialNote)
}

// AddressFix switches link on and gives it an address for trials, as far as it lacks either.
func (h *Host) AddressFix(link host.Interface) string {
	up := h.bringUp(link)
	switch {
	case len(link.Routable()) > 0 || !h.AddressesKnown:
		return up
	case up != "":
		up += " && "
	}
	return fmt.Sprintf("%s%s  # %s", up, h.addTrialAddress(link), trialNote)
}
