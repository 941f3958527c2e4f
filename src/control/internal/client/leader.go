package client

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Leader is the Route through a system's leader, which passes each call down the session that the member holds.
// It needs one handshake in all. It carries only the calls that change nothing, and no streams.
type Leader struct {
	Members []string // the address of every server of the system

	conn Conn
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
	return &Leader{Members: servers.GetAddresses(), conn: conn}, nil
}

// Close ends the connection to the leader.
func (l *Leader) Close() error { return l.conn.Close() }

// Connect implements Route.
func (l *Leader) Connect(_ context.Context, member string) (Conn, error) {
	return relayed{relay: pb.NewRelayClient(l.conn), member: member}, nil
}

// MaxOpen implements Route. It is as many calls as a server takes on one connection.
func (*Leader) MaxOpen() int { return 1024 }

// CheckSessions implements Route. All share one connection.
func (*Leader) CheckSessions(int) error { return nil }

// relayed is the Conn to one member.
type relayed struct {
	relay  pb.RelayClient
	member string
}

func (r relayed) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	encoded, err := proto.Marshal(request.(proto.Message))
	if err != nil {
		return err
	}
	answer, err := r.relay.Call(ctx, &pb.RelayRequest{Address: r.member, Method: method, Request: encoded})
	if err != nil {
		return err
	}
	return proto.Unmarshal(answer.GetReply(), reply.(proto.Message))
}

func (relayed) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, rpc.Errorf(rpc.CodeInvalid, "a stream is not passed on through the leader")
}

func (relayed) Close() error { return nil }
