package coordinator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	// busyWait is how long a test waits for its turn.
	busyWait = time.Minute
	// strangerWait is how long it waits for a lock of another ordinary user. Most tests are over by then.
	strangerWait = 20 * time.Second
	// describeTimeout covers a host that first has to ask its libraries for a plan.
	describeTimeout = 30 * time.Second
)

var errSilent = errors.New("it does not answer")

// reserve takes all hosts or none, so that two tests cannot each wait for the other.
func (t *test) reserve(ctx context.Context, hosts []Host) error {
	const pause = 250 * time.Millisecond
	step, finish := func() {}, func() {}
	defer func() { finish() }()
	for try, began := 0, time.Now(); ; try++ {
		busy := t.tryToReserve(ctx, hosts, try > 0 && time.Since(began) > strangerWait)
		if len(busy) == 0 {
			return context.Cause(ctx)
		}
		t.release()
		if time.Since(began) > busyWait {
			return fmt.Errorf("the hosts are busy with another network test (%s): try again when it has ended",
				hostlist.Fold(busy))
		}
		if try == 0 {
			step, finish = t.progress("Waiting for another test to end", int(busyWait/pause))
		}
		step()
		select {
		case <-time.After(rand.N(2 * pause)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (t *test) tryToReserve(ctx context.Context, hosts []Host, waited bool) (busy []string) {
	t.agents, t.record.Hosts = make([]*agentClient, len(hosts)), make([]nettest.Host, len(hosts))
	for h, host := range hosts {
		a := &agentClient{client: pb.NewNetworkTestClient(host.Conn), test: t.id, host: h}
		a.session, a.end = context.WithCancelCause(ctx)
		t.agents[h] = a
	}
	each(t.agents, func(a *agentClient) {
		err := hosts[a.host].Err
		if err == nil {
			t.record.Hosts[a.host], err = a.reserve(waited)
		}
		if err != nil {
			a.end(err)
		}
		t.record.Hosts[a.host].Name = hosts[a.host].Name
	})
	for _, a := range t.agents {
		if rpc.CodeOf(context.Cause(a.session)) == rpc.CodeBusy {
			busy = append(busy, hosts[a.host].Name)
		}
	}
	t.noteLostHosts(ctx)
	return busy
}

func (t *test) release() {
	for _, a := range t.agents {
		a.end(nil)
	}
}

// reserve opens the session, and keeps it alive until it ends.
func (a *agentClient) reserve(waited bool) (nettest.Host, error) {
	watchdog := time.AfterFunc(describeTimeout, func() { a.end(errSilent) })
	stream, err := a.client.Reserve(a.session)
	if err != nil {
		return nettest.Host{}, err
	}
	_ = stream.Send(&pb.TestHeartbeat{Test: a.test, Waited: waited}) // Recv gives the error
	description, err := stream.Recv()
	if err != nil {
		return nettest.Host{}, err
	}
	go func() {
		// The host must soon notice that dmg is gone, but dmg has more time, and saves a tenth of its CPU on fewer echoes.
		const echoEvery = 4
		for n := 1; stream.Send(&pb.TestHeartbeat{NoEcho: n%echoEvery != 0}) == nil; n++ {
			time.Sleep(nettest.HeartbeatInterval)
		}
	}()
	go func() {
		defer watchdog.Stop()
		for {
			watchdog.Reset(nettest.SessionTimeout)
			if _, err := stream.Recv(); err != nil {
				a.end(err)
				return
			}
		}
	}()
	return rpc.TestHostFromProto(description)
}
