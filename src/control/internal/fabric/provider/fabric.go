package provider

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Options are a site's choices that change which devices an engine opens.
type Options struct {
	SingleRail bool
	Rails      []string   // interfaces or device:port names; empty takes every fitting port
	IPv6       bool       // use IPv6 although the interface also has IPv4
	GIDIndex   *int       // instead of the interface's own
	PKey       *host.PKey // instead of the interface's own
	// Client is set for a process that talks only to engines. They are full members, so it may be a limited one.
	Client bool
}

// Fabric is a provider on an interface: the devices and the addressing that an engine gets.
type Fabric struct {
	Provider   Provider
	Link       host.Interface
	Component  Component
	Devices    []string // the library's names: several only for UCX on ib, the interface's own first
	Transports []string
	Address    netip.Prefix // invalid if unknown, and for a bare port

	Ports []*host.Port // behind Devices, for ib
	GID   *host.GID    // on RoCE, if known
	// PinGID is set where UCX, left alone, would choose another GID.
	PinGID bool
	PKey   host.PKey // on InfiniBand, without the membership bit; 0 if unknown

	options Options // that it was resolved with
}

// RailsNamed reports whether the site chose the rails itself.
func (f Fabric) RailsNamed() bool { return len(f.options.Rails) > 0 }

// Domain is the device name of the scan and of UCX_NET_DEVICES.
func (f Fabric) Domain() string { return strings.Join(f.Devices, ",") }

// LinkLayer is the wire that the provider's traffic takes.
func (f Fabric) LinkLayer() host.LinkLayer {
	switch {
	case f.Component == IB:
		return f.Ports[0].LinkLayer
	case f.Link.Class == host.ClassLoopback:
		return host.Loopback
	case f.Link.Class == host.ClassInfiniBand:
		return host.InfiniBand
	}
	return host.Ethernet
}

// RateGbps is the speed of the interface's own wire, or 0 if that is unknown.
func (f Fabric) RateGbps() float64 {
	if f.Component == IB {
		return f.Ports[0].RateGbps
	}
	return float64(f.Link.SpeedMbps) / 1000
}

// RoCE reports whether the traffic is RDMA over Ethernet.
func (f Fabric) RoCE() bool {
	return f.Component == IB && f.LinkLayer() == host.Ethernet && ucxSupports(f.Ports[0])
}

// NUMANode is the node of the hardware that carries the traffic, or nil.
func (f Fabric) NUMANode() *int {
	if f.Component == IB && f.Link.Hardware.NUMANode == nil && len(f.Link.Lower) < 2 {
		return f.Ports[0].Hardware.NUMANode
	}
	return f.Link.Hardware.NUMANode
}

// Resolve gives p's fabric on link, or the first cause that prevents it.
func (h *Host) Resolve(p Provider, link host.Interface, options Options) (Fabric, *finding.Finding) {
	f := Fabric{Provider: p, Link: link, Component: p.Component, options: options}
	f.Address = ChooseAddress(link, options.IPv6)
	port := h.ports[link.Port]
	if f.Component == "" {
		f.Component = TCP
		// IPoIB has a port even where sysfs hides it, and must not fall back to tcp unseen.
		if port != nil && ucxSupports(port) || port == nil && link.Class == host.ClassInfiniBand && !h.Inferred {
			f.Component = IB
		}
	}
	bad := cmp.Or(h.LibraryProblem(p.Library()), bridgeProblem(port), h.nameProblem(p, link))
	switch {
	case bad != nil:
	case f.Component == TCP:
		bad = h.resolveTCP(&f, port)
	default:
		bad = h.resolveIB(&f, port)
	}
	if bad != nil {
		return Fabric{}, bad
	}
	return f, nil
}

// ChooseAddress takes the first IPv4 address, as both libraries do, and otherwise the first IPv6 one.
func ChooseAddress(link host.Interface, ipv6 bool) netip.Prefix {
	addresses := link.Routable()
	if len(addresses) == 0 {
		return netip.Prefix{}
	}
	i := slices.IndexFunc(addresses, func(a host.Address) bool { return a.Prefix.Addr().Is6() == ipv6 })
	return addresses[max(i, 0)].Prefix
}

func (h *Host) resolveTCP(f *Fabric, port *host.Port) *finding.Finding {
	if f.Link.Kind == BarePort {
		return new(finding.New(finding.Error, CodeUnavailable,
			"%s is an RDMA port without an IP interface, so tcp cannot use it", f.Link.Name).
			WithFix("name an interface in fabric_iface"))
	}
	if bad := h.linkProblem(f.Link); bad != nil {
		return bad
	}
	if port != nil { // IPoIB's packets are in a partition too
		if bad := h.partitionProblem(*f, port, f.Link.PKey.Partition()); bad != nil {
			return bad
		}
	}
	if f.Provider.Library() == Builtin {
		f.Devices, f.Transports = []string{f.Link.Name}, []string{"tcp"}
		return nil
	}
	names := []string{f.Link.Name}
	for _, a := range f.Link.Routable() {
		names = append(names, a.Label) // libfabric names an alias's address by its label
	}
	for _, name := range names {
		f.Transports = f.Provider.pick(h.transports(f.Provider.Library(), name))
		if f.Transports != nil {
			f.Devices = []string{name}
			return nil
		}
	}
	return h.whyNoTCP(*f)
}

func (h *Host) resolveIB(f *Fabric, port *host.Port) *finding.Finding {
	if bad := h.hardwareProblem(*f, port); bad != nil {
		return bad
	}
	f.Ports = []*host.Port{port}
	if bad := h.wireProblem(f.Link, port); bad != nil {
		return bad
	}
	if bad := cmp.Or(h.chooseGID(f), h.choosePKey(f)); bad != nil {
		return bad
	}
	device := f.Provider.device(port)
	f.Transports = f.Provider.pick(h.transports(f.Provider.Library(), device))
	if f.Transports == nil || !h.bindable(*f, device) {
		return h.whyNoIB(*f, port)
	}
	f.Devices = []string{device}
	for _, rail := range h.rails(*f) {
		f.Ports = append(f.Ports, rail)
		f.Devices = append(f.Devices, rail.ID.String())
	}
	return nil
}

// device is the library's name for port.
func (p Provider) device(port *host.Port) string {
	switch {
	case p.Library() == UCX:
		return port.ID.String()
	case port.LinkLayer == host.EFA:
		return efaDomain(port.ID)
	}
	return port.ID.Device
}

// bindable is false if libfabric reaches the device only through other interfaces' addresses.
// Its domains have no port, so this is what tells the ports of one card apart.
func (h *Host) bindable(f Fabric, device string) bool {
	others := false
	for _, offer := range h.offered[offerKey{f.Provider.Library(), device}] {
		addr, err := netip.ParseAddr(offer.Address)
		if err != nil {
			continue
		}
		if f.Link.HasAddress(addr) {
			return true
		}
		others = true
	}
	return !others
}
