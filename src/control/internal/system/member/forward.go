package mgmt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// front is stock DAOS's management service. Every server has it, and hands each call to the leader.
type front struct {
	mgmtpb.UnimplementedMgmtSvcServer
	*Service
}

func (f front) SystemQuery(ctx context.Context, req *mgmtpb.SystemQueryReq) (*mgmtpb.SystemQueryResp, error) {
	return forward(ctx, f, req, pb.ReplicaClient.Query)
}

func (f front) SystemStart(ctx context.Context, req *mgmtpb.SystemStartReq) (*mgmtpb.SystemResults, error) {
	if req.CheckMode {
		return nil, fault(codeRequest, "Railyard keeps no storage, so it has no check mode", "use dmg system start")
	}
	return forward(ctx, f, req, pb.ReplicaClient.Start)
}

func (f front) SystemStop(ctx context.Context, req *mgmtpb.SystemStopReq) (*mgmtpb.SystemResults, error) {
	return forward(ctx, f, req, pb.ReplicaClient.Stop)
}

func (f front) SystemExclude(ctx context.Context, req *mgmtpb.SystemExcludeReq) (*mgmtpb.SystemResults, error) {
	return forward(ctx, f, req, pb.ReplicaClient.Exclude)
}

func (f front) GetAttachInfo(ctx context.Context, req *mgmtpb.GetAttachInfoReq) (*mgmtpb.GetAttachInfoResp, error) {
	return forward(ctx, f, req, pb.ReplicaClient.AttachInfo)
}

func (f front) LeaderQuery(ctx context.Context, req *mgmtpb.LeaderQueryReq) (*mgmtpb.LeaderQueryResp, error) {
	if err := f.checkSystem(req.Sys); err != nil {
		return nil, err
	}
	ctx, cancel := answerInTime(ctx)
	defer cancel()
	_, leader, err := f.replicas.findLeader(ctx)
	if err != nil {
		return nil, asFault(err)
	}
	others := slices.DeleteFunc(slices.Clone(leader.Replicas), func(addr string) bool { return addr == leader.Leader })
	return &mgmtpb.LeaderQueryResp{CurrentLeader: leader.Leader, Replicas: leader.Replicas, DownReplicas: f.replicas.down(ctx, others)}, nil
}

// forward makes a call on the leader, and again on the next one if that is deposed. Every call is safe to repeat.
func forward[Req interface{ GetSys() string }, Resp any](ctx context.Context, f front, req Req,
	call func(pb.ReplicaClient, context.Context, Req, ...grpc.CallOption) (*Resp, error),
) (*Resp, error) {
	if err := f.checkSystem(req.GetSys()); err != nil {
		return nil, err
	}
	ctx, cancel := answerInTime(ctx)
	defer cancel()
	for {
		leader, _, err := f.replicas.findLeader(ctx)
		if err != nil {
			return nil, asFault(err)
		}
		resp, err := call(leader, ctx, req, grpc.MaxCallRecvMsgSize(rpc.MaxMessage))
		switch status.Code(err) {
		case codes.OK:
			return resp, nil
		case codes.Unavailable, codes.DeadlineExceeded:
			if !sleep(ctx, pause) {
				return nil, fault(codeNoQuorum, "the leader did not answer in time; the system may have no quorum", quorumFix)
			}
		default:
			return nil, err
		}
	}
}

const quorumFix = "bring back a majority of mgmt_svc_replicas, or correct that list; running engines are not affected"

// answerInTime ends a little before the caller gives up, so that it learns the cause rather than a timeout.
func answerInTime(ctx context.Context) (context.Context, context.CancelFunc) {
	wait := 5 * time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = left - min(left/5, time.Second)
	}
	return context.WithTimeout(ctx, wait)
}

// checkSystem accepts no name, this system's, and this system's with a version after it, as stock sends.
func (f front) checkSystem(sys string) error {
	rest, ours := strings.CutPrefix(sys, f.cfg.System)
	var major, minor, patch int
	if _, err := fmt.Sscanf(rest, "-%d.%d.%d", &major, &minor, &patch); sys == "" || ours && (rest == "" || err == nil) {
		return nil
	}
	return fault(codeRequest, fmt.Sprintf("this server belongs to the system %q, not to %.80q", f.cfg.System, sys), "correct name in daos_control.yml")
}

func asFault(err error) error {
	if errors.As(err, &noQuorum{}) {
		return fault(codeNoQuorum, err.Error(), quorumFix)
	}
	return err
}

// The kinds of fault that a management call can end in.
const (
	codeRequest  finding.Code = "system-request"
	codeNoQuorum finding.Code = "system-no-quorum"
)

func fault(code finding.Code, cause, fix string) error {
	return rpc.Fault(finding.New(finding.Error, code, "%s", cause).WithFix("%s", fix))
}
