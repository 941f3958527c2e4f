package agent

import (
	"bytes"
	"encoding/binary"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

const arpWait = 50 * time.Millisecond

// findRivals asks by ARP whether another machine has a port's address, as in RFC 5227. That needs CAP_NET_RAW.
// Without it a duplicate shows only when a peer sends to the wrong machine.
func findRivals(ports []nettest.Port) {
	own, _ := net.Interfaces() // without them nothing is asked
	var asking sync.WaitGroup
	for i := range ports {
		port := &ports[i]
		at := slices.IndexFunc(own, func(link net.Interface) bool { return link.Name == port.Interface })
		if at >= 0 && port.LinkLayer == host.Ethernet && port.IP().Is4() && len(own[at].HardwareAddr) == 6 {
			asking.Go(func() { port.Rival = askForAddress(own[at], port.IP().AsSlice(), own) })
		}
	}
	asking.Wait()
}

// askForAddress returns the first MAC address that answers for ip and is not one of this host's.
func askForAddress(link net.Interface, ip []byte, own []net.Interface) string {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	socket := os.NewFile(uintptr(fd), "arp")
	defer socket.Close()
	everyone := &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16([]byte{0x08, 0x06}), Ifindex: link.Index,
		Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	}
	// Ethernet, IPv4, the sizes of their addresses, and "request". A sender address of zero changes nobody's table.
	request := slices.Concat([]byte{0, 1, 8, 0, 6, 4, 0, 1}, link.HardwareAddr, make([]byte, 4+6), ip)
	if unix.Bind(fd, everyone) != nil || unix.Sendto(fd, request, 0, everyone) != nil {
		return ""
	}
	const senderMAC, senderIP = 8, 14
	reply := make([]byte, len(request))
	_ = socket.SetReadDeadline(time.Now().Add(arpWait))
	for {
		size, err := socket.Read(reply)
		if err != nil {
			return ""
		}
		mac := net.HardwareAddr(reply[senderMAC:senderIP])
		isOwn := slices.ContainsFunc(own, func(link net.Interface) bool { return bytes.Equal(link.HardwareAddr, mac) })
		if size == len(reply) && bytes.HasPrefix(reply[senderIP:], ip) && !isOwn {
			return mac.String()
		}
	}
}
