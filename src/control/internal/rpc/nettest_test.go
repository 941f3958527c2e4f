package rpc

import (
	"encoding/json"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/diagnose"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func TestANetworkTestsValuesCrossTheWire(t *testing.T) {
	described := nettest.Host{
		Machine: "m", Stack: "s", IsolatedRails: true, NetOnly: true,
		Ports: []nettest.Port{{
			Port: topology.Port{
				Interface: "ib0", RDMA: host.PortID{Device: "mlx5_0", Number: 1},
				Address: netip.MustParsePrefix("10.0.0.1/24"), Binding: topology.ToInterface,
			},
			Device: "mlx5_0:1", Provider: "ucx+all", LinkLayer: host.Ethernet, Emulated: true, RateMBs: 1, MTU: 2,
			MAC: "a", Down: "b", Rival: "c", StrictPath: true,
		}},
		DownLinks: []nettest.Port{{Down: "down"}},
		Engines:   []nettest.Engine{{Index: 1, Ports: []int{0}, ListenPort: 31416, Spreads: true}},
	}
	gotHost, err := TestHostFromProto(TestHostToProto(described))
	gotHost.Findings = nil // empty either way
	if err != nil || !reflect.DeepEqual(gotHost, described) {
		t.Errorf("got %+v and %v", gotHost, err)
	}
	outcome := nettest.Outcome{
		Failure: nettest.Failure{Kind: nettest.Crashed, Message: "m"}, FullAddress: []byte{1}, NetAddress: []byte{2},
		Key: []byte{3}, OneSided: true, Listener: nettest.ByEngine, ListenPort: 4, LatencyUS: 5, Lanes: []string{"l"},
		Speed:   nettest.Speed{Bytes: 6, Seconds: 7, MBs: 8, UnhinderedMBs: 9},
		Sockets: nettest.Sockets{Interface: "eth0", Packets: 10, Retransmits: 11},
		Devices: []nettest.Device{
			{Name: "d", Traffic: counters.Traffic{Sent: 1, Received: 2, Packets: 3, Retransmits: 4}},
		},
	}
	if got, err := OutcomeFromProto(OutcomeToProto(outcome)); err != nil || !reflect.DeepEqual(got, outcome) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestOneHostsRubbishCannotSpoilANetworkTest(t *testing.T) {
	for name, outcome := range map[string]*pb.EndpointOutcome{
		"not a number":   {LatencyUs: math.NaN()},
		"infinite":       {MbS: math.Inf(1)},
		"negative":       {Seconds: -1},
		"too many lanes": {Lanes: make([]string, 100_000)},
	} {
		if _, err := OutcomeFromProto(outcome); err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
	got, _ := OutcomeFromProto(&pb.EndpointOutcome{Failure: strings.Repeat("x", 1<<20)})
	if len(got.Failure.Message) > 500 {
		t.Error("a long error is kept whole")
	}
	for name, engine := range map[string]*pb.TestEngine{"no port": {}, "an unknown port": {Ports: []uint32{1}}} {
		described := &pb.TestHost{Ports: []*pb.TestPort{{}}, Engines: []*pb.TestEngine{engine}}
		if _, err := TestHostFromProto(described); err == nil {
			t.Errorf("an engine with %s is accepted", name)
		}
	}
}

// FuzzTestReplies has two hosts answer with any bytes. Whatever is accepted must be safe to judge and to print.
func FuzzTestReplies(f *testing.F) {
	described, _ := proto.Marshal(&pb.TestHost{
		Ports:   []*pb.TestPort{{Interface: "eth0", Address: "10.0.0.1/24", LinkLayer: string(host.Ethernet), RateMbS: 1250}},
		Engines: []*pb.TestEngine{{Ports: []uint32{0}, ListenPort: 31416}},
	})
	outcome, _ := proto.Marshal(&pb.EndpointOutcome{
		MbS: 9, Bytes: 9, Seconds: 1, Lanes: []string{"tcp/eth0"}, Devices: []*pb.DeviceTraffic{{Name: "eth0", Sent: 9}},
	})
	f.Add(described, outcome)
	f.Fuzz(func(t *testing.T, hostBytes, outcomeBytes []byte) {
		hostReply, outcomeReply := new(pb.TestHost), new(pb.EndpointOutcome)
		if proto.Unmarshal(hostBytes, hostReply) != nil || proto.Unmarshal(outcomeBytes, outcomeReply) != nil {
			return
		}
		h, badHost := TestHostFromProto(hostReply)
		o, badOutcome := OutcomeFromProto(outcomeReply)
		if badHost != nil || badOutcome != nil {
			return
		}
		for i := range h.Ports {
			h.Ports[i].Rail = i
		}
		for i := range h.Engines {
			h.Engines[i].Selected = true
		}
		record := &nettest.Record{Options: nettest.Defaults, Hosts: []nettest.Host{h, h}}
		transfer := nettest.Transfer{Operation: nettest.Put, Speed: o.Speed, Sender: o.Devices, Receiver: o.Devices}
		flow := nettest.Flow{LatencyUS: o.LatencyUS, Lanes: o.Lanes, Sockets: o.Sockets}
		flow.Transfers = []nettest.Transfer{transfer}
		diagnose.Investigate(record, func(_ string, pairs []nettest.Pair) bool {
			for _, pair := range pairs {
				record.Measurements = append(record.Measurements, nettest.Measurement{
					Pair: pair, Failure: o.Failure, Listener: o.Listener, Flows: [2]nettest.Flow{flow, flow},
				})
			}
			return true
		})
		if _, err := json.Marshal(diagnose.Judge(record)); err != nil {
			t.Error(err)
		}
	})
}
