package provider

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// BarePort is the Kind of the stand-in interface of an RDMA port that has none, such as EFA's.
const BarePort = "rdma"

// Question is what to ask the libraries under one environment. The probe turns it into a host.Answer.
type Question struct {
	Env       []string
	Libraries []Library
}

// Host joins the kernel's facts with one answer of the libraries.
type Host struct {
	*host.Facts
	Answer host.Answer
	// Inferred is set when no library was asked, and the drivers say what one would offer.
	Inferred bool
	// Candidates are what an engine could be put on: the interfaces, then a stand-in for each RDMA port without one.
	Candidates []host.Interface

	byName  map[string]*host.Interface
	onPort  map[host.PortID][]*host.Interface // without the stand-ins
	uppers  map[string][]string               // the interfaces directly above each
	ports   map[host.PortID]*host.Port
	subnets map[netip.Prefix]bool // of all addresses
	offered map[offerKey][]host.Offer
}

type offerKey struct {
	library Library
	device  string
}

// NewHost prepares facts for questions about an engine whose libraries see env.
func NewHost(facts *host.Facts, env []string) *Host {
	h := &Host{
		Facts:      facts,
		Answer:     facts.AnswerFor(env),
		Inferred:   len(facts.Answers) == 0,
		Candidates: slices.Clone(facts.Interfaces),
		byName:     map[string]*host.Interface{},
		onPort:     map[host.PortID][]*host.Interface{},
		uppers:     map[string][]string{},
		ports:      map[host.PortID]*host.Port{},
		subnets:    map[netip.Prefix]bool{},
		offered:    map[offerKey][]host.Offer{},
	}
	if h.Inferred {
		h.Answer = infer(facts)
	}
	for i := range facts.Ports {
		h.ports[facts.Ports[i].ID] = &facts.Ports[i]
	}
	for i := range h.Candidates {
		h.byName[h.Candidates[i].Name] = &h.Candidates[i]
	}
	h.findMasters()
	h.detachAccelerators()
	for i := range h.Candidates {
		link := &h.Candidates[i]
		h.onPort[link.Port] = append(h.onPort[link.Port], link)
		for _, lower := range link.Lower {
			h.uppers[lower] = append(h.uppers[lower], link.Name)
		}
		for _, a := range link.Addresses {
			h.subnets[a.Prefix.Masked()] = true
		}
	}
	for i := range facts.Ports {
		h.addBarePort(&facts.Ports[i])
	}
	for _, library := range []Library{UCX, Libfabric} {
		for _, offer := range h.Library(library).Offers {
			key := offerKey{library, offer.Device}
			h.offered[key] = append(h.offered[key], offer)
		}
	}
	return h
}

// addBarePort lets a config name a port by its device: one that has no interface, or an InfiniBand port whose IPoIB
// interface is not in use. Only the first kind is listed in scans.
func (h *Host) addBarePort(port *host.Port) {
	links := h.onPort[port.ID]
	inUse := slices.ContainsFunc(links, func(link *host.Interface) bool {
		return link.State != host.LinkDown && (len(link.Routable()) > 0 || !h.AddressesKnown)
	})
	if len(links) > 0 && (inUse || port.LinkLayer != host.InfiniBand) {
		return
	}
	bare := &host.Interface{
		Name: port.ID.Device, Kind: BarePort, Class: host.ClassInfiniBand, Hardware: port.Hardware, Port: port.ID,
	}
	if h.byName[bare.Name] != nil { // taken by the card's first port
		bare.Name = port.ID.String()
	}
	if port.LinkLayer == host.Ethernet || port.LinkLayer == host.EFA {
		bare.Class = host.ClassEthernet
	}
	h.byName[bare.Name] = bare
	h.byName[port.ID.String()] = bare
	if len(links) == 0 {
		h.Candidates = append(h.Candidates, *bare)
	}
}

// Library is what a library said. One that was not asked counts as absent.
func (h *Host) Library(library Library) host.Library {
	switch {
	case library == UCX && h.Answer.UCX != nil:
		return *h.Answer.UCX
	case library == Libfabric && h.Answer.Libfabric != nil:
		return *h.Answer.Libfabric
	}
	return host.Library{Absent: true}
}

// Port returns the RDMA port with that ID, or nil.
func (h *Host) Port(id host.PortID) *host.Port { return h.ports[id] }

// Interface returns the interface of that name, or the zero value.
func (h *Host) Interface(name string) host.Interface {
	if link := h.byName[name]; link != nil {
		return *link
	}
	return host.Interface{}
}

// InterfaceOf returns the interface that best stands for a port: the first with an address, or else the lowest.
func (h *Host) InterfaceOf(port *host.Port) (link host.Interface, found bool) {
	links := h.onPort[port.ID]
	if len(links) == 0 {
		return host.Interface{}, false
	}
	i := slices.IndexFunc(links, func(link *host.Interface) bool { return len(link.Routable()) > 0 })
	if i < 0 {
		i = slices.IndexFunc(links, func(link *host.Interface) bool { return link.Lower == nil })
	}
	return *links[max(i, 0)], true
}

// HasDefaultRoute reports whether the host's default route leaves by the interface, which marks it as management.
func (h *Host) HasDefaultRoute(link host.Interface) bool {
	return slices.Contains(h.Routing.DefaultInterfaces(), link.Name)
}

// maxListed is how many interfaces a message names.
const maxListed = 12

// FindInterface is Interface for a name from a config, which may be wrong. It suggests none of the taken names.
func (h *Host) FindInterface(name string, taken ...string) (host.Interface, *finding.Finding) {
	if link := h.byName[name]; link != nil {
		return *link, nil
	}
	if port := h.NamedPort(name); port != nil {
		link, _ := h.InterfaceOf(port)
		bad := finding.New(finding.Error, CodeNoInterface, "%s is an RDMA device, and fabric_iface takes its interface", name)
		if link.Enslaved() {
			return link, new(bad.WithFix("%s", h.leaveMemberFix(link)))
		}
		return link, new(bad.WithFix("%s", h.moveFix(link)))
	}
	var usable []string
	for _, link := range h.Candidates {
		if link.Class != host.ClassLoopback && h.linkProblem(link) == nil {
			usable = append(usable, link.Name)
		}
	}
	bad := finding.New(finding.Error, CodeNoInterface, "this host has no interface %.40q", name)
	if len(usable) == 0 {
		const fix = "no interface is up with an address; `daos_server network scan -v` says why"
		return host.Interface{}, new(bad.WithFix(fix))
	}
	bad.Message += "; it has " + strings.Join(usable[:min(len(usable), maxListed)], ", ")
	if len(usable) > maxListed {
		bad.Message += " and more"
	}
	free := slices.DeleteFunc(usable, func(other string) bool { return slices.Contains(taken, other) })
	if guess, ok := text.Closest(name, free); ok {
		return host.Interface{}, new(bad.WithFix("did you mean %s?", guess))
	}
	if slices.ContainsFunc(taken, func(other string) bool { return h.byName[other] != nil }) {
		return host.Interface{}, new(bad.WithFix("ip link show; lspci  # see whether its card is gone, or has another name"))
	}
	return host.Interface{}, new(bad.WithFix("set fabric_iface to one of them"))
}

// NamedPort finds the port behind a name, which may be an interface, a device or "device:port". It may be nil.
func (h *Host) NamedPort(name string) *host.Port {
	if link := h.byName[name]; link != nil {
		return h.ports[link.Port]
	}
	i := slices.IndexFunc(h.Ports, func(p host.Port) bool { return p.ID.Device == name || p.ID.String() == name })
	if i < 0 {
		return nil
	}
	return &h.Ports[i]
}

// transports lists, sorted, what a library offers on a device.
func (h *Host) transports(library Library, device string) []string {
	var names []string
	for _, offer := range h.offered[offerKey{library, device}] {
		names = append(names, offer.Transport)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Offers reports whether p's library offers it on a device of that name.
func (h *Host) Offers(p Provider, device string) bool {
	return p.pick(h.transports(p.Library(), device)) != nil
}
