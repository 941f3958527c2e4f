package member

import (
	"context"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// leaderCall is a method of the leader's service.
type leaderCall[Request, Reply any] func(pb.ReplicaClient, context.Context, Request, ...grpc.CallOption) (*Reply, error)

// forward makes a call on the leader, and again on the next one if that is deposed. Every call is safe to repeat.
// Its error is ready to be returned by a handler.
func forward[Request, Reply any](
	ctx context.Context, m *Member, call leaderCall[Request, Reply], request Request,
) (*Reply, error) {
	ctx, cancel := leader.AnswerInTime(ctx)
	defer cancel()
	for retry := newRetrier(m.cfg.Timeouts.Heartbeat); ; {
		client, _, err := m.peers.findLeader(ctx)
		if err != nil {
			return nil, rpc.Fault(err)
		}
		reply, err := call(client, ctx, request)
		if !rpc.Temporary(err) {
			return reply, err
		}
		if !retry.wait(ctx) {
			return nil, rpc.Fault(noQuorum("the leader did not answer in time; the system may have no quorum"))
		}
	}
}

// Query asks the leader for members.
func (m *Member) Query(ctx context.Context, query state.Query) (state.QueryResult, error) {
	reply, err := forward(ctx, m, pb.ReplicaClient.Query, rpc.QueryToProto(m.cfg.System, query))
	return rpc.QueryResultFromProto(reply), err
}
