package probe

import (
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Listener is a TCP socket of any process that accepts connections.
type Listener struct {
	Address netip.Addr // unspecified if it listens on all
	UID     int
}

// FindListener looks for the socket that has a port. It reports false if there is none, or the kernel does not tell.
func FindListener(port uint16) (Listener, bool) {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, _ := dump(func() ([]*netlink.Socket, error) { return netlink.SocketDiagTCP(family) })
		for _, s := range sockets {
			if s.State == netlink.TCP_LISTEN && s.ID.SourcePort == port {
				address, _ := netip.AddrFromSlice(s.ID.Source)
				return Listener{address.Unmap(), int(s.UID)}, true
			}
		}
	}
	return Listener{}, false
}
