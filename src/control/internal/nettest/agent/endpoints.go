package agent

import (
	"context"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/endpoint"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// replyTime is kept back from a call's deadline, to say that the endpoint hangs and the host does not.
const replyTime = 5 * time.Second

func endpointContext(call context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := call.Deadline()
	if !ok {
		return context.WithCancel(call)
	}
	return context.WithDeadline(call, deadline.Add(-replyTime))
}

// StartEndpoint opens a provider under an engine's planned environment.
func (a *Agent) StartEndpoint(ctx context.Context, request *pb.StartEndpointRequest) (*pb.EndpointOutcome, error) {
	s, err := a.session(request.Side)
	if err != nil {
		return nil, err
	}
	start := rpc.EndpointStartFromProto(request)
	if err := s.checkStart(start); err != nil {
		return nil, err
	}
	ctx, cancel := endpointContext(ctx)
	defer cancel()
	s.stopEndpoint(ctx, request.Side.GetSecond())
	if start.Role == nettest.Listen {
		planned := s.plan.Engines[start.End.Engine].Config
		builtin := len(planned.Command.V) == 0 && planned.Kind.V != config.DAOS
		if outcome, settled := a.listenerOf(s.host.Engines[start.End.Engine], builtin); settled {
			return rpc.OutcomeToProto(outcome), nil
		}
	}
	process, err := s.startEndpoint(request.Side.GetSecond(), start)
	if err != nil {
		failure := nettest.Failure{Kind: nettest.WouldNotOpen, Message: err.Error()}
		return rpc.OutcomeToProto(nettest.Outcome{Failure: failure}), nil
	}
	outcome := process.Await(ctx)
	if outcome.Failure.Kind == nettest.NoAnswer {
		outcome.Failure.Kind = nettest.WouldNotOpen
	}
	return rpc.OutcomeToProto(outcome), nil
}

func (s *session) checkStart(start nettest.Start) error {
	end := start.End
	switch {
	case end.Engine >= len(s.host.Engines) || !slices.Contains(s.host.Engines[end.Engine].Ports, end.Port):
		return rpc.Errorf(rpc.CodeInvalid, "the host has no such engine or port")
	case s.host.Fault(&s.host.Ports[end.Port]) != nil:
		return rpc.Errorf(rpc.CodeInvalid, "the port has no plan")
	case start.Size < 1 || start.Size > nettest.MaxSize || start.Timeout <= 0 || start.Timeout > nettest.MaxPairTimeout:
		return rpc.Errorf(rpc.CodeInvalid, "an endpoint needs a size of at most %d bytes and a timeout of at most %v",
			nettest.MaxSize, nettest.MaxPairTimeout)
	}
	return nil
}

// listenerOf settles who has an engine's port, unless an endpoint may try to take it.
func (a *Agent) listenerOf(e nettest.Engine, builtin bool) (outcome nettest.Outcome, settled bool) {
	if builtin && a.config.EngineURI != nil {
		_, where, _ := strings.Cut(a.config.EngineURI(e.Index), "://")
		if address, err := netip.ParseAddrPort(where); err == nil {
			return nettest.Outcome{Listener: nettest.ByEngine, ListenPort: address.Port()}, true
		}
	}
	switch {
	case e.ListenPort == 0:
		return nettest.Outcome{Listener: nettest.NoListener}, true
	case stockServerRuns():
		return nettest.Outcome{Listener: nettest.LeftToStock}, true
	}
	return nettest.Outcome{}, false
}

func (s *session) startEndpoint(second bool, start nettest.Start) (*endpoint.Process, error) {
	engine, port := s.plan.Engines[start.End.Engine], s.host.Ports[start.End.Port]
	settings := endpoint.Settings{
		Start: start, Provider: port.Provider, Domain: engine.Lookup("D_DOMAIN"), IP: port.IP(), Cores: engine.CPUs,
		ListenPort: uint16(s.host.Engines[start.End.Engine].ListenPort),
	}
	if len(engine.Fabric.Devices) > 1 && !start.End.Multirail {
		settings.Domain = port.Device
	}
	env := engine.Environ()
	if engine.Fabric.Provider.Library() == provider.UCX && settings.Domain != "" {
		env = append(env, "UCX_NET_DEVICES="+settings.Domain) // as Mercury does; the later entry wins
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil, errNotReserved
	}
	process, err := endpoint.Start(settings, env, engine.Secrets())
	if err != nil {
		return nil, err
	}
	if replaced := s.endpoints[second]; replaced != nil {
		replaced.Stop(interruption)
	}
	s.endpoints[second] = process
	return process, nil
}

func (s *session) endpoint(second bool) *endpoint.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.endpoints[second]
}

func (s *session) stopEndpoint(ctx context.Context, second bool) {
	if process := s.endpoint(second); process != nil {
		process.Stop(interruption)
		process.Wait(ctx)
	}
}

// StopEndpoint returns when the endpoint has gone.
func (a *Agent) StopEndpoint(ctx context.Context, side *pb.TestSide) (*pb.TestEmpty, error) {
	s, err := a.session(side)
	if err != nil {
		return nil, err
	}
	ctx, cancel := endpointContext(ctx)
	defer cancel()
	s.stopEndpoint(ctx, side.GetSecond())
	return new(pb.TestEmpty), nil
}

// RunStep passes a step to the endpoint, and reads every device's counters before and after it.
func (a *Agent) RunStep(ctx context.Context, request *pb.RunStepRequest) (*pb.EndpointOutcome, error) {
	s, err := a.session(request.Side)
	if err != nil {
		return nil, err
	}
	process, step := s.endpoint(request.Side.GetSecond()), rpc.StepFromProto(request)
	if process == nil || step.Duration > nettest.MaxPairTimeout {
		return nil, rpc.Errorf(rpc.CodeInvalid, "a step needs an endpoint, and takes at most %v", nettest.MaxPairTimeout)
	}
	ctx, cancel := endpointContext(ctx)
	defer cancel()
	if step.Operation == "" {
		return rpc.OutcomeToProto(process.Run(ctx, step)), nil
	}
	since := s.watchDevices()
	outcome := process.Run(ctx, step)
	outcome.Devices = since()
	return rpc.OutcomeToProto(outcome), nil
}

// watchDevices returns a function that lists what each device has carried since, the busiest first.
func (s *session) watchDevices() func() []nettest.Device {
	var ports []host.PortID
	for _, port := range s.plan.Engines[0].Host.Ports {
		ports = append(ports, port.ID)
	}
	interfaces, _ := os.ReadDir("/sys/class/net") // without it nothing is observed
	read := func() []nettest.Device {
		var devices []nettest.Device
		for _, port := range ports {
			traffic := counters.PortTraffic(sysfs, port)
			devices = append(devices, nettest.Device{Name: port.String(), Traffic: traffic})
		}
		for _, entry := range interfaces {
			traffic := counters.InterfaceTraffic(sysfs, entry.Name())
			devices = append(devices, nettest.Device{Name: entry.Name(), Traffic: traffic})
		}
		return devices
	}
	before := read()
	return func() []nettest.Device {
		devices := read()
		for i := range devices {
			devices[i].Traffic = devices[i].Since(before[i].Traffic)
		}
		devices = slices.DeleteFunc(devices, func(d nettest.Device) bool { return d.Sent+d.Received == 0 })
		slices.SortStableFunc(devices, func(a, b nettest.Device) int {
			return int(b.Sent+b.Received) - int(a.Sent+a.Received)
		})
		return devices
	}
}
