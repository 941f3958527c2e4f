// Package coordinator is the servers' part of `dmg network test`: one conducts it,
// and each stands in for its own engines.
package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest/endpoint"
	"github.com/railyard-hpc/railyard/src/control/internal/system/mgmt"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Service is one server's part in tests.
type Service struct {
	System  *mgmt.Service
	Dial    grpc.DialOption // to other servers
	NetOnly bool            // whether that is the address that this server publishes

	sockets sync.Map // of its built-in engines, by rank
}

// Register adds the services for admins and for other servers.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	pb.RegisterTrafficServer(server, conductor{Service: s})
	pb.RegisterTrafficPeerServer(server, peer{Service: s})
}

// AddEngine tells where the built-in engine of a rank serves.
func (s *Service) AddEngine(rank state.Rank, socket string) { s.sockets.Store(rank, socket) }

func (s *Service) socket(rank state.Rank) (string, error) {
	if socket, ok := s.sockets.Load(rank); ok {
		return socket.(string), nil
	}
	return "", status.Error(codes.Unavailable, "its server runs no such engine")
}

func (s *Service) dial(server string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+server, s.Dial, grpc.WithNoProxy())
}

type peer struct {
	pb.UnimplementedTrafficPeerServer
	*Service
}

func (p peer) Describe(ctx context.Context, request *pb.DescribeRankRequest) (*pb.DescribeResponse, error) {
	socket, err := p.socket(state.Rank(request.Rank))
	if err != nil {
		return nil, err
	}
	return endpoint.Describe(ctx, socket)
}

// Meet passes the call on to the engine, and puts in the peer's address.
func (p peer) Meet(caller pb.TrafficPeer_MeetServer) error {
	reserve, err := caller.Recv()
	if err != nil {
		return err
	}
	socket, err := p.socket(state.Rank(reserve.Rank))
	if err != nil {
		return err
	}
	conn, err := endpoint.Dial(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	own, err := pb.NewEngineClient(conn).Meet(caller.Context())
	if err != nil {
		return engineError(err)
	}
	_ = own.Send(reserve) // Recv gives the error
	if err := p.answer(own, caller, nil); err != nil {
		return err
	}

	request, err := caller.Recv()
	if err != nil {
		return err
	}
	if request.Meeting == nil {
		return status.Error(codes.InvalidArgument, "the second request needs a meeting")
	}
	address, err := p.addressFor(caller.Context(), state.Rank(reserve.Rank), state.Rank(request.Meeting.PeerRank))
	if err != nil {
		return caller.Send(&pb.MeetResponse{Error: fmt.Sprintf("no address for rank %d: %s", request.Meeting.PeerRank, status.Convert(err).Message())})
	}
	request.Meeting.PeerAddress = address
	_ = own.Send(request)
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = caller.Recv()
		_ = own.CloseSend()
	}()
	if err := p.answer(own, caller, address); err != nil {
		return err
	}
	<-closed
	return nil
}

func (p peer) answer(own pb.Engine_MeetClient, caller pb.TrafficPeer_MeetServer, address []byte) error {
	response, err := own.Recv()
	if err != nil {
		return engineError(err)
	}
	response.PublishesNetOnly, response.PeerAddressBytes = p.NetOnly, uint32(len(address))
	return caller.Send(response)
}

// engineError drops gRPC's words on a unix socket, which tell an admin nothing.
func engineError(err error) error {
	if status.Code(err) == codes.Unavailable {
		return status.Error(codes.Unavailable, "its engine has ended; see the server's log")
	}
	return err
}

// addressFor finds the address by which one rank reaches another. It comes from
// the record, or from a server that the record names, and never from a caller.
func (p peer) addressFor(ctx context.Context, own, other state.Rank) ([]byte, error) {
	deadline, _ := ctx.Deadline() // the engine has refused a call without one
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	record, err := p.System.Members(ctx, state.NewRankSet(own, other).String(), "")
	if err != nil {
		return nil, err
	}
	if len(record.Members) != 2 {
		return nil, errors.New("it is no other member of the system")
	}
	us, them := record.Members[0], record.Members[1]
	if state.Rank(us.Rank) != own {
		us, them = them, us
	}
	if why, _ := untested(them); why != "" {
		return nil, errors.New("it is " + why)
	}
	if us.FaultDomain != them.FaultDomain {
		return them.FabricAddress, nil
	}
	conn, err := p.dial(them.Addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	description, err := pb.NewTrafficPeerClient(conn).Describe(ctx, &pb.DescribeRankRequest{Rank: uint32(other)})
	return description.GetFullAddress(), err
}
