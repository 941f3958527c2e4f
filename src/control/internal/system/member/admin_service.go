package member

import (
	"context"
	"fmt"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// adminService answers administrators and clients. Every server has it, and forwards each call to the leader.
type adminService struct {
	mgmtpb.UnimplementedMgmtSvcServer
	pb.UnimplementedSystemServer
	*Member
}

func (s adminService) SystemQuery(
	ctx context.Context, request *mgmtpb.SystemQueryReq,
) (*mgmtpb.SystemQueryResp, error) {
	if err := s.checkSystem(request.Sys); err != nil {
		return nil, err
	}
	return forward(ctx, s.Member, pb.ReplicaClient.Query, request)
}

func (s adminService) SystemStart(ctx context.Context, request *mgmtpb.SystemStartReq) (*mgmtpb.SystemResults, error) {
	if request.CheckMode {
		return nil, rpc.Fault(
			leader.BadRequest("Railyard keeps no storage, so it has no check mode", "use dmg system start"))
	}
	return s.act(ctx, request.Sys, rpc.StartFromProto(request))
}

func (s adminService) SystemStop(ctx context.Context, request *mgmtpb.SystemStopReq) (*mgmtpb.SystemResults, error) {
	return s.act(ctx, request.Sys, rpc.StopFromProto(request))
}

func (s adminService) SystemExclude(
	ctx context.Context, request *mgmtpb.SystemExcludeReq,
) (*mgmtpb.SystemResults, error) {
	return s.act(ctx, request.Sys, rpc.ExcludeFromProto(request))
}

func (s adminService) act(ctx context.Context, system string, action state.Action) (*mgmtpb.SystemResults, error) {
	if err := s.checkSystem(system); err != nil {
		return nil, err
	}
	return forwardChange(ctx, s.Member, pb.ReplicaClient.Act, func(caller state.Caller) *pb.ActRequest {
		return rpc.ActionToProto(s.cfg.System, action, caller)
	})
}

func (s adminService) GetAttachInfo(
	ctx context.Context, request *mgmtpb.GetAttachInfoReq,
) (*mgmtpb.GetAttachInfoResp, error) {
	if err := s.checkSystem(request.Sys); err != nil {
		return nil, err
	}
	return forward(ctx, s.Member, pb.ReplicaClient.AttachInfo, request)
}

func (s adminService) LeaderQuery(
	ctx context.Context, request *mgmtpb.LeaderQueryReq,
) (*mgmtpb.LeaderQueryResp, error) {
	if err := s.checkSystem(request.Sys); err != nil {
		return nil, err
	}
	return forward(ctx, s.Member, pb.ReplicaClient.Replicas, request)
}

func (s adminService) Remove(ctx context.Context, request *pb.ActRequest) (*mgmtpb.SystemResults, error) {
	action := state.Action{Kind: state.KindRemove, Selection: rpc.ActionFromProto(request).Selection}
	return s.act(ctx, request.System, action)
}

func (s adminService) Adopt(ctx context.Context, request *pb.AdoptRequest) (*pb.AdoptResponse, error) {
	if err := s.checkSystem(request.System); err != nil {
		return nil, err
	}
	return forwardChange(ctx, s.Member, pb.ReplicaClient.Adopt, func(caller state.Caller) *pb.AdoptRequest {
		return rpc.AdoptToProto(s.cfg.System, request.Hosts, caller)
	})
}

func (s adminService) ChangeReplicas(
	ctx context.Context, request *pb.ChangeReplicasRequest,
) (*mgmtpb.LeaderQueryResp, error) {
	if err := s.checkSystem(request.System); err != nil {
		return nil, err
	}
	withCaller := func(caller state.Caller) *pb.ChangeReplicasRequest {
		return rpc.ReplicaChangeToProto(s.cfg.System, rpc.ReplicaChangeFromProto(request), caller)
	}
	return forwardChange(ctx, s.Member, pb.ReplicaClient.ChangeReplicas, withCaller)
}

// checkSystem accepts no name, this system's, and this system's with a version after it, as stock sends.
func (s adminService) checkSystem(name string) error {
	rest, ours := strings.CutPrefix(name, s.cfg.System)
	var major, minor, patch int
	_, notVersion := fmt.Sscanf(rest, "-%d.%d.%d", &major, &minor, &patch)
	if name == "" || ours && (rest == "" || notVersion == nil) {
		return nil
	}
	cause := fmt.Sprintf("this server belongs to the system %q, not to %.80q", s.cfg.System, name)
	return rpc.Fault(leader.BadRequest(cause, "correct `name` in your daos_control.yml or daos_agent.yml"))
}
