package client

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Plans compares what each host's engines were given. With an engine's index, it keeps only that engine.
func (c *Client) Plans(ctx context.Context, hosts []string, engine *int) answer.Plans {
	ask := func(ctx context.Context, conn grpc.ClientConnInterface) (answer.Plan, proto.Message, error) {
		reply, err := pb.NewNetworkClient(conn).Plan(ctx, &pb.PlanRequest{})
		plan := rpc.PlanFromProto(reply)
		if err == nil && engine != nil {
			err = plan.KeepEngine(*engine)
		}
		plan.DropPositions()
		return plan, rpc.PlanToProto(plan), err
	}
	return answer.ComparePlans(gather(ctx, c, hosts, ask))
}

// Check has each host check itself, and compares their reports.
func (c *Client) Check(ctx context.Context, hosts []string) answer.Verdict {
	ask := func(ctx context.Context, conn grpc.ClientConnInterface) (check.Report, proto.Message, error) {
		asked := time.Now()
		reply, err := pb.NewNetworkClient(conn).Check(ctx, &pb.CheckRequest{})
		report := rpc.ReportFromProto(reply)
		report.ClockOffset = check.MeasureClock(report.Clock, asked, time.Now())
		return report, reply, err
	}
	return answer.Judge(gather(ctx, c, hosts, ask))
}

// Survey gathers the facts that `config generate` needs.
func (c *Client) Survey(ctx context.Context, hosts []string) answer.Set[*host.Facts] {
	ask := func(ctx context.Context, conn grpc.ClientConnInterface) (*host.Facts, proto.Message, error) {
		reply, err := pb.NewNetworkClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
		if err != nil {
			return nil, nil, err
		}
		facts, err := rpc.SnapshotFromProto(reply)
		return facts, reply, err
	}
	return gather(ctx, c, hosts, ask)
}
