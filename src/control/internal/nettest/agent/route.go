package agent

import (
	"errors"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// lookUpRoute asks the kernel which way the port's library would send to an address, and who answers there.
func lookUpRoute(port nettest.Port, to netip.Addr) nettest.Route {
	options := new(netlink.RouteGetOptions)
	if port.Binding != topology.Unbound {
		options.SrcAddr = port.IP().AsSlice()
	}
	if port.IsRDMA() {
		options.Oif = port.Interface
	}
	routes, err := netlink.RouteGetWithOptions(to.AsSlice(), options)
	if err != nil || len(routes) == 0 {
		// These are the answers for no route, and for the kinds unreachable, prohibit and blackhole.
		none := errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH) || errors.Is(err, unix.EACCES) ||
			errors.Is(err, unix.EINVAL)
		return nettest.Route{Known: none}
	}
	route := nettest.Route{Known: true, Interface: interfaceName(routes[0].LinkIndex)}
	next := net.IP(to.AsSlice())
	if routes[0].Gw != nil {
		next, route.Gateway = routes[0].Gw, routes[0].Gw.String()
	}
	neighbours, _ := netlink.NeighList(routes[0].LinkIndex, netlink.FAMILY_ALL) // an interrupted listing still has most
	// Only an entry that was learnt from an answer shows that some machine has the address.
	const unanswered = unix.NUD_FAILED | unix.NUD_INCOMPLETE | unix.NUD_PERMANENT | unix.NUD_NOARP
	for _, n := range neighbours {
		if n.IP.Equal(next) && n.State&unanswered == 0 {
			route.NextMAC = n.HardwareAddr.String()
		}
	}
	return route
}

// interfaceName is empty for an index that names none.
func interfaceName(index int) string {
	if index == 0 {
		return ""
	}
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return ""
	}
	return link.Attrs().Name
}
