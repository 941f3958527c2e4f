package server

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// answerRelayed answers a call that came through the leader. Only calls that change nothing may be listed here.
func (n network) answerRelayed(ctx context.Context, call rpc.Call) ([]byte, error) {
	switch call.Method {
	case ctl.CtlSvc_NetworkScan_FullMethodName:
		return handle(ctx, call, &ctl.NetworkScanReq{}, n.NetworkScan)
	case pb.Network_Plan_FullMethodName:
		return handle(ctx, call, &pb.PlanRequest{}, n.Plan)
	case pb.Network_Check_FullMethodName:
		return handle(ctx, call, &pb.CheckRequest{}, n.Check)
	case pb.Network_Snapshot_FullMethodName:
		return handle(ctx, call, &pb.SnapshotRequest{}, n.Snapshot)
	}
	return nil, rpc.Errorf(rpc.CodeDenied, "%.200q is not passed on through the leader", call.Method)
}

func handle[Request, Reply proto.Message](
	ctx context.Context, call rpc.Call, request Request, handler func(context.Context, Request) (Reply, error),
) ([]byte, error) {
	if err := proto.Unmarshal(call.Request, request); err != nil {
		return nil, rpc.Errorf(rpc.CodeInvalid, "the request cannot be decoded: %v", err)
	}
	reply, err := handler(ctx, request)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(reply)
}
