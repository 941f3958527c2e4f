package member

import (
	"context"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// leaderCall is a method of the leader's service.
type leaderCall[Request, Reply any] func(pb.ReplicaClient, context.Context, Request, ...grpc.CallOption) (*Reply, error)

// forward makes a call that changes nothing on the leader. Its error is ready to be returned by a handler.
func forward[Request, Reply any](
	ctx context.Context, m *Member, call leaderCall[Request, Reply], request Request,
) (reply *Reply, err error) {
	err = m.onLeader(ctx, func(ctx context.Context, client pb.ReplicaClient) (err error) {
		reply, err = call(client, ctx, request)
		return err
	})
	return reply, rpc.Fault(err)
}

// forwardChange is forward for an administrator's change, which must be safe to repeat.
// If a leader may have written the change and then no answer comes, the error says that the outcome is unknown.
func forwardChange[Request, Reply any](
	ctx context.Context, m *Member, call leaderCall[Request, Reply], request func(state.Caller) Request,
) (reply *Reply, err error) {
	caller := state.Caller{Name: security.Caller(ctx)}
	answered := false
	err = m.onLeader(ctx, func(ctx context.Context, client pb.ReplicaClient) (err error) {
		reply, err = call(client, ctx, request(caller))
		answered = !repeatable(err)
		caller.Repeat = caller.Repeat || !answered && rpc.CodeOf(err) != rpc.CodeNotLeader
		return err
	})
	if caller.Repeat && !answered {
		err = state.OutcomeUnknown(cause(err))
	}
	return reply, rpc.Fault(err)
}

// repeatable includes a call whose connection this server dropped when its address changed.
func repeatable(err error) bool { return rpc.Temporary(err) || rpc.CodeOf(err) == rpc.CodeCanceled }

// onLeader makes a call on the leader, and again on the next one if that is deposed.
func (m *Member) onLeader(ctx context.Context, call func(context.Context, pb.ReplicaClient) error) error {
	ctx, cancel := leader.AnswerInTime(ctx)
	defer cancel()
	for retry := newRetrier(m.cfg.Timeouts.Heartbeat); ; {
		found, err := m.findLeader(ctx)
		if err != nil {
			return err
		}
		if found.foreign {
			return m.systemChanged(found)
		}
		if err := call(ctx, found.client); !repeatable(err) {
			return err
		}
		if !retry.wait(ctx) {
			return noQuorum("the leader did not answer in time; the system may have no quorum")
		}
	}
}

// Query asks the leader for members.
func (m *Member) Query(ctx context.Context, query state.Query) (state.QueryResult, error) {
	reply, err := forward(ctx, m, pb.ReplicaClient.Query, rpc.QueryToProto(m.cfg.System, query))
	return rpc.QueryResultFromProto(reply), err
}
