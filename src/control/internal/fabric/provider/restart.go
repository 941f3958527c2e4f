package provider

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// carriesDefaultRoute reports whether taking link down would cut off the management network.
func (h *Host) carriesDefaultRoute(link host.Interface) bool {
	return slices.ContainsFunc(h.above(link), h.HasDefaultRoute)
}

// restart is the commands that take link down and bring it up under a name, which may be its own.
// They put back the IPv6 addresses and the routes, which the kernel drops when an interface goes down.
func (h *Host) restart(link host.Interface, name string) string {
	dev := text.Shell(link.Name)
	commands := []string{fmt.Sprintf("ip link set dev %s down", dev)}
	if name != link.Name {
		commands = append(commands, fmt.Sprintf("ip link set dev %s name %s", dev, text.Shell(name)))
	}
	commands = append(commands, fmt.Sprintf("ip link set dev %s up", text.Shell(name)))
	for _, l := range h.above(link) {
		dev = text.Shell(l.Name)
		if l.Name == link.Name {
			dev = text.Shell(name)
		}
		for _, a := range l.Routable() {
			if a.Prefix.Addr().Is6() {
				commands = append(commands, fmt.Sprintf("ip address replace %s dev %s", a.Prefix, dev))
			}
		}
		commands = append(commands, h.restoreRoutes(l.Name, dev)...)
	}
	return strings.Join(commands, " && ")
}

// restoreRoutes gives the commands that add the routes of an interface to dev, but for those that the kernel makes.
func (h *Host) restoreRoutes(iface, dev string) []string {
	if h.Routing == nil {
		return nil
	}
	var onLink, byGateway []string // a gateway must be reachable before a route can name it
	for _, route := range h.Routing.Routes {
		if route.Connected || len(route.Hops) != 1 || !route.Uses(iface) {
			continue
		}
		command := fmt.Sprintf("ip route replace %s dev %s", route.To, dev)
		if route.Metric != 0 {
			command += fmt.Sprint(" metric ", route.Metric)
		}
		if route.Table != host.MainTable {
			command += fmt.Sprint(" table ", route.Table)
		}
		switch gateway := route.Hops[0].Gateway; {
		case !gateway.IsValid():
			onLink = append(onLink, command)
		case gateway.Is6() && route.To.Addr().Is4():
			byGateway = append(byGateway, fmt.Sprint(command, " via inet6 ", gateway))
		default:
			byGateway = append(byGateway, fmt.Sprint(command, " via ", gateway))
		}
	}
	return append(onLink, byGateway...)
}
