package check

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// RDMA that goes unused, or that real engines could not connect through.
const (
	codeRDMAUnused    finding.Code = "rdma-unused"
	codeUnaccelerated finding.Code = "library-unaccelerated"
	codeUnsuited      finding.Code = "provider-unsuited"
	codeWithoutIP     finding.Code = "rdma-without-ip"
	codeZeroGUID      finding.Code = "node-guid-zero"
)

var rdmaRules = []rule{rdmaUnused, libraryUnaccelerated, providerUnsuited, rdmaWithoutIP, rdmaCMMissing, zeroNodeGUID}

// adviceFor is the provider that `config generate` would first try on a port, or nothing.
func adviceFor(port *host.Port) provider.Provider {
	for _, p := range provider.Preferred(false) {
		if !p.EFAOnly && p.Suits(port) {
			return p
		}
	}
	return provider.Provider{}
}

func rdmaUnused(s subject) finding.List {
	f := s.Fabric
	switch port := s.Host.Port(f.Link.Port); {
	case f.Component != provider.TCP:
	case port == nil && f.Link.Hardware.Driver == "mlx5_core":
		return finding.List{finding.New(finding.Info, codeRDMAUnused,
			"%s uses tcp on %s: its card can do RDMA, but the kernel shows no RDMA device", f.Provider.Name, f.Link.Name).
			WithFix("modprobe mlx5_ib")}
	case port == nil || port.State != host.PortActive || port.NodeType != "CA" || port.NoGIDs:
	case adviceFor(port).Component != provider.TCP:
		return finding.List{finding.New(finding.Info, codeRDMAUnused,
			"%s uses tcp on %s, which has the RDMA port %s", f.Provider.Name, f.Link.Name, port.ID).
			WithFix("provider: %s", adviceFor(port).Name)}
	}
	return nil
}

func libraryUnaccelerated(s subject) finding.List {
	if !s.Fabric.Multirail() || !strings.HasPrefix(s.Fabric.Ports[0].Hardware.Driver, "mlx5_core") {
		return nil
	}
	ucx := s.Host.Library(provider.UCX)
	if slices.ContainsFunc(ucx.Offers, func(o host.Offer) bool { return strings.HasSuffix(o.Transport, "_mlx5") }) {
		return nil
	}
	return finding.List{finding.New(finding.Warning, codeUnaccelerated,
		"UCX %s has only its generic verbs transports for this host's mlx5 cards: "+
			"install its mlx5 module (ucx-ib-mlx5), or a build with it", ucx.Version).
		WithFix("ucx_info -b | grep -i mlx5")}
}

func providerUnsuited(s subject) finding.List {
	f := s.Fabric
	if !f.Multirail() || f.Provider.Suits(f.Ports[0]) {
		return nil
	}
	return finding.List{finding.New(finding.Warning, codeUnsuited,
		"%s is an Omni-Path port, and DAOS supports only libfabric there", f.Ports[0].ID).
		WithFix("provider: %s", adviceFor(f.Ports[0]).Name)}
}

// usesRDMACM reports whether a real engine would connect through RDMA-CM. EFA has none.
func (s subject) usesRDMACM() bool {
	return s.Fabric.Component == provider.IB && s.Fabric.LinkLayer() != host.EFA
}

func rdmaWithoutIP(s subject) finding.List {
	f := s.Fabric
	if !s.usesRDMACM() || f.LinkLayer() != host.InfiniBand || f.Link.Kind != provider.BarePort || !s.Host.AddressesKnown {
		return nil
	}
	return finding.List{finding.New(finding.Warning, codeWithoutIP,
		"%s has no IPoIB address: UCX itself needs none, but Mercury, and so DAOS, connects through one", f.Ports[0].ID).
		WithFix("%s", s.Host.IPoIBFix(f.Ports[0]))}
}

func rdmaCMMissing(s subject) (found finding.List) {
	if !s.usesRDMACM() || s.Fabric.Link.Kind == provider.BarePort {
		return nil
	}
	if bad := s.Host.RDMACMNodeProblem(); bad != nil {
		found.Add(*bad)
	}
	if library := s.Host.Library(s.Fabric.Provider.Library()); library.NoRDMACM {
		found.Add(finding.New(finding.Error, provider.CodeRDMACM,
			"UCX %s does not load its rdmacm module, through which Mercury connects on RDMA", library.Version).
			WithFix("install that module (ucx-rdmacm) and librdmacm, and see that UCX_MODULES does not leave it out"))
	}
	return found
}

func zeroNodeGUID(s subject) finding.List {
	if !s.usesRDMACM() || s.Fabric.Ports[0].NodeGUID != host.ZeroGUID {
		return nil
	}
	setting := "a node_guid (ip link set PF vf N node_guid GUID)"
	if s.Fabric.RoCE() {
		setting = "a MAC address (ip link set PF vf N mac MAC)"
	}
	return finding.List{finding.New(finding.Warning, codeZeroGUID,
		"%s has a node GUID of zero, which has been seen to break RDMA-CM, and so every engine's connections",
		s.Fabric.Ports[0].ID.Device).
		WithFix("on the card's own host, give the virtual function %s, and bind its driver again", setting)}
}
