package member

import (
	"context"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// relayService lets an administrator ask every member through the leader.
type relayService struct {
	pb.UnimplementedRelayServer
	admin adminService
}

func (s relayService) Servers(ctx context.Context, request *pb.ServersRequest) (*pb.ServersReply, error) {
	if err := s.admin.checkSystem(request.GetSystem()); err != nil {
		return nil, err
	}
	reply, err := forward(ctx, s.admin.Member, pb.ReplicaClient.Servers, request)
	if leading, _ := s.admin.replica.leader(); err == nil && leading != nil {
		reply.Leader = "" // the caller's address for this server is known to work
	}
	return reply, err
}

func (s relayService) Call(ctx context.Context, request *pb.RelayRequest) (*pb.RelayReply, error) {
	leading, _ := s.admin.replica.leader()
	if leading == nil {
		return nil, rpc.Errorf(rpc.CodeNotLeader, "the leader changed before this server was asked; try again")
	}
	call := rpc.Call{Method: request.GetMethod(), Request: request.GetRequest()}
	reply, err := leading.Relay(ctx, request.GetAddress(), call)
	return &pb.RelayReply{Reply: reply}, err
}

func (s peerService) Servers(ctx context.Context, _ *pb.ServersRequest) (*pb.ServersReply, error) {
	leading, _ := s.replica.leader()
	if leading == nil {
		return nil, leader.ErrNotLeader
	}
	servers, own, err := leading.Servers(ctx)
	reply := &pb.ServersReply{Leader: own}
	for _, server := range servers {
		reply.Addresses = append(reply.Addresses, server.Server)
		reply.Hostnames = append(reply.Hostnames, server.Hostname)
	}
	return reply, err
}

// answerCall runs beside the session, so that a slow call delays no heartbeat.
func (s session) answerCall(ctx context.Context, call *pb.RelayedCall) {
	answer := rpc.AnswerRelayedCall(ctx, call, s.cfg.Answer)
	select {
	case s.answers <- &pb.JoinRequest{Message: &pb.JoinRequest_Answer{Answer: answer}}:
	case <-ctx.Done():
	}
}

// answerNothing is the Answer of a Config that has none.
func answerNothing(context.Context, rpc.Call) ([]byte, error) {
	return nil, rpc.Errorf(rpc.CodeUnimplemented, "this server takes no calls through the leader")
}
