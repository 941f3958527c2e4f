package client

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Leader is the Route through a system's leader, which passes each call down the session that the member holds.
// It needs one handshake in all. It carries only the calls that change nothing, and no streams.
type Leader struct {
	Members []string // every server of the system, as host:port

	addresses map[string]string // of the members
	conn      Conn
}

// Leader finds the system's leader and its members. The caller closes the Leader.
func (s System) Leader(ctx context.Context) (*Leader, error) {
	listServers := func(ctx context.Context, conn grpc.ClientConnInterface) (*pb.ServersReply, error) {
		return pb.NewRelayClient(conn).Servers(ctx, &pb.ServersRequest{System: s.Name})
	}
	servers, address, err := First(ctx, s.Client, s.Hosts, listServers)
	if err != nil {
		return nil, err
	}
	elsewhere := servers.GetLeader() != ""
	if elsewhere {
		address = servers.GetLeader()
	}
	conn, err := s.Connect(ctx, address)
	if err != nil {
		return nil, err
	}
	if elsewhere { // so that a leader that cannot be reached from here is not taken for members that do not answer
		ctx, cancel := context.WithTimeout(ctx, s.Timeout)
		defer cancel()
		if _, err := listServers(ctx, conn); err != nil {
			conn.Close()
			return nil, fmt.Errorf("cannot ask the leader %s: %w", address, s.Explain(ctx, err))
		}
	}
	l := &Leader{Members: servers.GetAddresses(), addresses: map[string]string{}, conn: conn}
	if !isIP(s.Hosts[0]) { // an admin who goes by addresses gets addresses
		l.Members = memberNames(servers.GetAddresses(), servers.GetHostnames())
	}
	for i, member := range l.Members {
		l.addresses[member] = servers.GetAddresses()[i]
	}
	return l, nil
}

func isIP(hostAndPort string) bool {
	_, err := netip.ParseAddrPort(hostAndPort)
	return err == nil
}

// memberNames puts each server's hostname in the place of its IP, where that tells it from all the others.
func memberNames(addresses, hostnames []string) []string {
	if len(hostnames) != len(addresses) { // the leader is of an older release
		return addresses
	}
	names := slices.Clone(addresses)
	uses := map[string]int{}
	for i, address := range addresses {
		uses[address]++
		_, port, _ := net.SplitHostPort(address)
		if hostlist.IsName(hostnames[i]) && !strings.HasPrefix(hostnames[i], "localhost") {
			names[i] = net.JoinHostPort(hostnames[i], port)
		}
		if names[i] != address {
			uses[names[i]]++
		}
	}
	for i, name := range names {
		if uses[name] > 1 {
			names[i] = addresses[i]
		}
	}
	return names
}

// Reachable gives a member as other servers can call it: by its name only if that leads to its control address.
func (l *Leader) Reachable(ctx context.Context, member string) string {
	address, err := netip.ParseAddrPort(l.addresses[member])
	if err != nil {
		return member
	}
	name, _, _ := net.SplitHostPort(member)
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if len(found) == 1 && found[0].Unmap() == address.Addr() {
		return member
	}
	return l.addresses[member]
}

// Close ends the connection to the leader.
func (l *Leader) Close() error { return l.conn.Close() }

// Connect implements Route.
func (l *Leader) Connect(_ context.Context, member string) (Conn, error) {
	return relayed{relay: pb.NewRelayClient(l.conn), address: l.addresses[member]}, nil
}

// MaxOpen implements Route. It is as many calls as a server takes on one connection.
func (*Leader) MaxOpen() int { return 1024 }

// CheckSessions implements Route. All share one connection.
func (*Leader) CheckSessions(int) error { return nil }

// relayed is the Conn to one member.
type relayed struct {
	relay   pb.RelayClient
	address string
}

func (r relayed) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	encoded, err := proto.Marshal(request.(proto.Message))
	if err != nil {
		return err
	}
	answer, err := r.relay.Call(ctx, &pb.RelayRequest{Address: r.address, Method: method, Request: encoded})
	if err != nil {
		return err
	}
	return rpc.Unmarshal(answer.GetReply(), reply.(proto.Message))
}

func (relayed) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, rpc.Errorf(rpc.CodeInvalid, "a stream is not passed on through the leader")
}

func (relayed) Close() error { return nil }
