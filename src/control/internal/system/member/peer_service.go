package member

import (
	"context"
	"net"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// peerService answers other servers. It hands all but FindLeader to the leader, if this server leads.
type peerService struct {
	pb.UnimplementedReplicaServer
	*Member
}

func (s peerService) FindLeader(ctx context.Context, request *pb.FindLeaderRequest) (*pb.FindLeaderResponse, error) {
	if err := rpc.CheckProtocol(request.Protocol, request.Version, s.cfg.Version); err != nil {
		return nil, err
	}
	if err := leader.CheckName(s.cfg.System, request.System); err != nil {
		return nil, err
	}
	if _, elected := s.replica.leader(); !request.NoWait {
		select {
		case <-elected:
		case <-time.After(s.cfg.Timeouts.Election / 2):
		case <-ctx.Done():
		}
	}
	return rpc.PeerStatusToProto(s.replica.status(), s.cfg.Version), nil
}

// asLeader runs a call if this server leads, and converts its result.
func asLeader[Result, Reply any](
	s peerService, toProto func(Result) *Reply, call func(*leader.Leader) (Result, error),
) (*Reply, error) {
	leading, _ := s.replica.leader()
	if leading == nil {
		return nil, leader.ErrNotLeader
	}
	result, err := call(leading)
	if err != nil {
		return nil, rpc.Fault(err)
	}
	return toProto(result), nil
}

func (s peerService) Join(stream pb.Replica_JoinServer) error {
	leading, _ := s.replica.leader()
	if leading == nil {
		return leader.ErrNotLeader
	}
	return leading.Join(stream)
}

func (s peerService) Query(ctx context.Context, request *mgmtpb.SystemQueryReq) (*mgmtpb.SystemQueryResp, error) {
	return asLeader(s, rpc.QueryResultToProto, func(l *leader.Leader) (state.QueryResult, error) {
		return l.Query(ctx, rpc.QueryFromProto(request))
	})
}

func (s peerService) Act(ctx context.Context, request *pb.ActRequest) (*mgmtpb.SystemResults, error) {
	return asLeader(s, rpc.ActionResultToProto, func(l *leader.Leader) (state.ActionResult, error) {
		return l.Act(ctx, rpc.ActionFromProto(request), rpc.CallerFromProto(request.Caller))
	})
}

func (s peerService) AttachInfo(
	ctx context.Context, request *mgmtpb.GetAttachInfoReq,
) (*mgmtpb.GetAttachInfoResp, error) {
	return asLeader(s, rpc.AttachInfoToProto, func(l *leader.Leader) (state.AttachInfo, error) {
		return l.AttachInfo(ctx, request.AllRanks)
	})
}

func (s peerService) Announce(_ context.Context, request *mgmtpb.Outsider) (*pb.AnnounceResponse, error) {
	leading, _ := s.replica.leader()
	if leading == nil {
		return nil, leader.ErrNotLeader
	}
	if _, _, err := net.SplitHostPort(request.Addr); err != nil {
		return nil, rpc.Errorf(rpc.CodeInvalid, "the announcement does not say which server sent it")
	}
	return &pb.AnnounceResponse{Adopted: leading.Announce(rpc.OutsiderFromProto(request))}, nil
}

func (s peerService) Adopt(ctx context.Context, request *pb.AdoptRequest) (*pb.AdoptResponse, error) {
	return asLeader(s, rpc.AdoptionToProto, func(l *leader.Leader) (state.Adoption, error) {
		return l.Adopt(ctx, request.Hosts, rpc.CallerFromProto(request.Caller))
	})
}

func (s peerService) Replicas(ctx context.Context, _ *mgmtpb.LeaderQueryReq) (*mgmtpb.LeaderQueryResp, error) {
	return asLeader(s, rpc.ReplicaSetToProto, func(l *leader.Leader) (state.ReplicaSet, error) {
		return l.Replicas(ctx)
	})
}

func (s peerService) ChangeReplicas(
	ctx context.Context, request *pb.ChangeReplicasRequest,
) (*mgmtpb.LeaderQueryResp, error) {
	return asLeader(s, rpc.ReplicaSetToProto, func(l *leader.Leader) (state.ReplicaSet, error) {
		return l.ChangeReplicas(ctx, rpc.ReplicaChangeFromProto(request), rpc.CallerFromProto(request.Caller))
	})
}
