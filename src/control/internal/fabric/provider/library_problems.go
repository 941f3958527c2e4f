package provider

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Title is the library's own name.
func (l Library) Title() string {
	switch l {
	case UCX:
		return "UCX"
	case Libfabric:
		return "libfabric"
	}
	return ""
}

// infoTool is the library's own program that lists its devices.
func (l Library) infoTool() string {
	if l == UCX {
		return "`ucx_info -d`"
	}
	return "`fi_info`"
}

// LibraryProblem says why a library offers nothing at all, if so.
func (h *Host) LibraryProblem(library Library) *finding.Finding {
	switch answer := h.Library(library); {
	case library == Builtin:
	case answer.Absent:
		return new(finding.New(finding.Error, CodeLibraryMissing, "%s is not installed", library.Title()).
			WithFix("install it, or add LD_LIBRARY_PATH=DIR to each engine's env_vars"))
	case answer.Failure != "":
		return new(finding.New(finding.Error, CodeLibraryFailed, "%s gave no answer: %s", library.Title(), answer.Failure).
			WithFix("see whether %s works, and repair or reinstall the library", library.infoTool()))
	}
	return nil
}

// whyNoTCP explains a healthy interface that the library does not list.
func (h *Host) whyNoTCP(f Fabric) *finding.Finding {
	library := f.Provider.Library()
	answer := h.Library(library)
	switch {
	case !slices.Contains(answer.Components, "tcp"):
		return h.lacksComponent(f, "tcp")
	case library == UCX && f.Link.Kind == "bridge":
		return new(finding.New(finding.Error, CodeUnavailable,
			"UCX %s passes over bridges such as %s", answer.Version, f.Link.Name).
			WithFix("add UCX_TCP_BRIDGE_ENABLE=y to the engine's env_vars"))
	case library == UCX && f.Address.Addr().IsLinkLocalUnicast():
		return new(finding.New(finding.Error, CodeNoAddress,
			"%s has only an address in 169.254/16, which UCX %s passes over", f.Link.Name, answer.Version).
			WithFix("%s", h.ReplaceAddressFix(f.Link, f.Address)))
	case !f.Provider.RXM() && slices.Contains(h.transports(library, f.Link.Name), "tcp;ofi_rxm"):
		return new(finding.New(finding.Error, CodeUnavailable,
			"libfabric %s has no plain tcp provider for reliable datagrams; that needs 1.18", answer.Version).
			WithFix("provider: ofi+tcp;ofi_rxm"))
	}
	return h.notListed(library, f.Link.Name)
}

// whyNoIB explains a healthy port that the library does not offer, from the outermost layer in.
func (h *Host) whyNoIB(f Fabric, port *host.Port) *finding.Finding {
	library, device := f.Provider.Library(), f.Provider.device(port)
	component, _, _ := strings.Cut(f.Provider.Selector(), ";")
	if library == UCX {
		component = string(IB)
	}
	offered := h.transports(library, device)
	needsRDMACM := library == Libfabric && port.LinkLayer != host.EFA
	switch {
	case !slices.Contains(h.Library(library).Components, component):
		return h.lacksComponent(f, component)
	case port.NodeProblem != "":
		return new(finding.New(finding.Error, CodeDeviceNode, "%s cannot be opened: %s", port.ID.Device, port.NodeProblem).
			WithFix("%s", nodeFix("ib_uverbs", port.DeniedNode)))
	case needsRDMACM && h.RDMACMProblem != "":
		return h.RDMACMNodeProblem()
	case offered == nil && f.RoCE() && len(port.GIDs) == 0:
		// Older snapshots do not say whether a table was empty or unread, but a library that skips the port tells.
		return h.emptyGIDTable(port)
	case library == UCX && offered != nil:
		return new(finding.New(finding.Error, CodeUnavailable,
			"%s has only %s, so not %s", device, strings.Join(offered, ", "), f.Provider.Name).
			WithFix("provider: ucx+all"))
	case offered != nil:
		return h.notListed(library, device+" through "+f.Link.Name)
	case needsRDMACM:
		bad := h.notListed(library, device)
		return new(bad.WithFix("see that /dev/infiniband/rdma_cm exists (modprobe rdma_ucm); if it does, %s", bad.Fix))
	}
	return h.notListed(library, device)
}

// RDMACMNodeProblem says why no program of this user can connect through RDMA-CM, if that is known to be so.
func (h *Host) RDMACMNodeProblem() *finding.Finding {
	if h.RDMACMProblem == "" {
		return nil
	}
	return new(finding.New(finding.Error, CodeRDMACM,
		"Mercury and libfabric connect through RDMA-CM, which cannot be opened: %s", h.RDMACMProblem).
		WithFix("%s", nodeFix("rdma_ucm", h.DeniedRDMACM)))
}

// nodeFix opens a file of /dev/infiniband to this user: by its mode if that denies it, and otherwise by its module.
func nodeFix(module, denied string) string {
	const why = "  # the kernel's default; look for a udev rule that changed it"
	switch denied {
	case "":
		return "modprobe " + module + "  # a container must be given " + host.RDMANodes
	case host.RDMANodes:
		return "chmod 0755 " + denied + why
	}
	return "chmod 0666 " + text.Shell(denied) + why
}

func (h *Host) lacksComponent(f Fabric, component string) *finding.Finding {
	library := f.Provider.Library()
	bad := finding.New(finding.Error, CodeLibraryLacksPart, "%s %s has no %s module, which %s needs here",
		library.Title(), h.Library(library).Version, component, f.Provider.Name)
	if f.Component == TCP {
		return new(bad.WithFix("install a build that has it"))
	}
	return new(bad.WithFix(
		"install a build that has it, with rdma-core; or choose tcp outright with provider: %s+tcp", library))
}

// maxComplaints is how many of a library's own messages a finding repeats.
const maxComplaints = 3

func (h *Host) notListed(library Library, device string) *finding.Finding {
	bad := finding.New(finding.Error, CodeLibraryBlind,
		"the kernel has %s, but %s does not list it", device, library.Title())
	if complaints := h.Library(library).Complaints; len(complaints) > 0 {
		bad.Message += " and says: " + strings.Join(complaints[:min(len(complaints), maxComplaints)], "; ")
	}
	return new(bad.WithFix(
		"run %s under the engine's env_vars; for RDMA, install the card's user-space driver (ibverbs-providers)",
		library.infoTool()))
}
