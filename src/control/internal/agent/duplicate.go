package agent

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// findDuplicates finds the engines' addresses that this host has although it runs no server.
func findDuplicates(links []host.Interface, info attach.Info, accessPoints []string) (findings finding.List) {
	for _, engine := range info.Engines() {
		addr := engine.Addr()
		i := slices.IndexFunc(links, func(link host.Interface) bool { return link.HasAddress(addr) })
		if i < 0 || addr.IsLoopback() {
			continue
		}
		if mayRunServer(info.ControlPorts, accessPoints) {
			return nil
		}
		findings.Add(describeDuplicate(links[i], addr, info.RunsAt(addr)))
	}
	return findings
}

func describeDuplicate(link host.Interface, addr netip.Addr, engineRuns bool) finding.Finding {
	severity := finding.Warning // the engine may be this host's own, and its server stopped
	if engineRuns {
		severity = finding.Error
	}
	return finding.New(severity, check.CodeDuplicate,
		"%s has the address %s, which is an engine's, but no server runs on this host", link.Name, addr).
		WithFix("give %s an address that no other host has", link.Name)
}

// mayRunServer is false only if nothing on this host listens on a control port.
// Stock servers do not tell theirs, so those of the access points count too.
func mayRunServer(controlPorts []uint32, accessPoints []string) bool {
	ports := map[string]bool{}
	for _, port := range controlPorts {
		ports[strconv.Itoa(int(port))] = true
	}
	for _, point := range accessPoints {
		_, port, _ := net.SplitHostPort(point)
		ports[port] = true
	}
	listens := func(socket *netlink.Socket) bool {
		return socket.State == netlink.TCP_LISTEN && ports[strconv.Itoa(int(socket.ID.SourcePort))]
	}
	ipv4, err := netlink.SocketDiagTCP(syscall.AF_INET)
	ipv6, _ := netlink.SocketDiagTCP(syscall.AF_INET6) // the host may have no IPv6
	return err != nil || slices.ContainsFunc(append(ipv4, ipv6...), listens)
}
