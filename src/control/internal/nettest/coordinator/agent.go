package coordinator

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// callTimeout is for calls that return at once. Others add it to the time of their own work.
const callTimeout = 15 * time.Second

// agentClient is one host's agent. Its first failed call ends the session, and all later ones fail at once.
type agentClient struct {
	client  pb.NetworkTestClient
	test    uint64
	host    int
	session context.Context
	end     context.CancelCauseFunc
}

// lost says in plain words why the session has ended, or is nil.
func (a *agentClient) lost() error {
	switch err := context.Cause(a.session); {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("it ended the test")
	case rpc.CodeOf(err) == rpc.CodeUnimplemented:
		return errors.New("it runs another release, or stock DAOS")
	default:
		return rpc.Decode(err)
	}
}

// call returns nil if the host is lost, or if ctx has ended.
func call[Request, Reply any](
	ctx context.Context, a *agentClient, work time.Duration,
	method func(context.Context, Request, ...grpc.CallOption) (*Reply, error), request Request,
) *Reply {
	if a.session.Err() != nil {
		return nil
	}
	callCtx, cancel := context.WithTimeout(a.session, work+callTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	reply, err := method(callCtx, request)
	if err != nil {
		if ctx.Err() == nil {
			a.end(err)
		}
		return nil
	}
	return reply
}

func (a *agentClient) side(side int) *pb.TestSide {
	return &pb.TestSide{Test: a.test, Second: side == 1}
}

// outcome turns a lost host into a failure of the pair. A call that was cancelled has the zero outcome.
func (a *agentClient) outcome(reply *pb.EndpointOutcome) nettest.Outcome {
	if reply != nil {
		outcome, err := rpc.OutcomeFromProto(reply)
		if err == nil {
			return outcome
		}
		a.end(err)
	}
	if err := a.lost(); err != nil {
		return nettest.Outcome{Failure: nettest.Failure{Kind: nettest.HostLost, Message: err.Error()}}
	}
	return nettest.Outcome{}
}

func (a *agentClient) readErrors(ctx context.Context) []counters.Change {
	reply := call(ctx, a, 0, a.client.ReadErrors, a.side(0))
	if reply == nil {
		return nil
	}
	return rpc.ErrorCountersFromProto(reply)
}
