// Package agent is one host's part in the network test. It starts endpoints, reads counters around their work and
// sends probes. It needs a plan, but no system and no root, and it calls no other host.
package agent

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/endpoint"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Config is what an Agent needs of its server.
type Config struct {
	Fabric config.Fabric
	Plan   func(context.Context) (plan.Plan, error)
	// EngineURI is the address of an engine that runs, or else nothing. It is nil where no engines are run.
	EngineURI func(index int) string
	// OnTest, if set, is told of each test that begins.
	OnTest func(context.Context)
}

// Agent serves one test at a time.
type Agent struct {
	pb.UnimplementedNetworkTestServer
	config Config

	mu      sync.Mutex
	current *session
}

// session is what one test holds on this host.
type session struct {
	test   uint64
	plan   plan.Plan // with an engine for each of host's
	host   nettest.Host
	errors []counters.Sample // of each port, at the start

	mu        sync.Mutex
	ended     bool
	endpoints map[bool]*endpoint.Process // by TestSide.Second
	prober    *prober
}

var sysfs = os.DirFS("/")

// New returns an agent that holds nothing until a test reserves it.
func New(c Config) *Agent { return &Agent{config: c} }

// Register adds the agent's service.
func (a *Agent) Register(server grpc.ServiceRegistrar) { pb.RegisterNetworkTestServer(server, a) }

var errBusy = rpc.Errorf(rpc.CodeBusy, "it is busy with another network test")

// Reserve holds the host until the stream ends or falls silent.
func (a *Agent) Reserve(stream pb.NetworkTest_ReserveServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	s := &session{test: first.Test, endpoints: map[bool]*endpoint.Process{}}
	planned, err := a.config.Plan(stream.Context())
	if err != nil {
		return rpc.Fault(err)
	}
	if s.plan, s.host, err = describe(planned, a.config.Fabric); err != nil {
		return rpc.Fault(err)
	}
	s.errors = s.sampleErrors()
	locks, warnings, err := lockPorts(s.host.Ports, s.test, first.Waited)
	if err != nil {
		return err
	}
	defer locks.release()
	if !a.swap(nil, s) {
		return errBusy
	}
	defer a.swap(s, nil)
	defer s.end()
	if a.config.OnTest != nil {
		a.config.OnTest(stream.Context())
	}
	s.host.Findings = slices.Concat(s.host.Findings, warnings, findRivals(stream.Context(), s.host.Ports))
	if err := stream.Send(rpc.TestHostToProto(s.host)); err != nil {
		return err
	}
	return s.echoHeartbeats(stream)
}

func (a *Agent) swap(old, next *session) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != old {
		return false
	}
	a.current = next
	return true
}

func (a *Agent) session(side *pb.TestSide) (*session, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current == nil || a.current.test != side.GetTest() {
		return nil, errNotReserved
	}
	return a.current, nil
}

var errNotReserved = rpc.Errorf(rpc.CodeWrongState, "the host is not reserved for this test")

func (s *session) echoHeartbeats(stream pb.NetworkTest_ReserveServer) error {
	beats := make(chan *pb.TestHeartbeat)
	go func() {
		defer close(beats)
		for {
			beat, err := stream.Recv()
			if err != nil {
				return
			}
			select {
			case beats <- beat:
			case <-stream.Context().Done():
				return
			}
		}
	}()
	lease := time.AfterFunc(nettest.Lease, s.interrupt)
	defer lease.Stop()
	for {
		select {
		case beat, open := <-beats:
			if !open {
				return nil
			}
			lease.Reset(nettest.Lease)
			if beat.NoEcho {
				continue
			}
			if err := stream.Send(new(pb.TestHost)); err != nil {
				return err
			}
		case <-time.After(nettest.SessionTimeout):
			return rpc.Errorf(rpc.CodeUnavailable, "it heard nothing from dmg for %v", nettest.SessionTimeout)
		}
	}
}

var interruption = nettest.Failure{Kind: nettest.Interrupted, Message: "the host lost touch with dmg"}

// interrupt kills the endpoints. The test goes on if dmg was only slow.
func (s *session) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, process := range s.endpoints {
		process.Stop(interruption)
	}
}

func (s *session) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	for _, process := range s.endpoints {
		process.Stop(interruption)
	}
	s.prober.close()
}

func (s *session) sampleErrors() []counters.Sample {
	var samples []counters.Sample
	for _, port := range s.host.Ports {
		samples = append(samples, counters.Read(sysfs, port.Interface, port.RDMA, time.Now()))
	}
	return samples
}

// ReadErrors tells how each port's error counters have risen during the test.
func (a *Agent) ReadErrors(_ context.Context, side *pb.TestSide) (*pb.ReadErrorsReply, error) {
	s, err := a.session(side)
	if err != nil {
		return nil, err
	}
	var changes []counters.Change
	for i, now := range s.sampleErrors() {
		changes = append(changes, counters.Between(s.errors[i], now))
	}
	return rpc.ErrorCountersToProto(changes), nil
}
