package mgmt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Limits on a report, which every replica has to store.
const (
	maxText   = 2 << 10
	maxReport = 1 << 20
)

// Join serves one server's link: it records each report, and answers every message with that server's orders.
func (r *replica) Join(stream pb.Replica_JoinServer) error {
	o, _ := r.current()
	if o == nil {
		return errNotLeading
	}
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(o.ctx, func() { cancel(errNotLeading) })()
	quiet := time.AfterFunc(patience, func() { cancel(status.Error(codes.Unavailable, "no heartbeat came in time")) })
	defer quiet.Stop()
	messages := make(chan *pb.JoinRequest)
	go func() {
		for {
			message, err := stream.Recv()
			if err != nil {
				cancel(status.Error(codes.Unavailable, "the link was closed"))
				return
			}
			select {
			case messages <- message:
			case <-ctx.Done():
			}
		}
	}()

	var last *state.Report
	var stirred <-chan struct{}
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-stirred:
		case message := <-messages:
			quiet.Reset(patience)
			report, err := r.readReport(message.Report, last)
			if err != nil {
				return err
			}
			if last == nil {
				leave, err := o.enter(report.Host, func() { cancel(errNotLeading) })
				if err != nil {
					return status.Error(codes.AlreadyExists, err.Error())
				}
				defer leave()
			}
			if err := r.record(ctx, report, last); err != nil || report.Leaving {
				return err
			}
			last = report
		}
		stirred = r.store.Stirred()
		if err := stream.Send(r.orders(last.Host)); err != nil {
			return err
		}
	}
}

// record writes a report unless it is no news. A link's first report is always
// written, which also proves that the orders that follow come from the true leader.
func (r *replica) record(ctx context.Context, report, last *state.Report) error {
	known := report == last || reflect.DeepEqual(report, last)
	r.store.View(func(record *state.Record) { known = known && record.Answers(report.Server) })
	if known || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return storeError(r.store.Apply(ctx, state.Command{Report: report}))
}

func (r *replica) orders(h state.Host) *pb.JoinResponse {
	answer := &pb.JoinResponse{Instance: h.Instance, Keepers: r.keepers}
	r.store.View(func(record *state.Record) {
		var orders []state.Order
		orders, answer.Obstacle = record.Orders(h.Server)
		for _, o := range orders {
			answer.Orders = append(answer.Orders, &pb.EngineOrder{Rank: uint32(o.Rank), Launch: o.Launch, Run: o.Run, Kill: o.Kill})
		}
	})
	return answer
}

// readReport gives the server's state after a message. A heartbeat leaves it as it last was.
func (r *replica) readReport(wire *pb.ServerReport, last *state.Report) (*state.Report, error) {
	if wire == nil && last != nil {
		return last, nil
	}
	if err := r.checkSystem(wire.GetSystem()); err != nil {
		return nil, err
	}
	report, err := parseReport(wire)
	if err == nil && last != nil && report.Server != last.Server {
		err = errors.New("it describes another server than the first one did")
	}
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the report is refused: %v", err)
	}
	return report, nil
}

func parseReport(wire *pb.ServerReport) (*state.Report, error) {
	_, _, badAddr := net.SplitHostPort(wire.Server)
	switch {
	case proto.Size(wire) > maxReport || len(wire.Engines) > config.MaxEngines:
		return nil, fmt.Errorf("it has more than %d bytes or %d engines", maxReport, config.MaxEngines)
	case badAddr != nil || wire.Instance == "":
		return nil, errors.New("it does not say which server sent it")
	case len(wire.Engines) > 0 && len(wire.Contract) == 0:
		return nil, errors.New("it has engines but no contract")
	}
	report := &state.Report{Leaving: wire.Leaving, Host: state.Host{
		Server: wire.Server, Hostname: wire.Hostname, Replica: wire.Replica, Instance: wire.Instance, Contract: contract.Contract{},
	}}
	for _, e := range wire.Engines {
		reported := state.State(e.State)
		if !slices.Contains([]state.State{state.Starting, state.Joined, state.Stopped, state.Errored}, reported) {
			return nil, fmt.Errorf("an engine cannot be %.20q", reported)
		}
		report.Engines = append(report.Engines, state.Engine{
			Interface: e.Interface, State: reported, Reason: e.Reason, Restarts: e.Restarts, URI: e.Uri, Address: e.Address, Launch: e.Launch,
		})
	}
	if len(report.Engines) > 0 {
		for field, value := range wire.Contract {
			report.Contract[contract.Field(field)] = value
		}
	}
	return report, nil
}
