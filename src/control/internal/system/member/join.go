package mgmt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	heartbeat = time.Second
	patience  = 5 * time.Second        // either end drops a link that was quiet for this long
	farewell  = 2 * time.Second        // how long a server that stops tries to say so
	pause     = 100 * time.Millisecond // before a failed call is made again
)

var errLateReplica = errors.New("this host has only now got the address that mgmt_svc_replicas lists for it: start the server again, so that it runs as a replica")

// attend keeps this server linked to the leader, until it has told the leader that it leaves.
func (s *Service) attend(ctx context.Context) error {
	a := attendance{Service: s, place: s.place, said: "not joined yet"}
	for ctx.Err() == nil {
		err := a.connect(ctx)
		if err == nil || errors.Is(err, errLateReplica) {
			return err
		}
		if ctx.Err() == nil {
			cause := status.Convert(err).Message()
			s.standing.Store(&check.Standing{NoLink: cause})
			a.say("no link to the system, trying again: " + cause)
		}
		sleep(ctx, pause)
	}
	return nil
}

// attendance is what a server remembers from one link to the next.
type attendance struct {
	*Service
	place place
	said  string
}

// say logs each trouble once, and its end.
func (a *attendance) say(trouble string) {
	switch trouble {
	case a.said:
	case "":
		a.cfg.Log.WithField("address", a.place.addr).Infof("joined the system %s", a.cfg.System)
	default:
		a.cfg.Log.Warn(trouble)
	}
	a.said = trouble
}

func (a *attendance) connect(ctx context.Context) error {
	leader, _, err := a.replicas.findLeader(ctx)
	if !a.joined.Load() && a.place.name == "" {
		// At boot, names and addresses may have come since the server started.
		now, err := locate(ctx, a.cfg)
		switch a.place = now; {
		case err != nil:
			return err
		case now.name != "":
			return errLateReplica
		case now.lost != nil:
			return now.lost
		}
	}
	if err != nil {
		return err
	}
	return a.link(ctx, leader)
}

// link reports to one leader and obeys it. It returns nil once that leader knows that this server leaves.
func (a *attendance) link(ctx context.Context, leader pb.ReplicaClient) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	quiet := time.AfterFunc(patience, func() { cancel(fmt.Errorf("the leader did not answer for %s", patience)) })
	defer quiet.Stop()
	stream, err := leader.Join(ctx)
	if err != nil {
		return err
	}
	spoken := make(chan struct{})
	go func() {
		defer close(spoken)
		a.speak(ctx, stream)
	}()
	defer func() {
		cancel(nil)
		<-spoken
	}()
	for {
		answer, err := stream.Recv()
		if err != nil {
			return linkEnd(ctx, err)
		}
		quiet.Reset(patience)
		a.joined.Store(true)
		a.standing.Store(&check.Standing{Keepers: answer.Keepers})
		if answer.Obstacle != "" {
			a.say("no engine may start: " + answer.Obstacle)
		} else {
			a.say("")
		}
		a.engines.ApplyOrders(answer.Instance, ordersFromProto(answer))
	}
}

// speak sends a report at first and on each change, and heartbeats in between.
func (a *attendance) speak(ctx context.Context, stream pb.Replica_JoinClient) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for report := a.report(); stream.Send(&pb.JoinRequest{Report: report}) == nil; {
		select {
		case <-a.engines.Changed():
			report = a.report()
		case <-beat.C:
			report = nil
		case <-ctx.Done():
			return
		}
	}
}

func (a *attendance) report() *pb.ServerReport {
	report := reportToProto(a.engines.Report())
	report.System, report.Server, report.Hostname, report.Replica = a.cfg.System, a.place.addr, wireText(a.cfg.Hostname), a.place.name
	return report
}

// linkEnd explains why a link ended. The leader closes it without an error only after a farewell.
func linkEnd(ctx context.Context, err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
