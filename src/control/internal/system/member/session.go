package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// session is the member's end of its stream to the leader. One goroutine reads it, and send alone writes to it.
type session struct {
	*joiner
	stream   pb.Replica_JoinClient
	systemID string
	here     location
	answers  chan *pb.JoinRequest // to relayed calls, for send
}

// runSession reports to one leader and applies its orders.
// It returns nil once that leader knows that this server leaves.
func (j *joiner) runSession(ctx context.Context, found foundLeader) error {
	var sending sync.WaitGroup
	defer sending.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := j.cfg.Timeouts.Session
	quiet := time.AfterFunc(timeout, func() {
		cancel(rpc.Errorf(rpc.CodeTimeout, "the leader did not answer for %s", timeout))
	})
	defer quiet.Stop()
	stream, err := found.client.Join(ctx)
	if err != nil {
		return err
	}
	s := session{joiner: j, stream: stream, systemID: found.SystemID, here: j.self.location()}
	s.answers = make(chan *pb.JoinRequest)
	sending.Go(func() {
		if err := s.send(ctx); err != nil {
			cancel(err)
		}
	})
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		quiet.Reset(timeout)
		if call := message.GetCall(); call != nil {
			go s.answerCall(ctx, call)
		}
		if orders := message.GetOrders(); orders != nil {
			if err := s.applyOrders(ctx, rpc.OrdersFromProto(orders), message.GetPeers()); err != nil {
				return err
			}
		}
	}
}

// send sends a report at first and on each change, and heartbeats in between.
func (s session) send(ctx context.Context) error {
	heartbeat := time.NewTicker(2 * s.cfg.Timeouts.Heartbeat)
	defer heartbeat.Stop()
	for message := s.report(); s.stream.Send(message) == nil; {
		select {
		case <-s.cfg.Engines.Changed():
			message = s.report()
		case message = <-s.answers:
		case <-heartbeat.C:
			if !stillLocal(s.here.addr) {
				return errMoved
			}
			message = &pb.JoinRequest{}
		case <-ctx.Done():
			return nil
		}
	}
	return nil // Recv gives the cause
}

// errMoved ends a session so that the next one can begin from this server's new address.
var errMoved = errors.New("this server's control address has changed")

func (s session) report() *pb.JoinRequest {
	report, membership := s.cfg.Engines.Report(), s.self.membership()
	report.Server, report.Endpoint = s.here.addr, s.here.endpoint()
	report.Hostname, report.Version = s.cfg.Hostname, s.cfg.Version
	report.ID, report.Claims, report.NextRank = membership.ServerID, membership.Claims, membership.NextRank
	report.Replica = s.replica.usableAs(s.systemID)
	return rpc.ServerReportToProto(s.cfg.System, s.systemID, report)
}

// applyOrders stores the membership before an engine is started under it.
func (s session) applyOrders(ctx context.Context, orders state.Orders, peers []byte) error {
	update, err := rpc.DecodePeersUpdate(peers)
	if err != nil {
		return err
	}
	before := s.self.membership()
	if orders.Membership.Epoch.Before(before.Epoch) {
		return errors.New("the leader's record is older than the one that this server has seen")
	}
	s.self.joined.Store(true)
	s.inSession = true
	s.retry.Reset()
	s.joinStatus.Store(&state.JoinStatus{Holders: holders(orders.Membership)})
	// A failing disk is reported, but is no reason to keep the engines from running.
	problem := errors.Join(s.self.remember(orders.Membership), s.replica.follow(orders))
	switch {
	case problem != nil:
		s.logOnce(problem.Error())
	case orders.Refusal != "":
		s.logOnce("no engine may start: " + orders.Refusal)
	default:
		s.logOnce("")
	}
	if update != nil {
		s.cfg.Engines.ApplyPeers(*update)
	}
	s.errored.update(orders, update, s.cfg.Engines)
	s.cfg.Engines.ApplyOrders(orders.Instance, orders.Engines)

	// A server that stood alone on loopback needs an address that its first fellow replica can reach.
	if isLoopback(s.here.endpoint()) && !slices.Equal(before.Replicas, s.self.membership().Replicas) {
		if s.self.relocate(ctx) == nil && s.self.location().endpoint() != s.here.endpoint() {
			return errMoved
		}
	}
	return nil
}

// holders names a system's replicas, and the system, since two can have the same list.
func holders(m state.Membership) string {
	return fmt.Sprintf("%s (system %.8s)", replicaList(m.Replicas), m.SystemID)
}
