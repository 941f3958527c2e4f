package provider

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// BarePort is the Kind of the stand-in interface of an RDMA port that has none, such as EFA's.
const BarePort = "rdma"

// Host joins the kernel's facts with one answer of the libraries.
type Host struct {
	*host.Facts
	host.Answer
	// Inferred is set when no library was asked, and the drivers say what one would offer.
	Inferred bool
	// Links are the interfaces, then a stand-in for each RDMA port without one.
	Links []host.Interface

	links   map[string]int
	masters map[string]string // the bond or bridge of each member
	ports   map[host.PortID]*host.Port
	offered map[offerKey][]host.Offer
}

type offerKey struct {
	library Library
	device  string
}

// On prepares facts for questions about an engine whose libraries see env.
func On(facts *host.Facts, env []string) *Host {
	h := &Host{
		Facts: facts, Answer: facts.AnswerFor(env), Inferred: len(facts.Answers) == 0, Links: slices.Clone(facts.Interfaces),
		links: map[string]int{}, masters: map[string]string{}, ports: map[host.PortID]*host.Port{}, offered: map[offerKey][]host.Offer{},
	}
	if h.Inferred {
		h.Answer = infer(facts)
	}
	tied := map[host.PortID]bool{}
	for i, link := range h.Links {
		h.links[link.Name], tied[link.Port] = i, true
		for _, member := range link.Lower {
			if link.Kind == "bond" || link.Kind == "bridge" {
				h.masters[member] = link.Name
			}
		}
	}
	for i := range facts.Ports {
		port := &facts.Ports[i]
		h.ports[port.ID] = port
		if !tied[port.ID] {
			h.addBarePort(port)
		}
	}
	for _, library := range []Library{UCX, Libfabric} {
		for _, offer := range h.Library(library).Offers {
			key := offerKey{library, offer.Device}
			h.offered[key] = append(h.offered[key], offer)
		}
	}
	return h
}

func (h *Host) addBarePort(port *host.Port) {
	link := host.Interface{Name: port.ID.Device, Kind: BarePort, Class: host.ClassInfiniBand, Hardware: port.Hardware, Port: port.ID}
	if _, taken := h.links[link.Name]; taken { // by the card's first port
		link.Name = port.ID.String()
	}
	if port.LinkLayer == host.Ethernet || port.LinkLayer == host.EFA {
		link.Class = host.ClassEthernet
	}
	h.links[link.Name], h.links[port.ID.String()] = len(h.Links), len(h.Links)
	h.Links = append(h.Links, link)
}

// Library is what a library said. One that was not asked counts as absent.
func (h *Host) Library(library Library) host.Library {
	answer := map[Library]*host.Library{UCX: h.UCX, Libfabric: h.Libfabric}[library]
	if answer == nil {
		return host.Library{Absent: true}
	}
	return *answer
}

// Port returns the RDMA port with that ID, or nil.
func (h *Host) Port(id host.PortID) *host.Port { return h.ports[id] }

// Interface returns the link of that name, or the zero value.
func (h *Host) Interface(name string) host.Interface {
	if i, ok := h.links[name]; ok {
		return h.Links[i]
	}
	return host.Interface{}
}

// Link finds the interface that a config names.
func (h *Host) Link(name string) (host.Interface, *finding.Finding) {
	if i, ok := h.links[name]; ok {
		return h.Links[i], nil
	}
	var usable []string
	for _, link := range h.Links {
		if link.Port.Device == name || link.Port.String() == name {
			return link, problem(CodeNoInterface, "%s is an RDMA device, and fabric_iface takes its interface", name).fix("fabric_iface: %s", text.YAML(link.Name))
		}
		if link.Class != host.ClassLoopback && h.linkProblem(link) == nil {
			usable = append(usable, link.Name)
		}
	}
	bad := problem(CodeNoInterface, "this host has no interface %.40q", name)
	if len(usable) == 0 {
		return host.Interface{}, bad.fix("no interface is up with an address; `daos_server network scan -v` says why")
	}
	bad.Message += "; it has " + strings.Join(usable[:min(len(usable), 12)], ", ")
	if len(usable) > 12 {
		bad.Message += " and more"
	}
	if guess, ok := text.Closest(name, usable); ok {
		return host.Interface{}, bad.fix("did you mean %s?", guess)
	}
	return host.Interface{}, bad.fix("set fabric_iface to one of them")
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
