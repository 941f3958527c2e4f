package rpc

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// What one host says in a network test is bounded, so that it cannot spoil the results of the others.
const (
	maxTestDevices = 64
	maxTestFigure  = 1e12
)

var errTestReply = errors.New("its reply makes no sense; check that it runs this release")

func testName(s string) string { return fmt.Sprintf("%.100s", s) }

func testFigures(figures ...float64) bool {
	return !slices.ContainsFunc(figures, func(f float64) bool { return !(f >= 0 && f < maxTestFigure) })
}

func convertNumbers[To, From int | uint32](numbers []From) []To {
	var converted []To
	for _, n := range numbers {
		converted = append(converted, To(n))
	}
	return converted
}

// TestHostToProto puts a host's description on the wire.
func TestHostToProto(h nettest.Host) *pb.TestHost {
	out := &pb.TestHost{
		Machine: h.Machine, Stack: h.Stack, IsolatedRails: h.IsolatedRails, NetOnly: h.NetOnly,
		Ports: testPortsToProto(h.Ports), DownLinks: testPortsToProto(h.DownLinks), Findings: findingsToProto(h.Findings),
	}
	for _, e := range h.Engines {
		out.Engines = append(out.Engines, &pb.TestEngine{
			Index: uint32(e.Index), Ports: convertNumbers[uint32](e.Ports), ListenPort: uint32(e.ListenPort),
			Spreads: e.Spreads, OneDevice: e.OneDevice,
		})
	}
	return out
}

func testPortsToProto(ports []nettest.Port) (out []*pb.TestPort) {
	for _, p := range ports {
		address, _ := p.Address.MarshalText() // never fails, and is empty for no address
		out = append(out, &pb.TestPort{
			Interface: p.Interface, RdmaDevice: p.RDMA.Device, RdmaPort: uint32(p.RDMA.Number), Address: string(address),
			Binding: string(p.Binding), Device: p.Device, Provider: p.Provider, LinkLayer: string(p.LinkLayer),
			Emulated: p.Emulated, RateMbS: p.RateMBs, Mtu: uint32(p.MTU), Mac: p.MAC, Down: p.Down, Rival: p.Rival,
			StrictPath: p.StrictPath,
		})
	}
	return out
}

// TestHostFromProto is the reverse of TestHostToProto.
func TestHostFromProto(in *pb.TestHost) (nettest.Host, error) {
	badRate := func(p *pb.TestPort) bool { return !testFigures(p.RateMbS) }
	if max(len(in.Ports), len(in.DownLinks), len(in.Engines)) > nettest.MaxPorts ||
		slices.ContainsFunc(in.Ports, badRate) || slices.ContainsFunc(in.DownLinks, badRate) {
		return nettest.Host{}, errTestReply
	}
	h := nettest.Host{
		Machine: testName(in.Machine), Stack: testName(in.Stack), IsolatedRails: in.IsolatedRails, NetOnly: in.NetOnly,
		Ports: testPortsFromProto(in.Ports), DownLinks: testPortsFromProto(in.DownLinks),
		Findings: findingsFromProto(in.Findings),
	}
	for _, e := range in.Engines {
		if len(e.Ports) == 0 || len(e.Ports) > len(in.Ports) || int(slices.Max(e.Ports)) >= len(in.Ports) {
			return nettest.Host{}, errTestReply
		}
		h.Engines = append(h.Engines, nettest.Engine{
			Index: int(e.Index), Ports: convertNumbers[int](e.Ports), ListenPort: int(e.ListenPort),
			Spreads: e.Spreads, OneDevice: e.OneDevice,
		})
	}
	return h, nil
}

func testPortsFromProto(in []*pb.TestPort) (ports []nettest.Port) {
	for _, p := range in {
		address, _ := netip.ParsePrefix(p.Address) // invalid for a port that has none
		ports = append(ports, nettest.Port{
			Port: topology.Port{
				Interface: testName(p.Interface), RDMA: host.PortID{Device: testName(p.RdmaDevice), Number: int(p.RdmaPort)},
				Address: address, Binding: topology.Binding(testName(p.Binding)),
			},
			Device: testName(p.Device), Provider: testName(p.Provider), LinkLayer: host.LinkLayer(testName(p.LinkLayer)),
			Emulated: p.Emulated, RateMBs: p.RateMbS, MTU: int(p.Mtu), MAC: testName(p.Mac), Down: testName(p.Down),
			Rival: testName(p.Rival), StrictPath: p.StrictPath,
		})
	}
	return ports
}

// PortRangeToProto puts --port-range on the wire.
func PortRangeToProto(r nettest.PortRange) *pb.TestPortRange {
	return &pb.TestPortRange{First: uint32(r.First), Last: uint32(r.Last)}
}

// PortRangeFromProto is the reverse of PortRangeToProto.
func PortRangeFromProto(r *pb.TestPortRange) nettest.PortRange {
	return nettest.PortRange{First: uint16(r.GetFirst()), Last: uint16(r.GetLast())}
}

// EndpointStartToProto asks for an endpoint.
func EndpointStartToProto(side *pb.TestSide, s nettest.Start) *pb.StartEndpointRequest {
	return &pb.StartEndpointRequest{
		Side: side, Role: string(s.Role), Engine: uint32(s.End.Engine), Port: uint32(s.End.Port),
		Multirail: s.End.Multirail, Seed: s.Seed, Size: uint32(s.Size), Timeout: durationpb.New(s.Timeout),
		Ports: PortRangeToProto(s.Ports), CpuShare: uint32(s.CPUs),
	}
}

// EndpointStartFromProto is the reverse of EndpointStartToProto.
func EndpointStartFromProto(in *pb.StartEndpointRequest) nettest.Start {
	return nettest.Start{
		Role: nettest.Role(in.Role), End: nettest.End{Engine: int(in.Engine), Port: int(in.Port), Multirail: in.Multirail},
		Seed: in.Seed, Size: int(in.Size), Timeout: in.Timeout.AsDuration(), Ports: PortRangeFromProto(in.Ports),
		CPUs: nettest.CPUShare(in.CpuShare),
	}
}

// StepToProto asks an endpoint for a step.
func StepToProto(side *pb.TestSide, s nettest.Step) *pb.RunStepRequest {
	return &pb.RunStepRequest{
		Side: side, Peer: s.Peer, PeerKey: s.PeerKey, Target: s.Target.String(), Operation: string(s.Operation),
		Leads: s.Leads, Duration: durationpb.New(s.Duration),
	}
}

// StepFromProto is the reverse of StepToProto.
func StepFromProto(in *pb.RunStepRequest) nettest.Step {
	target, _ := netip.ParseAddrPort(in.Target) // invalid for a step that has none
	return nettest.Step{
		Peer: in.Peer, PeerKey: in.PeerKey, Target: target, Operation: nettest.Operation(in.Operation), Leads: in.Leads,
		Duration: in.Duration.AsDuration(),
	}
}

// OutcomeToProto puts an endpoint's answer on the wire.
func OutcomeToProto(o nettest.Outcome) *pb.EndpointOutcome {
	out := &pb.EndpointOutcome{
		FailureKind: string(o.Failure.Kind), Failure: text.Valid(o.Failure.Message),
		FullAddress: o.FullAddress, NetAddress: o.NetAddress, Key: o.Key, OneSided: o.OneSided,
		Listener: string(o.Listener), ListenPort: uint32(o.ListenPort),
		LatencyUs: o.LatencyUS, Bytes: o.Speed.Bytes, Seconds: o.Speed.Seconds, MbS: o.Speed.MBs,
		UnhinderedMbS: o.Speed.UnhinderedMBs, Lanes: o.Lanes,
		SocketInterface: o.Sockets.Interface, SocketPackets: o.Sockets.Packets, SocketRetransmits: o.Sockets.Retransmits,
	}
	for _, d := range o.Devices[:min(len(o.Devices), maxTestDevices)] {
		out.Devices = append(out.Devices, &pb.DeviceTraffic{
			Name: text.Valid(d.Name), Sent: d.Sent, Received: d.Received, Packets: d.Packets,
			Retransmits: d.Retransmits,
		})
	}
	return out
}

// OutcomeFromProto is the reverse of OutcomeToProto.
func OutcomeFromProto(in *pb.EndpointOutcome) (nettest.Outcome, error) {
	sound := testFigures(in.LatencyUs, in.Seconds, in.MbS, in.UnhinderedMbS)
	if !sound || len(in.Lanes) > maxTestDevices || len(in.Devices) > maxTestDevices {
		return nettest.Outcome{}, errTestReply
	}
	o := nettest.Outcome{
		Failure: nettest.Failure{
			Kind: nettest.FailureKind(testName(in.FailureKind)), Message: fmt.Sprintf("%.500s", in.Failure),
		},
		FullAddress: in.FullAddress, NetAddress: in.NetAddress, Key: in.Key, OneSided: in.OneSided,
		Listener: nettest.Listener(testName(in.Listener)), ListenPort: uint16(in.ListenPort), LatencyUS: in.LatencyUs,
		Speed: nettest.Speed{Bytes: in.Bytes, Seconds: in.Seconds, MBs: in.MbS, UnhinderedMBs: in.UnhinderedMbS},
		Sockets: nettest.Sockets{
			Interface: testName(in.SocketInterface), Packets: in.SocketPackets, Retransmits: in.SocketRetransmits,
		},
	}
	for _, lane := range in.Lanes {
		o.Lanes = append(o.Lanes, testName(lane))
	}
	for _, d := range in.Devices {
		traffic := counters.Traffic{Sent: d.Sent, Received: d.Received, Packets: d.Packets, Retransmits: d.Retransmits}
		o.Devices = append(o.Devices, nettest.Device{Name: testName(d.Name), Traffic: traffic})
	}
	return o, nil
}

// ProbeToProto asks a host to send probes.
func ProbeToProto(side *pb.TestSide, p nettest.Probe) *pb.SendProbeRequest {
	return &pb.SendProbeRequest{
		Side: side, Target: p.Target.String(), Small: uint32(p.Small), Sizes: convertNumbers[uint32](p.Sizes),
		Tcp: durationpb.New(p.TCP),
	}
}

// ProbeFromProto is the reverse of ProbeToProto.
func ProbeFromProto(in *pb.SendProbeRequest) nettest.Probe {
	target, _ := netip.ParseAddrPort(in.Target) // the caller checks it
	return nettest.Probe{
		Target: target, Small: int(in.Small), Sizes: convertNumbers[int](in.Sizes), TCP: in.Tcp.AsDuration(),
	}
}

// RouteToProto answers a request to send probes.
func RouteToProto(r nettest.Route, connected bool) *pb.SendProbeReply {
	return &pb.SendProbeReply{
		RouteKnown: r.Known, Interface: text.Valid(r.Interface), Gateway: r.Gateway, NextMac: r.NextMAC, Tcp: connected,
	}
}

// RouteFromProto is the reverse of RouteToProto.
func RouteFromProto(in *pb.SendProbeReply) (r nettest.Route, connected bool) {
	return nettest.Route{
		Known: in.RouteKnown, Interface: testName(in.Interface), Gateway: testName(in.Gateway),
		NextMAC: testName(in.NextMac),
	}, in.Tcp
}

// ArrivalsToProto tells which probes have arrived.
func ArrivalsToProto(a nettest.Arrivals) *pb.ProbeArrivals {
	return &pb.ProbeArrivals{Small: uint32(a.Small), Largest: uint32(a.Largest), Interface: text.Valid(a.Interface)}
}

// ArrivalsFromProto is the reverse of ArrivalsToProto.
func ArrivalsFromProto(in *pb.ProbeArrivals) nettest.Arrivals {
	return nettest.Arrivals{Small: int(in.Small), Largest: int(in.Largest), Interface: testName(in.Interface)}
}

// ErrorCountersToProto puts the rise of each port's error counters on the wire.
func ErrorCountersToProto(changes []counters.Change) *pb.ReadErrorsReply {
	out := new(pb.ReadErrorsReply)
	for _, c := range changes {
		out.Ports = append(out.Ports, &pb.ReadErrorsReply_Port{Elapsed: durationpb.New(c.Elapsed), Rises: c.Rises})
	}
	return out
}

// ErrorCountersFromProto is the reverse of ErrorCountersToProto.
func ErrorCountersFromProto(in *pb.ReadErrorsReply) []counters.Change {
	var changes []counters.Change
	for _, p := range in.Ports {
		changes = append(changes, counters.Change{Elapsed: p.Elapsed.AsDuration(), Rises: p.Rises})
	}
	return changes
}
