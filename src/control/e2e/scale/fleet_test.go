package scale

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// fleet is hosts on the loopback addresses of a private namespace: host n is 127.1.n/256.n%256.
// They speak real gRPC and TLS, and work out their replies with the server's own code.
type fleet struct {
	size  int
	certs string                  // a folder; empty for no TLS
	facts func(n int) *host.Facts // nil makes each the example host
	// socket may take over a host's connection before TLS, and then returns true.
	socket func(n int, conn net.Conn) bool
	// reply may answer for a host, with a message or an error.
	reply func(ctx context.Context, n int, request proto.Message) (proto.Message, error)

	admin *testbed.Host
	dmg   []string // a command line that asks every host
}

func generateCerts(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	_, err := security.Generate(dir, security.GenerateOptions{})
	must(t, err)
	return dir
}

func transport(certs, role string) string {
	if certs == "" {
		return "transport_config: {allow_insecure: true}\n"
	}
	return fmt.Sprintf("transport_config: {ca_cert: %[1]s/daosCA.crt, cert: %[1]s/%[2]s.crt, key: %[1]s/%[2]s.key}\n",
		certs, role)
}

func identity(t testing.TB, certs string, role security.Role) *security.Identity {
	t.Helper()
	own := filepath.Join(certs, string(role))
	id, err := security.Load(config.Transport{
		Insecure: certs == "", CA: filepath.Join(certs, "daosCA.crt"), Cert: own + ".crt", Key: own + ".key",
	}, role)
	must(t, err)
	return id
}

func hostAddress(n int) string { return fmt.Sprintf("127.1.%d.%d:%d", n>>8, n&255, config.DefaultPort) }

func hostNumber(local net.Addr) int {
	ip := local.(*net.TCPAddr).IP.To16()
	return int(ip[14])<<8 | int(ip[15])
}

func (f fleet) start(t testing.TB) *fleet {
	t.Helper()
	network := testbed.NewNetwork(t)
	f.admin = network.Host(t, "admin")
	hosts := f.simulate(t)
	must(t, network.Inside(f.admin, func() (err error) {
		hosts.Listener, err = net.Listen("tcp", fmt.Sprint(":", config.DefaultPort))
		return err
	}))
	addresses := make([]string, f.size)
	for n := range f.size {
		addresses[n] = hostAddress(n)
	}
	options := identity(t, f.certs, security.Server).ServerOptions()
	rpc := grpc.NewServer(append(options, grpc.ChainUnaryInterceptor(hosts.intercept))...)
	ctl.RegisterCtlSvcServer(rpc, hosts)
	pb.RegisterNetworkServer(rpc, hosts)
	mgmtpb.RegisterMgmtSvcServer(rpc, mgmtpb.UnimplementedMgmtSvcServer{}) // for reply to answer
	pb.RegisterNetworkTestServer(rpc, hosts)
	pb.RegisterRelayServer(rpc, pb.UnimplementedRelayServer{})
	go func() { _ = rpc.Serve(hosts) }()
	t.Cleanup(rpc.Stop)
	f.dmg = []string{testbed.Dmg(t), "-o", testbed.WriteFile(t, "daos_control.yml",
		transport(f.certs, "admin")+fmt.Sprintf("hostlist: [%q]\n", hostlist.Fold(addresses)))}
	return &f
}

func (f *fleet) command(args string) []string { return slices.Concat(f.dmg, strings.Fields(args)) }

// raw is a message of exactly these bytes.
func raw(data []byte) proto.Message {
	message := &emptypb.Empty{}
	message.ProtoReflect().SetUnknown(data)
	return message
}

type simulated struct {
	ctl.UnimplementedCtlSvcServer
	pb.UnimplementedNetworkServer
	pb.UnimplementedNetworkTestServer
	net.Listener
	*fleet
	servers []func() inspect.Host
}

func (f *fleet) simulate(t testing.TB) *simulated {
	s, example := &simulated{fleet: f}, readTwoRail(t)
	same := asServer(&example.Facts)
	for n := range f.size {
		s.servers = append(s.servers, sync.OnceValue(func() inspect.Host {
			if f.facts == nil {
				return same
			}
			return asServer(f.facts(n))
		}))
	}
	return s
}

// relayed answers for host n as a member of a system does.
func (s *simulated) relayed(n int) rpc.Answerer {
	own := &peer.Peer{LocalAddr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(hostAddress(n)))}
	methods := slices.Concat(ctl.CtlSvc_ServiceDesc.Methods, pb.Network_ServiceDesc.Methods)
	return func(ctx context.Context, call rpc.Call) ([]byte, error) {
		i := slices.IndexFunc(methods, func(m grpc.MethodDesc) bool { return m.MethodName == path.Base(call.Method) })
		decode := func(request any) error { return proto.Unmarshal(call.Request, request.(proto.Message)) }
		reply, err := methods[i].Handler(s, peer.NewContext(ctx, own), decode, nil)
		if err != nil {
			return nil, err
		}
		return proto.Marshal(reply.(proto.Message))
	}
}

func (s *simulated) Accept() (net.Conn, error) {
	for {
		conn, err := s.Listener.Accept()
		if err != nil || s.socket == nil || !s.socket(hostNumber(conn.LocalAddr()), conn) {
			return conn, err
		}
	}
}

func called(ctx context.Context) int {
	p, _ := peer.FromContext(ctx)
	return hostNumber(p.LocalAddr)
}

func (s *simulated) intercept(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	if s.reply != nil {
		if reply, err := s.reply(ctx, called(ctx), request.(proto.Message)); reply != nil || err != nil {
			return reply, err
		}
	}
	return handle(ctx, request)
}

func (s *simulated) NetworkScan(ctx context.Context, request *ctl.NetworkScanReq) (*ctl.NetworkScanResp, error) {
	scan, err := s.servers[called(ctx)]().Scan(ctx, rpc.ScanRequestFromProto(request))
	return rpc.ScanToProto(scan), rpc.Fault(err)
}

func (s *simulated) Plan(ctx context.Context, _ *pb.PlanRequest) (*pb.PlanReply, error) {
	p, err := s.servers[called(ctx)]().Plan(ctx, false)
	return rpc.PlanToProto(answer.ShowPlan(p)), err
}

func (s *simulated) Check(ctx context.Context, _ *pb.CheckRequest) (*pb.CheckReply, error) {
	report, err := s.servers[called(ctx)]().Check(ctx, false)
	report.Machine = fmt.Sprint("machine ", called(ctx))
	return rpc.ReportToProto(report), err
}

func (s *simulated) Snapshot(ctx context.Context, _ *pb.SnapshotRequest) (*pb.SnapshotReply, error) {
	facts, err := s.servers[called(ctx)]().Survey(ctx, false)
	if err != nil {
		return nil, err
	}
	return rpc.SnapshotToProto(facts)
}

// Reserve describes a host to the network test as reply does, and takes no further part.
func (s *simulated) Reserve(stream pb.NetworkTest_ReserveServer) error {
	description, err := s.reply(stream.Context(), called(stream.Context()), &pb.TestHeartbeat{})
	for err = cmp.Or(err, stream.SendMsg(description)); err == nil; {
		_, err = stream.Recv()
	}
	return err
}

// outcome is the hosts in the JSON of a scan.
type outcome struct {
	groups []int               // the size of each
	errors map[string][]string // hosts by error
}

func parseOutcome(t testing.TB, result testbed.Result) outcome {
	t.Helper()
	var document struct {
		Response struct {
			HostErrors  map[string]string `json:"host_errors"`
			HostFabrics map[string]struct{ HostSet string }
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil {
		t.Fatalf("%v in %.3000s", err, result)
	}
	expand := func(list string) []string {
		hosts, err := hostlist.Expand([]string{list}, config.DefaultPort)
		must(t, err)
		return hosts
	}
	o := outcome{errors: map[string][]string{}}
	for _, group := range document.Response.HostFabrics {
		o.groups = append(o.groups, len(expand(group.HostSet)))
	}
	slices.Sort(o.groups)
	for text, list := range document.Response.HostErrors {
		o.errors[text] = expand(list)
	}
	return o
}
