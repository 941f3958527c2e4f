package provider

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Title is the library's own name.
func (l Library) Title() string { return map[Library]string{UCX: "UCX", Libfabric: "libfabric"}[l] }

// LibraryProblem says why a library offers nothing at all, if so.
func (h *Host) LibraryProblem(library Library) *finding.Finding {
	switch answer := h.Library(library); {
	case library == Builtin:
	case answer.Absent:
		return problem(CodeLibraryMissing, "%s is not installed", library.Title()).
			fix("install it, or add LD_LIBRARY_PATH=DIR to each engine's env_vars")
	case answer.Failure != "":
		return problem(CodeLibraryFailed, "%s gave no answer: %s", library.Title(), answer.Failure).
			fix("see whether %s works, and repair or reinstall the library", infoTool(library))
	}
	return nil
}

func infoTool(library Library) string {
	return map[Library]string{UCX: "`ucx_info -d`", Libfabric: "`fi_info`"}[library]
}

// nameProblem refuses a name that the engine would read as a list, a pattern or another name.
func nameProblem(p Provider, link host.Interface) *finding.Finding {
	special := ",\uFFFD"
	if p.Library() == UCX {
		special += "^*?["
	}
	if !strings.ContainsAny(link.Name, special) {
		return nil
	}
	return problem(CodeBadName, "the name %q cannot be passed to an engine as one device", link.Name).
		fix("ip link set dev %s name fabric0", text.Shell(link.Name))
}

// hardwareProblem is about a link that is the wrong kind for an RDMA provider.
func (h *Host) hardwareProblem(f Fabric, port *host.Port) *finding.Finding {
	const instead = "pick a pair that `daos_server network scan -p all` lists"
	wantsEFA := f.Provider.Name == "ofi+efa"
	switch {
	case port == nil && f.Link.Class == host.ClassInfiniBand:
		return problem(CodeUnavailable, "%s is an IPoIB interface, but sysfs shows no RDMA port behind it", f.Link.Name).
			fix("expose the RDMA device to this host or container, or choose tcp with provider: ucx+tcp")
	case port == nil:
		return problem(CodeUnavailable, "%s has no RDMA device", f.Link.Name).fix(instead)
	case f.Provider.Library() == UCX && !ucxSupports(port):
		return problem(CodeUnavailable, "UCX does not support %s, which is iWARP or usNIC", port.ID).fix(instead)
	case wantsEFA && port.LinkLayer != host.EFA:
		return problem(CodeUnavailable, "%s is not an EFA device", port.ID).fix(instead)
	case !wantsEFA && f.Provider.Library() == Libfabric && f.Link.Kind == BarePort:
		return problem(CodeUnavailable, "libfabric's verbs provider needs an IP interface, and %s has none", port.ID).fix(instead)
	}
	return nil
}

// wireProblem looks at the port before the interface: without a port, there is no carrier either.
func (h *Host) wireProblem(link host.Interface, port *host.Port) *finding.Finding {
	bad := h.linkProblem(link)
	// On Ethernet it is the other way round: the port follows the interface.
	if bad != nil && (bad.Code == CodeLinkDown || port.LinkLayer == host.Ethernet) {
		return bad
	}
	return firstOf(PortProblem(port), bad)
}

// PortProblem says why port is not ACTIVE, if it is known not to be.
func PortProblem(port *host.Port) *finding.Finding {
	switch {
	case port.State == host.PortActive || port.State == "":
		return nil
	case port.State == "INIT" || port.State == "ARMED":
		return problem(CodeNoSubnetManager, "%s is in state %s: it has a link, but no subnet manager has set it up", port.ID, port.State).
			fix("systemctl start opensm  # on one host of the fabric, unless a switch runs the manager")
	case port.PhysicalState == "Disabled":
		return problem(CodePortDown, "%s is %s: the port is disabled, or has no cable", port.ID, port.State).
			fix("ibportstate -C %s -P %d -D 0 %[2]d enable", text.Shell(port.ID.Device), port.ID.Number)
	}
	return problem(CodePortDown, "%s is %s (physical state %s): check its cable and switch port", port.ID, port.State, cmp.Or(port.PhysicalState, "unknown")).
		fix("ibstat %s %d", text.Shell(port.ID.Device), port.ID.Number)
}

func (h *Host) linkProblem(link host.Interface) *finding.Finding {
	dev := text.Shell(link.Name)
	switch {
	case link.Kind == BarePort:
	case link.State == host.LinkDown:
		return problem(CodeLinkDown, "%s is down", link.Name).fix("ip link set dev %s up", dev)
	case link.State == host.LinkNoCarrier:
		return h.noCarrier(link)
	case h.AddressesKnown && len(link.Routable()) == 0:
		if master := h.masters[link.Name]; master != "" {
			return problem(CodeMember, "%s is a member of %s, and has no address of its own", link.Name, master).fix("fabric_iface: %s", text.YAML(master))
		}
		lack := "no IP address"
		if len(link.Addresses) > 0 {
			lack = "only a link-local IP address"
		}
		return problem(CodeNoAddress, "%s has %s", link.Name, lack).
			fix("ip address add %s dev %s  # an address for trials; use your site's own", trialAddress(h.Hostname, link.Name), dev)
	}
	return nil
}

// trialAddress is in the range that RFC 2544 keeps for network tests, so it hides no real network, and is most likely this link's alone.
func trialAddress(hostname, link string) string {
	n := crc32.ChecksumIEEE([]byte(hostname + "/" + link))
	return fmt.Sprintf("198.18.%d.%d/16", n>>8&0xff, 1+n%254)
}

// noCarrier blames what lies under the interface, where that is the cause.
func (h *Host) noCarrier(link host.Interface) *finding.Finding {
	for _, name := range link.Lower {
		if i, ok := h.links[name]; ok && h.Links[i].State == host.LinkDown {
			return problem(CodeLinkDown, "%s has no carrier because %s is down", link.Name, name).fix("ip link set dev %s up", text.Shell(name))
		}
	}
	if port := h.ports[link.Port]; port != nil && port.LinkLayer == host.InfiniBand && PortProblem(port) != nil {
		return PortProblem(port)
	}
	return problem(CodeNoCarrier, "%s has no carrier: check its cable and switch port", link.Name).fix("ethtool %s", text.Shell(link.Name))
}

// whyNoTCP explains a healthy interface that the library does not list.
func (h *Host) whyNoTCP(f Fabric) *finding.Finding {
	library := f.Provider.Library()
	answer := h.Library(library)
	switch {
	case !slices.Contains(answer.Components, "tcp"):
		return h.lacks(f, "tcp")
	case library == UCX && f.Link.Kind == "bridge":
		return problem(CodeUnavailable, "UCX %s passes over bridges such as %s", answer.Version, f.Link.Name).
			fix("add UCX_TCP_BRIDGE_ENABLE=y to the engine's env_vars")
	case library == UCX && f.Address.Addr().IsLinkLocalUnicast():
		return problem(CodeNoAddress, "%s has only an address in 169.254/16, which UCX %s passes over", f.Link.Name, answer.Version).fix("give it a proper address")
	case f.Provider.Name == "ofi+tcp" && slices.Contains(h.transports(library, f.Link.Name), "tcp;ofi_rxm"):
		return problem(CodeUnavailable, "libfabric %s has no plain tcp provider for reliable datagrams; that needs 1.18", answer.Version).
			fix("provider: ofi+tcp;ofi_rxm")
	}
	return h.blind(library, f.Link.Name)
}

// whyNoIB explains a healthy port that the library does not offer, from the outermost layer in.
func (h *Host) whyNoIB(f Fabric, device string) *finding.Finding {
	library, port := f.Provider.Library(), f.Ports[0]
	component, _, _ := strings.Cut(f.Provider.Selector(), ";")
	if library == UCX {
		component = string(IB)
	}
	offered := h.transports(library, device)
	switch {
	case !slices.Contains(h.Library(library).Components, component):
		return h.lacks(f, component)
	case port.NodeProblem != "":
		return problem(CodeDeviceNode, "%s cannot be opened: %s", port.ID.Device, port.NodeProblem).
			fix("modprobe ib_uverbs  # and let this user, or container, read and write /dev/infiniband")
	case library == UCX && offered != nil:
		return problem(CodeUnavailable, "%s has only %s, so not %s", device, strings.Join(offered, ", "), f.Provider.Name).fix("provider: ucx+all")
	case offered != nil:
		return h.blind(library, device+" through "+f.Link.Name)
	}
	return h.blind(library, device)
}

func (h *Host) lacks(f Fabric, component string) *finding.Finding {
	library := f.Provider.Library()
	bad := problem(CodeLibraryLacksPart, "%s %s has no %s module, which %s needs here", library.Title(), h.Library(library).Version, component, f.Provider.Name)
	if f.Component == TCP {
		return bad.fix("install a build that has it")
	}
	return bad.fix("install a build that has it, with rdma-core; or choose tcp outright with provider: %s+tcp", library)
}

func (h *Host) blind(library Library, device string) *finding.Finding {
	bad := problem(CodeLibraryBlind, "the kernel has %s, but %s does not list it", device, library.Title())
	if complaints := h.Library(library).Complaints; len(complaints) > 0 {
		bad.Message += " and says: " + strings.Join(complaints[:min(len(complaints), 3)], "; ")
	}
	return bad.fix("run %s under the engine's env_vars; for RDMA, install the card's user-space driver (ibverbs-providers)", infoTool(library))
}
