package endpoint

import (
	"bytes"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// cpuWaits reads how long the thread that opened it has been ready to run without a CPU to run on.
type cpuWaits struct{ fd int }

func openCPUWaits() cpuWaits {
	fd, _ := unix.Open("/proc/thread-self/schedstat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return cpuWaits{fd}
}

// wakeUp is what even an idle CPU takes to start a thread that has slept. It is no sign of a shortage.
const wakeUp = 15 * time.Microsecond

// total only has a meaning as the difference of two calls. It is 0 on a kernel that does not keep the figures.
func (c cpuWaits) total() time.Duration {
	var buffer [96]byte
	size, _ := unix.Pread(c.fd, buffer[:], 0)
	fields := bytes.Fields(buffer[:max(size, 0)]) // time on a CPU, time in its queue, turns
	if len(fields) < 3 {
		return 0
	}
	nanoseconds, _ := strconv.ParseInt(string(fields[1]), 10, 64)
	turns, _ := strconv.ParseInt(string(fields[2]), 10, 64)
	return time.Duration(nanoseconds) - time.Duration(turns)*wakeUp
}

// observeSockets asks the kernel about this process's TCP connections, whichever library made them.
func observeSockets() nettest.Sockets {
	var sockets nettest.Sockets
	var most uint64
	entries, _ := os.ReadDir("/proc/self/fd") // without it nothing is observed
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			continue
		}
		sockets.Packets += uint64(info.Data_segs_out)
		// A packet that the peer got twice was late, not lost.
		sockets.Retransmits += uint64(info.Total_retrans - min(info.Dsack_dups, info.Total_retrans))
		if info.Bytes_acked > most {
			most, sockets.Interface = info.Bytes_acked, egress(fd)
		}
	}
	return sockets
}

// egress is the interface that a connected socket's packets leave by.
func egress(fd int) string {
	local, _ := unix.Getsockname(fd)
	remote, _ := unix.Getpeername(fd)
	device, _ := unix.GetsockoptString(fd, unix.SOL_SOCKET, unix.SO_BINDTODEVICE)
	if ipOf(remote) == nil {
		return ""
	}
	routes, err := netlink.RouteGetWithOptions(ipOf(remote), &netlink.RouteGetOptions{SrcAddr: ipOf(local), Oif: device})
	if err != nil || len(routes) == 0 {
		return ""
	}
	link, err := netlink.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return ""
	}
	return link.Attrs().Name
}

func ipOf(address unix.Sockaddr) net.IP {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return a.Addr[:]
	case *unix.SockaddrInet6:
		return a.Addr[:]
	}
	return nil
}
