package leader

import (
	"context"
	"reflect"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// session is the leader's end of one server's stream. One goroutine reads it, and serve alone writes to it.
type session struct {
	*Leader
	stream    pb.Replica_JoinServer
	cancel    context.CancelCauseFunc
	host      state.Host    // guarded by sessions, which sets it
	last      *state.Report // the latest that the record has
	peersSent uint64        // the version of the list that the server has
	relay     *relay
}

// Join serves one server's session: it records each report, and answers every message with that server's orders.
// It returns nil once it has recorded that the server leaves.
func (l *Leader) Join(stream pb.Replica_JoinServer) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(l.term, func() { cancel(ErrNotLeader) })()
	s := &session{Leader: l, stream: stream, cancel: cancel, relay: newRelay(ctx.Done())}
	defer l.sessions.remove(s)
	messages := make(chan *pb.JoinRequest)
	go s.receive(ctx, messages)
	return s.serve(ctx, messages)
}

// receive ends the session when the stream breaks or stays quiet.
func (s *session) receive(ctx context.Context, messages chan<- *pb.JoinRequest) {
	timeout := s.cfg.Timeouts.Session
	quiet := time.AfterFunc(timeout, func() { s.cancel(rpc.Errorf(rpc.CodeUnavailable, "no heartbeat came in time")) })
	defer quiet.Stop()
	for {
		message, err := s.stream.Recv()
		if err != nil {
			s.cancel(rpc.Errorf(rpc.CodeUnavailable, "the session was closed"))
			return
		}
		quiet.Reset(timeout)
		if answer := message.GetAnswer(); answer != nil {
			s.relay.deliver(answer)
			continue
		}
		select {
		case messages <- message:
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) serve(ctx context.Context, messages <-chan *pb.JoinRequest) error {
	var newOrders, newPeers <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case call := <-s.relay.outgoing:
			if err := s.stream.Send(&pb.JoinResponse{Message: &pb.JoinResponse_Call{Call: call}}); err != nil {
				return err
			}
			continue
		case <-newOrders:
		case <-newPeers:
		case message := <-messages:
			if err := s.handle(ctx, message); err != nil || s.last.Leaving {
				return err
			}
		}
		newOrders = s.store.NewOrders()
		answer := rpc.OrdersToProto(s.orders())
		var err error
		if answer.Peers, newPeers, err = s.nextPeers(ctx); err != nil {
			return err
		}
		if err := s.stream.Send(answer); err != nil {
			return err
		}
	}
}

// handle takes in a report, or a heartbeat, which says that the last report still holds.
func (s *session) handle(ctx context.Context, message *pb.JoinRequest) error {
	if message.GetReport() == nil && s.last != nil {
		return s.record(ctx, s.last)
	}
	if err := CheckName(s.cfg.System, message.GetReport().GetSystem()); err != nil {
		return err
	}
	if message.GetReport().GetSystemId() != s.cfg.SystemID {
		return rpc.Errorf(rpc.CodeWrongSystem, "the leader at that address is now that of another system")
	}
	report, err := rpc.ServerReportFromProto(message.GetReport())
	if err != nil {
		return rpc.Errorf(rpc.CodeInvalid, "the report is refused: %v", err)
	}
	if s.last != nil {
		if report.Server != s.last.Server {
			return rpc.Errorf(rpc.CodeInvalid, "the report is refused: it is of another server than the first one")
		}
		report.ID = s.last.ID
	}
	if err := s.admit(report); err != nil {
		return rpc.Fault(err)
	}
	if err := s.record(ctx, report); err != nil {
		return err
	}
	s.outsiders.joined(report.Server)
	return nil
}

// admit completes a report with which server it comes from, and refuses one that would take a running server's place.
func (s *session) admit(report *state.Report) error {
	stateless, isLeader := report.ID == "", report.Replica == s.cfg.Replica
	var before state.ServerInfo
	var known, needsRanks bool
	var taken []state.Rank
	s.store.View(func(record *state.Record) {
		report.Host = record.Identify(report.Host, s.cfg.Replica)
		before, known = record.Server(report.ID)
		taken, needsRanks = record.TakenRanks(report), record.NeedsRanks(report)
	})
	moved := known && before.Server != report.Server
	otherHost := moved || stateless && before.Hostname != report.Hostname
	// Between two sessions, only time tells whether the server that the record knows has gone or still runs.
	mayRun := otherHost && before.Answers && before.Instance != report.Instance || report.Replica == s.cfg.Replica
	if mayRun && !isLeader && !s.sessions.has(report.ID) {
		return rpc.Errorf(rpc.CodeUnavailable,
			"the server whose ranks this one would take ran at %s a moment ago; waiting to see that it has gone",
			before.Server)
	}
	if needsRanks {
		if err := s.newRanks.admit(report); err != nil {
			return err
		}
	}
	if err := s.sessions.add(s, report.Host); err != nil {
		return err
	}
	log := s.cfg.Log.WithFields(logrus.Fields{
		"server": report.Server, "hostname": report.Hostname, "ranks": state.NewRankSet(before.Ranks...).String(),
	})
	if taken != nil && s.last == nil {
		log.Warnf("a server's ranks %s were given to another while the record lacked them; it gets others",
			state.NewRankSet(taken...))
	}
	switch {
	case known && stateless && before.Hostname != report.Hostname:
		log.Warnf("a server without state takes the place of %s, which had its address", before.Hostname)
	case moved:
		log.Infof("a server has moved from %s, and keeps its ranks", before.Server)
	}
	return nil
}

// record writes a report unless it is no news. A session's first report is always
// written, which also proves that the orders that follow come from the true leader.
func (s *session) record(ctx context.Context, report *state.Report) error {
	known := report == s.last || reflect.DeepEqual(report, s.last)
	s.store.View(func(record *state.Record) { known = known && record.Answers(report.ID) })
	if known || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := s.store.Apply(ctx, state.Command{Kind: state.KindReport, Report: report}); err != nil {
		return uncertain(err)
	}
	s.last = report
	return nil
}

func (s *session) orders() (orders state.Orders) {
	s.store.View(func(record *state.Record) { orders = record.Orders(s.last.ID) })
	orders.Membership.Epoch.Recovery, orders.Applied = s.cfg.Recovery, s.store.Applied()
	return orders
}

// CheckName refuses a server whose config names another system.
func CheckName(ours, theirs string) error {
	if theirs != ours {
		return rpc.Errorf(rpc.CodeWrongSystem,
			"it belongs to the system %q, not to %.80q: correct name or mgmt_svc_replicas", ours, theirs)
	}
	return nil
}

// nextPeers gives what the server's engines have yet to hear of the ranks, and a channel that is closed when there
// may be more. The first list already has the server's own ranks.
func (s *session) nextPeers(ctx context.Context) ([]byte, <-chan struct{}, error) {
	if len(s.last.Engines) == 0 {
		return nil, nil, nil
	}
	if s.peersSent == 0 {
		var joined uint64
		s.store.View(func(record *state.Record) { joined = record.Version })
		if err := s.peers.await(ctx, joined); err != nil {
			return nil, nil, err
		}
	}
	update, err := s.peers.since(s.peersSent)
	s.peersSent = update.version
	return update.encoded, update.more, err
}
