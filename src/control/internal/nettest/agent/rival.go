package agent

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

const (
	arpWait       = 50 * time.Millisecond
	arpingTimeout = 10 * time.Second // it ends by itself after one
	macSize       = 6
)

// findRivals asks by ARP whether another machine has a port's address, as in RFC 5227. That takes a raw socket, or the
// system's arping, which has the right to one. The findings say so if neither could tell.
func findRivals(ctx context.Context, ports []nettest.Port) finding.List {
	own, _ := net.Interfaces() // without them nothing is asked
	var asking sync.WaitGroup
	var unasked atomic.Bool
	for i := range ports {
		port := &ports[i]
		at := slices.IndexFunc(own, func(link net.Interface) bool { return link.Name == port.Interface })
		usesARP := at >= 0 && port.LinkLayer == host.Ethernet && port.IP().Is4() && len(own[at].HardwareAddr) == macSize
		if !usesARP || port.Down != "" {
			continue
		}
		asking.Go(func() {
			answers, err := askByRawSocket(own[at], port.IP())
			if err != nil {
				answers, err = askByArping(ctx, own[at], port.IP(), own)
			}
			if err != nil {
				unasked.Store(true)
			}
			port.Rival = firstStranger(answers, own)
		})
	}
	asking.Wait()
	if !unasked.Load() {
		return nil
	}
	return finding.List{finding.New(finding.Info, nettest.CodeDuplicatesUnasked,
		"the test could not ask by ARP here, so a duplicate address shows only if it disturbs the traffic").
		WithFix("to rule one out, run the test over --ssh as root; an ordinary user needs iputils' arping on the hosts, " +
			"and arp_ignore=1 where ports of one host share a switch")}
}

// firstStranger is the first MAC address that is not one of this host's, or nothing.
func firstStranger(answers []net.HardwareAddr, own []net.Interface) string {
	for _, mac := range answers {
		if !slices.ContainsFunc(own, func(link net.Interface) bool { return bytes.Equal(link.HardwareAddr, mac) }) {
			return mac.String()
		}
	}
	return ""
}

// askByRawSocket returns the MAC addresses that answer for ip.
func askByRawSocket(link net.Interface, ip netip.Addr) (answers []net.HardwareAddr, err error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), "arp")
	defer socket.Close()
	everyone := &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16([]byte{0x08, 0x06}), Ifindex: link.Index,
		Halen: macSize, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	}
	// Ethernet, IPv4, the sizes of their addresses, and "request". A sender address of zero changes nobody's table.
	request := slices.Concat([]byte{0, 1, 8, 0, 6, 4, 0, 1}, link.HardwareAddr, make([]byte, 4+macSize), ip.AsSlice())
	if err := errors.Join(unix.Bind(fd, everyone), unix.Sendto(fd, request, 0, everyone)); err != nil {
		return nil, err
	}
	// The socket keeps the answers, so none is missed on a busy host, as it could be with a deadline.
	time.Sleep(arpWait)
	packet := make([]byte, len(request))
	for range 4096 { // a flood must not keep us here
		size, err := unix.Read(fd, packet)
		if err != nil {
			break
		}
		if mac := arpSender(packet[:size], ip); mac != nil {
			answers = append(answers, mac)
		}
	}
	return answers, nil
}

// arpSender is the MAC address of an ARP packet's sender, if that claims to have ip.
func arpSender(packet []byte, ip netip.Addr) net.HardwareAddr {
	const senderMAC, senderIP = 8, 8 + macSize
	if len(packet) < senderIP || !bytes.HasPrefix(packet[senderIP:], ip.AsSlice()) {
		return nil
	}
	return bytes.Clone(packet[senderMAC:senderIP])
}

// askByArping is askByRawSocket for an ordinary user.
func askByArping(
	ctx context.Context, link net.Interface, ip netip.Addr, own []net.Interface,
) ([]net.HardwareAddr, error) {
	ctx, cancel := context.WithTimeout(ctx, arpingTimeout)
	defer cancel()
	program, err := exec.LookPath("arping")
	if err != nil {
		program = "/usr/sbin/arping" // which a login may not have on its PATH
	}
	arping := exec.CommandContext(ctx, program, "-D", "-c", "1", "-w", "1", "-I", link.Name, ip.String())
	arping.Env = []string{"LC_ALL=C"}
	output, _ := arping.Output() // an answer makes the exit status 1, so the output has to tell
	return parseArping(output, own)
}

var (
	arpingSent  = regexp.MustCompile(`(?m)^Sent [1-9]\d* probes`)
	arpingReply = regexp.MustCompile(`(?m)^\w+ (?:reply|request) from \S+ \[([0-9A-Fa-f:]{17})\]`)
)

// parseArping reads the output of iputils' arping. That ends at the first answer, so it proves nothing if another
// interface of this host gave it, as one on the same switch does by default.
func parseArping(output []byte, own []net.Interface) (answers []net.HardwareAddr, err error) {
	if !arpingSent.Match(output) {
		return nil, errors.New("arping sent no request")
	}
	for _, match := range arpingReply.FindAllSubmatch(output, -1) {
		if mac, err := net.ParseMAC(string(match[1])); err == nil {
			answers = append(answers, mac)
		}
	}
	if len(answers) > 0 && firstStranger(answers, own) == "" {
		return nil, errors.New("this host answered first")
	}
	return answers, nil
}
