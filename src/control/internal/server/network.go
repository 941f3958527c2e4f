package server

import (
	"context"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// network answers the questions about this host.
type network struct {
	ctl.UnimplementedCtlSvcServer
	pb.UnimplementedNetworkServer
	host  inspect.Host
	plan  func(context.Context) (plan.Plan, error)
	check func(context.Context) (check.Report, error)
	// snapshot may be nil, for that of host.
	snapshot func(context.Context) (*host.Facts, error)
}

func (n network) NetworkScan(ctx context.Context, request *ctl.NetworkScanReq) (*ctl.NetworkScanResp, error) {
	scan, err := n.host.Scan(ctx, rpc.ScanRequestFromProto(request))
	return rpc.ScanToProto(scan), rpc.Fault(err)
}

// Plan gives what the engines were started with. Check tells whether it still fits the host.
func (n network) Plan(ctx context.Context, _ *pb.PlanRequest) (*pb.PlanReply, error) {
	p, err := n.plan(ctx)
	return rpc.PlanToProto(answer.ShowPlan(p)), err
}

func (n network) Check(ctx context.Context, _ *pb.CheckRequest) (*pb.CheckReply, error) {
	report, err := n.check(ctx)
	if err != nil {
		return nil, err
	}
	report.Machine = probe.Machine()
	return rpc.ReportToProto(report), nil
}

func (n network) Snapshot(ctx context.Context, request *pb.SnapshotRequest) (*pb.SnapshotReply, error) {
	var facts *host.Facts
	var err error
	switch {
	case !request.GetWhole():
		facts, err = n.host.Survey(ctx, false)
	case n.snapshot != nil:
		facts, err = n.snapshot(ctx)
	default:
		facts, err = n.host.Snapshot(ctx, false)
	}
	if err != nil {
		return nil, err
	}
	return rpc.SnapshotToProto(facts)
}
