package member

import (
	"context"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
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
	open := s.replica.openStore()
	if open == nil {
		return nil, rpc.Errorf(rpc.CodeWrongState, "it is no replica: check mgmt_svc_replicas there")
	}
	// While a new config goes round, one of its replicas may still run alone on the old one, or on none.
	if s.location.name == store.OnlyReplica && request.ReplicaCount > 1 {
		return nil, rpc.Errorf(rpc.CodeWrongState,
			"it runs as a system of its own: restart it with the same mgmt_svc_replicas")
	}
	if _, elected := s.replica.leader(); !request.NoWait {
		select {
		case <-elected:
		case <-time.After(s.cfg.Timeouts.Election / 2):
		case <-ctx.Done():
		}
	}
	if err := open.Fault(); err != nil {
		return nil, rpc.Errorf(rpc.CodeUnavailable, "%v", err)
	}
	leading, _ := s.replica.leader()
	status := state.PeerStatus{Leading: leading != nil, Leader: open.Status().Leader, Replicas: s.location.replicas}
	if status.Leading {
		status.Leader = s.location.entry
	} else if status.Leader == s.location.name {
		status.Leader = "" // elected, but its record is not up to date yet
	}
	return rpc.PeerStatusToProto(status, s.cfg.Version), nil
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
		return l.Act(ctx, rpc.ActionFromProto(request), request.Caller)
	})
}

func (s peerService) AttachInfo(
	ctx context.Context, request *mgmtpb.GetAttachInfoReq,
) (*mgmtpb.GetAttachInfoResp, error) {
	return asLeader(s, rpc.AttachInfoToProto, func(l *leader.Leader) (state.AttachInfo, error) {
		return l.AttachInfo(ctx, request.AllRanks)
	})
}
