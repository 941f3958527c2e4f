package member

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// session is the member's end of its stream to the leader. One goroutine reads it, and send alone writes to it.
type session struct {
	*joiner
	stream pb.Replica_JoinClient
}

// runSession reports to one leader and applies its orders. It returns nil once that leader knows that this server leaves.
func (j *joiner) runSession(ctx context.Context, client pb.ReplicaClient) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := j.cfg.Timeouts.Session
	quiet := time.AfterFunc(timeout, func() {
		cancel(rpc.Errorf(rpc.CodeTimeout, "the leader did not answer for %s", timeout))
	})
	defer quiet.Stop()
	stream, err := client.Join(ctx)
	if err != nil {
		return err
	}
	s := session{joiner: j, stream: stream}
	sending.Go(func() { s.send(ctx) })
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		quiet.Reset(timeout)
		if orders := message.GetOrders(); orders != nil {
			s.applyOrders(rpc.OrdersFromProto(orders))
		}
	}
}

// send sends a report at first and on each change, and heartbeats in between.
func (s session) send(ctx context.Context) {
	heartbeat := time.NewTicker(s.cfg.Timeouts.Heartbeat)
	defer heartbeat.Stop()
	for message := s.report(); s.stream.Send(message) == nil; {
		select {
		case <-s.cfg.Engines.Changed():
			message = s.report()
		case <-heartbeat.C:
			message = &pb.JoinRequest{}
		case <-ctx.Done():
			return
		}
	}
}

func (s session) report() *pb.JoinRequest {
	report := s.cfg.Engines.Report()
	report.Server, report.Hostname, report.Replica = s.location.addr, s.cfg.Hostname, s.location.name
	return rpc.ServerReportToProto(s.cfg.System, report)
}

func (s session) applyOrders(orders state.Orders) {
	s.joined.Store(true)
	s.retry.Reset()
	s.standing.Store(&state.Standing{Holders: orders.Holders})
	if orders.Refusal != "" {
		s.logOnce("no engine may start: " + orders.Refusal)
	} else {
		s.logOnce("")
	}
	s.cfg.Engines.ApplyOrders(orders.Instance, orders.Engines)
}
