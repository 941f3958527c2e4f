package daos

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
)

// checkPorts fails if another program holds one of the engine's TCP ports, for which the engine itself gives only
// "Transport layer mercury error". The ports of RDMA-CM cannot be tried this way.
func checkPorts(first netip.AddrPort) error {
	if !first.IsValid() || first.Port() == 0 {
		return nil
	}
	for i := range uint16(config.DAOSEnginePorts) {
		port := first.Port() + i
		listener, err := net.Listen("tcp", netip.AddrPortFrom(first.Addr(), port).String())
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("port %d is held by %s, and daos_engine needs %d-%d: stop that, or set another "+
				"fabric_iface_port", port, portHolder(port), first.Port(), first.Port()+config.DAOSEnginePorts-1)
		}
		if err == nil {
			listener.Close()
		}
	}
	return nil
}

// portHolder names the process that has a TCP port, as far as this user may know.
func portHolder(port uint16) string {
	sockets := map[string]bool{}
	for _, family := range []uint8{syscall.AF_INET, syscall.AF_INET6} {
		all, _ := netlink.SocketDiagTCP(family) // without the list, the holder has no name
		for _, socket := range all {
			if socket.ID.SourcePort == port {
				sockets[fmt.Sprintf("socket:[%d]", socket.INode)] = true
			}
		}
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); sockets[target] {
			process := filepath.Dir(filepath.Dir(descriptor))
			name, _ := os.ReadFile(process + "/comm")
			return fmt.Sprintf("%q (process %s)", strings.TrimSpace(string(name)), filepath.Base(process))
		}
	}
	return "another program"
}
