package coordinator

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	rails   = 2
	portMTU = 9000
)

// fabric is simulated hosts with two Ethernet rails. Each is a real gRPC server on a loopback address of its own.
// A step takes the time that it is asked to, and moves nothing.
type fabric struct {
	pb.UnimplementedNetworkTestServer
	mgmtpb.UnimplementedMgmtSvcServer
	addresses []string

	// These plant faults. Each may be nil.
	describe func(n int, h *nettest.Host) error
	passes   func(to netip.Addr, size int) bool // tells whether a probe arrives
	onRound  func(round int)

	mu     sync.Mutex
	hosts  []simulatedHost
	rounds int
	ending bool // an endpoint of this round has been stopped
}

type simulatedHost struct {
	ports    [2]int // of each side's endpoint
	arrivals nettest.Arrivals
}

func address(first, rail byte, n int) netip.Addr {
	return netip.AddrFrom4([4]byte{first, rail, byte(n / 250), byte(n%250 + 1)})
}

func hostOf(ip netip.Addr) int { return int(ip.As4()[2])*250 + int(ip.As4()[3]) - 1 }

func interfaceOf(rail int) string { return fmt.Sprint("eth", rail) }

func (f *fabric) start(t testing.TB, size int) *fabric {
	server := grpc.NewServer(grpc.StaticConnWindowSize(1<<20), grpc.StaticStreamWindowSize(64<<10)) // as a real one
	pb.RegisterNetworkTestServer(server, f)
	mgmtpb.RegisterMgmtSvcServer(server, f)
	t.Cleanup(server.Stop)
	f.hosts = make([]simulatedHost, size)
	for n := range size {
		listener, err := net.Listen("tcp", address(127, 77, n).String()+":0")
		if err != nil {
			t.Fatal(err)
		}
		f.addresses = append(f.addresses, listener.Addr().String())
		go func() { _ = server.Serve(listener) }()
	}
	return f
}

// called is the number of the host that a call has reached.
func called(ctx context.Context) int {
	p, _ := peer.FromContext(ctx)
	return hostOf(p.LocalAddr.(*net.TCPAddr).AddrPort().Addr())
}

func (f *fabric) SystemQuery(context.Context, *mgmtpb.SystemQueryReq) (*mgmtpb.SystemQueryResp, error) {
	var result state.QueryResult
	for rank := range rails * len(f.addresses) {
		var m state.Member
		m.Rank, m.State, m.Index, m.Interface = state.Rank(rank), state.Joined, rank%rails, interfaceOf(rank%rails)
		m.Server, m.Hostname = f.addresses[rank/rails], fmt.Sprint("node", rank/rails)
		result.Members = append(result.Members, m)
	}
	return rpc.QueryResultToProto(result), nil
}

func (f *fabric) Reserve(stream pb.NetworkTest_ReserveServer) error {
	n := called(stream.Context())
	var h nettest.Host
	for rail := range rails {
		ip := netip.PrefixFrom(address(10, byte(rail), n), 16)
		h.Ports = append(h.Ports, nettest.Port{
			Port:   topology.Port{Interface: interfaceOf(rail), Address: ip, Binding: topology.ToAddress},
			Device: interfaceOf(rail), Provider: "ucx+tcp", LinkLayer: host.Ethernet, RateMBs: 1250, MTU: portMTU,
		})
		h.Engines = append(h.Engines, nettest.Engine{Index: rail, Ports: []int{rail}, ListenPort: 31416})
	}
	if f.describe != nil {
		if err := f.describe(n, &h); err != nil {
			return err
		}
	}
	for reply := rpc.TestHostToProto(h); ; reply = new(pb.TestHost) {
		beat, err := stream.Recv()
		if err == nil && !beat.NoEcho {
			err = stream.Send(reply)
		}
		if err != nil {
			return err
		}
	}
}

func sideOf(side *pb.TestSide) int {
	if side.Second {
		return 1
	}
	return 0
}

func (f *fabric) StartEndpoint(ctx context.Context, request *pb.StartEndpointRequest) (*pb.EndpointOutcome, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ending || f.rounds == 0 {
		f.rounds, f.ending = f.rounds+1, false
		if f.onRound != nil {
			f.onRound(f.rounds)
		}
	}
	f.hosts[called(ctx)].ports[sideOf(request.Side)] = int(request.Port)
	if nettest.Role(request.Role) == nettest.Listen {
		return rpc.OutcomeToProto(nettest.Outcome{Listener: nettest.ByEngine, ListenPort: 31416}), nil
	}
	opened := nettest.Outcome{FullAddress: make([]byte, 200), NetAddress: make([]byte, 50), OneSided: true}
	return rpc.OutcomeToProto(opened), nil
}

func (f *fabric) RunStep(ctx context.Context, request *pb.RunStepRequest) (*pb.EndpointOutcome, error) {
	step := rpc.StepFromProto(request)
	if step.Operation == "" {
		return new(pb.EndpointOutcome), nil
	}
	time.Sleep(step.Duration)
	f.mu.Lock()
	defer f.mu.Unlock()
	const bytes, mbs = 64 << 20, 1200
	name := interfaceOf(f.hosts[called(ctx)].ports[sideOf(request.Side)])
	traffic := counters.Traffic{Received: bytes}
	if step.Leads == (step.Operation == nettest.Put) {
		traffic = counters.Traffic{Sent: bytes}
	}
	return rpc.OutcomeToProto(nettest.Outcome{
		LatencyUS: 10, Speed: nettest.Speed{Bytes: bytes, Seconds: 0.05, MBs: mbs, UnhinderedMBs: mbs},
		Lanes: []string{"tcp/" + name}, Devices: []nettest.Device{{Name: name, Traffic: traffic}},
	}), nil
}

func (f *fabric) StopEndpoint(context.Context, *pb.TestSide) (*pb.TestEmpty, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ending = true
	return new(pb.TestEmpty), nil
}

func (*fabric) OpenProbe(context.Context, *pb.OpenProbeRequest) (*pb.OpenProbeReply, error) {
	return &pb.OpenProbeReply{Port: 20000}, nil
}

func (f *fabric) SendProbe(_ context.Context, request *pb.SendProbeRequest) (*pb.SendProbeReply, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	const small = 36
	probe := rpc.ProbeFromProto(request)
	to := probe.Target.Addr()
	arrivals, name := &f.hosts[hostOf(to)].arrivals, interfaceOf(int(to.As4()[1]))
	for _, size := range append(slices.Repeat([]int{small}, probe.Small), probe.Sizes...) {
		if f.passes != nil && !f.passes(to, size) {
			continue
		}
		arrivals.Largest, arrivals.Interface = max(arrivals.Largest, size), name
		if size == small {
			arrivals.Small++
		}
	}
	return rpc.RouteToProto(nettest.Route{Known: true, Interface: name}, false), nil
}

func (f *fabric) ReadProbe(ctx context.Context, _ *pb.TestSide) (*pb.ProbeArrivals, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	arrivals := &f.hosts[called(ctx)].arrivals
	reply := rpc.ArrivalsToProto(*arrivals)
	*arrivals = nettest.Arrivals{}
	return reply, nil
}

func (*fabric) ReadErrors(context.Context, *pb.TestSide) (*pb.ReadErrorsReply, error) {
	return new(pb.ReadErrorsReply), nil
}

// takeRounds tells how many rounds the hosts have seen since it was last called.
func (f *fabric) takeRounds() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	rounds := f.rounds
	f.rounds = 0
	return rounds
}
