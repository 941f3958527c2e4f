package agent

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	markSize     = 8 // a small probe holds only the pair's seed
	copiesOfSize = 2
)

// prober sends and counts plain UDP packets on one port. They tell a route, a loss and an MTU from each other.
type prober struct {
	port nettest.Port
	mark []byte
	// Both are nil if the port's address cannot be bound. Nothing accepts from tcp: the kernel's answer is enough.
	udp *net.UDPConn
	tcp *net.TCPListener
}

func openProber(port nettest.Port, seed uint64, ports nettest.PortRange) *prober {
	p := &prober{port: port, mark: binary.BigEndian.AppendUint64(nil, seed)}
	tries := max(int(ports.Last)-int(ports.First)+1, 4)
	for try := 0; try < tries && port.IP().IsValid(); try++ {
		err := p.bind(uint16(min(int(ports.First)+try, int(ports.Last))))
		if !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return p
}

func (p *prober) bind(number uint16) error {
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(p.port.IP(), number)))
	if err != nil {
		return err
	}
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(tcp.Addr().(*net.TCPAddr).AddrPort()))
	if err != nil {
		tcp.Close()
		return err
	}
	p.tcp, p.udp = tcp, udp
	_ = udp.SetReadBuffer(4 << 20) // the kernel gives what it allows
	// Packets are never fragmented, and each one that arrives names its interface.
	p.control(func(fd int) {
		if p.port.IP().Is4() {
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE)
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_PKTINFO, 1)
		} else {
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_PROBE)
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO, 1)
		}
	})
	return nil
}

func (p *prober) control(use func(fd int)) {
	if raw, err := p.udp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) }) // fails only once the session has ended
	}
}

func (p *prober) close() {
	if p != nil && p.udp != nil {
		p.udp.Close()
		p.tcp.Close()
	}
}

// headerSize is that of IP and UDP together.
func (p *prober) headerSize() int {
	if p.port.IP().Is4() {
		return 20 + 8
	}
	return 40 + 8
}

// byOwnInterface makes a packet leave as RDMA would, whatever other routes there are.
func (p *prober) byOwnInterface() []byte {
	link, err := net.InterfaceByName(p.port.Interface)
	switch {
	case err != nil || !p.port.IsRDMA():
		return nil
	case p.port.IP().Is4():
		return unix.PktInfo4(&unix.Inet4Pktinfo{Ifindex: int32(link.Index), Spec_dst: p.port.IP().As4()})
	}
	return unix.PktInfo6(&unix.Inet6Pktinfo{Ifindex: uint32(link.Index), Addr: p.port.IP().As16()})
}

func (p *prober) send(probe nettest.Probe) {
	sizes := slices.Repeat([]int{p.headerSize() + markSize}, probe.Small)
	sizes = append(sizes, slices.Repeat(probe.Sizes, copiesOfSize)...)
	packet, options := make([]byte, nettest.MaxPacket), p.byOwnInterface()
	copy(packet, p.mark)
	_ = p.udp.SetWriteDeadline(time.Now().Add(time.Second))
	for _, size := range sizes {
		payload := packet[:max(min(size, nettest.MaxPacket)-p.headerSize(), markSize)]
		_, _, _ = p.udp.WriteMsgUDPAddrPort(payload, options, probe.Target) // one that cannot leave is lost
	}
}

func (p *prober) connect(ctx context.Context, probe nettest.Probe) bool {
	dialer := net.Dialer{Timeout: probe.TCP}
	from := netip.AddrPortFrom(p.port.IP(), 0)
	if p.port.Binding == topology.Unbound {
		from = netip.AddrPort{}
	}
	conn, err := dialer.DialTCP(ctx, "tcp", from, probe.Target)
	if err != nil {
		return false
	}
	conn.Close()
	return true
}

// read takes all packets that wait in the socket.
func (p *prober) read() nettest.Arrivals {
	var arrivals nettest.Arrivals
	index, mark, options := 0, make([]byte, markSize), make([]byte, 64)
	p.control(func(fd int) {
		for range 4096 { // a flood must not keep us here
			size, optionsSize, _, _, err := unix.Recvmsg(fd, mark, options, unix.MSG_DONTWAIT|unix.MSG_TRUNC)
			if err != nil {
				return
			}
			if size < markSize || !slices.Equal(mark, p.mark) {
				continue
			}
			if size == markSize {
				arrivals.Small++
			}
			arrivals.Largest = max(arrivals.Largest, size+p.headerSize())
			index = arrivalIndex(options[:optionsSize])
		}
	})
	arrivals.Interface = interfaceName(index)
	return arrivals
}

func arrivalIndex(options []byte) int {
	messages, _ := unix.ParseSocketControlMessage(options) // the kernel wrote them
	for _, m := range messages {
		switch {
		case m.Header.Level == unix.IPPROTO_IP && m.Header.Type == unix.IP_PKTINFO:
			return int(binary.NativeEndian.Uint32(m.Data))
		case m.Header.Level == unix.IPPROTO_IPV6 && m.Header.Type == unix.IPV6_PKTINFO:
			return int(binary.NativeEndian.Uint32(m.Data[net.IPv6len:]))
		}
	}
	return 0
}

// OpenProbe binds a UDP and a TCP port of the same number on a port's address.
func (a *Agent) OpenProbe(_ context.Context, request *pb.OpenProbeRequest) (*pb.OpenProbeReply, error) {
	s, err := a.session(request.Side)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || int(request.Port) >= len(s.host.Ports) {
		return nil, rpc.Errorf(rpc.CodeInvalid, "the test has no such port")
	}
	s.prober.close()
	p := openProber(s.host.Ports[request.Port], request.Seed, rpc.PortRangeFromProto(request.Ports))
	s.prober = p
	if p.udp == nil {
		return new(pb.OpenProbeReply), nil
	}
	return &pb.OpenProbeReply{Port: uint32(p.udp.LocalAddr().(*net.UDPAddr).Port)}, nil
}

func (a *Agent) prober(side *pb.TestSide) (*prober, error) {
	s, err := a.session(side)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prober == nil {
		return nil, rpc.Errorf(rpc.CodeWrongState, "no probe is open")
	}
	return s.prober, nil
}

// SendProbe sends packets or, if there are none to send, tells which way they take.
func (a *Agent) SendProbe(ctx context.Context, request *pb.SendProbeRequest) (*pb.SendProbeReply, error) {
	p, err := a.prober(request.Side)
	if err != nil {
		return nil, err
	}
	probe := rpc.ProbeFromProto(request)
	if !probe.Target.IsValid() || probe.Small+len(probe.Sizes) > nettest.MaxProbes {
		return nil, rpc.Errorf(rpc.CodeInvalid, "a probe needs a target, and has at most %d packets", nettest.MaxProbes)
	}
	connected := false
	if p.udp != nil && probe.Target.Port() != 0 {
		p.send(probe)
		connected = probe.TCP > 0 && p.connect(ctx, probe)
	}
	if probe.Small+len(probe.Sizes) > 0 {
		return new(pb.SendProbeReply), nil
	}
	return rpc.RouteToProto(lookUpRoute(p.port, probe.Target.Addr()), connected), nil
}

// ReadProbe tells which packets have arrived since it was last called.
func (a *Agent) ReadProbe(_ context.Context, side *pb.TestSide) (*pb.ProbeArrivals, error) {
	p, err := a.prober(side)
	if err != nil {
		return nil, err
	}
	if p.udp == nil {
		return new(pb.ProbeArrivals), nil
	}
	return rpc.ArrivalsToProto(p.read()), nil
}
