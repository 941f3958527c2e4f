// Package topology relates the ports of different hosts: which are on the same rail, and how each routes to the others.
package topology

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// Binding is what a library tells the kernel about a connection, and so what its route depends on.
type Binding string

// The bindings.
const (
	NoRoute     Binding = ""          // the traffic does not use IP routes
	Unbound     Binding = "unbound"   // only the destination counts
	ToAddress   Binding = "address"   // policy rules also see the port's address
	ToInterface Binding = "interface" // and routes by other interfaces are passed over, as for RDMA
)

// Port is one wire that a host's engines use.
type Port struct {
	Interface string       // empty for a rail without one
	RDMA      host.PortID  // the zero value for tcp
	Address   netip.Prefix // invalid if the port has none, or if that is unknown
	Binding   Binding
}

// Ports lists each planned port once: first the engines' own, in the engines' order, then further rails in PCI order.
func Ports(p plan.Plan) []Port {
	var ports []Port
	listed := func(port Port) bool {
		return slices.ContainsFunc(ports, func(other Port) bool {
			return other.RDMA == port.RDMA && other.Interface == port.Interface
		})
	}
	for _, e := range p.Engines {
		port := Port{Interface: e.Fabric.Link.Name, Address: e.Fabric.Address, Binding: BindingOf(e)}
		if len(e.Fabric.Ports) > 0 {
			port.RDMA = e.Fabric.Ports[0].ID
		}
		if !listed(port) {
			ports = append(ports, port)
		}
	}
	for _, e := range p.Engines {
		rails := slices.Clone(e.Fabric.Ports)
		slices.SortStableFunc(rails, func(a, b *host.Port) int { return cmp.Compare(a.Hardware.Path, b.Hardware.Path) })
		for _, rail := range rails {
			if !slices.ContainsFunc(ports, func(other Port) bool { return other.RDMA == rail.ID }) {
				ports = append(ports, railPort(e, rail))
			}
		}
	}
	return ports
}

// railPort describes a rail that no engine names.
func railPort(e plan.Engine, rail *host.Port) Port {
	port := Port{RDMA: rail.ID, Binding: BindingOf(e)}
	own := e.Fabric.Link
	for _, link := range e.Host.Interfaces {
		if link.Port != rail.ID {
			continue
		}
		address := provider.ChooseAddress(link, e.Fabric.Address.Addr().Is6())
		// An engine on a VLAN or in a partition uses the same on its other rails.
		likeOwn := link.Kind == own.Kind && link.PKey.Partition() == own.PKey.Partition()
		if port.Interface == "" || address.IsValid() && (likeOwn || !port.Address.IsValid()) {
			port.Interface, port.Address = link.Name, address
		}
	}
	return port
}

// BindingOf tells how the engine's library connects.
func BindingOf(e plan.Engine) Binding {
	f := e.Fabric
	ucx, library := f.Provider.Library() == provider.UCX, e.Host.Library(provider.UCX)
	switch {
	case f.LinkLayer() == host.Loopback || f.LinkLayer() == host.EFA:
		return NoRoute
	case f.Component == provider.IB && ucx && (f.LinkLayer() != host.Ethernet || f.GID != nil && f.GID.RoCE == 1):
		return NoRoute
	case f.Component == provider.IB:
		return ToInterface
	case ucx && library.Version != "" && !library.AtLeast(1, 18): // which first binds its sockets
		return Unbound
	}
	return ToAddress
}
