package e2e

import (
	"flag"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var everyRDMAFault = flag.Bool("rdma-faults", false, "cut a Soft-RoCE rail in each way, with each provider")

// payloadPackets is one payload of 1 MiB, in Soft-RoCE's packets of 1 KiB.
const payloadPackets = 1024

// testTraffic holds `dmg network test` against the guests' own counters and a capture.
func (g cabledGuests) testTraffic(t *testing.T, libs testbed.Libraries) {
	for provider, rails := range map[string][]string{"ucx+all": {"eth0", "eth1"}, "ofi+verbs": {"eth0"}} {
		t.Run(provider, func(t *testing.T) {
			if provider == "ofi+verbs" && !libs.Current() && !*everyRDMAFault {
				t.Skip("runs only with -rdma-faults, as this libfabric takes seconds to load in a guest")
			}
			r := g.startSystem(t, libs, provider, "")
			spreads := len(rails) > 1 && libs.Current()
			g.expectHealthy(t, r, rails, spreads)
			if spreads || *everyRDMAFault {
				g.expectCutRail(t, r, rails[len(rails)-1])
			}
			stopCleanly(t, r)
		})
	}
	if libs.Current() { // UCX 1.13 cannot spread puts and gets, so it leaves no rail idle by mistake
		t.Run("idle rail", func(t *testing.T) {
			r := g.startSystem(t, libs, "ucx+all", "UCX_MAX_RMA_RAILS=1")
			result := parseTraffic(t, 1, r.dmg(t, "-j", "network", "test", "--duration", "10ms", "--pair-timeout", "1m"))
			expectOneError(t, result, "rail-idle", "guest2", "eth1")
			stopCleanly(t, r)
		})
	}
}

// startSystem runs one engine on each guest. The second guest's has the given env_vars.
func (g cabledGuests) startSystem(t *testing.T, libs testbed.Libraries, provider, envVars string) *rig {
	r := &rig{
		hosts: []*testbed.Host{g.client.Host, g.server.Host}, replica: "10.0.2.1",
		engines: [][]string{{"eth0"}, {"eth0"}}, envVars: []string{"", envVars},
	}
	r.start(t, libs, provider, "control_iface: bond0")
	return r
}

func stopCleanly(t *testing.T, r *rig) {
	for _, server := range slices.Backward(r.servers) {
		server.Signal(t, syscall.SIGTERM)
		result := server.Wait(t)
		restarted, warned := strings.Contains(result.Stderr, "restarting"), strings.Contains(result.Stderr, "unused env")
		if result.Status != 0 || restarted || warned {
			t.Error(result)
		}
	}
}

func (g cabledGuests) expectHealthy(t *testing.T, r *rig, rails []string, spreads bool) {
	var result nettest.Result
	wire := make([][]testbed.Packet, 2)
	wire[0] = g.client.Capture(t, "eth0", func() {
		wire[1] = g.client.Capture(t, "eth1", func() { result = r.pass(t) })
	})
	if len(result.Ports) != 2*len(rails) || len(result.Pairs) != 2 {
		t.Fatalf("want %d ports and both directions: %+v", 2*len(rails), result)
	}
	for _, port := range result.Ports {
		if !port.OK || port.SendMBs == 0 || port.ReceiveMBs == 0 {
			t.Errorf("not measured both ways: %+v", port)
		}
	}
	for _, pair := range slices.Concat(result.Pairs, result.RailPairs) {
		if !slices.Equal(pair.Operations, []nettest.Operation{nettest.Put, nettest.Get}) {
			t.Errorf("want puts and gets: %+v", pair)
		}
	}
	for _, pair := range result.RailPairs {
		if want := []string{strings.Replace(pair.FromInterface, "eth", "rxe", 1) + ":1"}; !slices.Equal(pair.LeftBy, want) {
			t.Errorf("a rail alone should leave by %s: %+v", want, pair)
		}
	}
	for _, pair := range result.Pairs {
		if spreads && (len(pair.LeftBy) != 2 || len(pair.ArrivedBy) != 2) {
			t.Errorf("an engine should use both rails: %+v", pair)
		}
	}

	for i := range rails {
		writes, reads := countRDMA(wire[i])
		t.Logf("%s carried %d packets of RDMA writes and %d of RDMA reads", rails[i], writes, reads)
		if min(writes, reads) < payloadPackets {
			t.Errorf("%s carried less than a payload of each", rails[i])
		}
	}
	const connectionManager = 1 // its queue pair
	if !slices.ContainsFunc(wire[0], func(p testbed.Packet) bool { return p.QueuePair == connectionManager }) {
		t.Error("nothing connected through RDMA-CM")
	}
	if ids := g.server.Must(t, "rdma", "resource", "show", "cm_id"); !strings.Contains(ids, "10.0.0.2:31416") {
		t.Errorf("the engine does not listen through RDMA-CM:\n%s", ids)
	}
}

// countRDMA counts by the opcodes of a reliable connection.
func countRDMA(packets []testbed.Packet) (writes, readResponses int) {
	for _, p := range packets {
		switch {
		case 0x06 <= p.Opcode && p.Opcode <= 0x0b:
			writes++
		case 0x0d <= p.Opcode && p.Opcode <= 0x10:
			readResponses++
		}
	}
	return writes, readResponses
}

// expectCutRail first takes the rail's link down on the second guest, and then makes it deaf with its link up.
func (g cabledGuests) expectCutRail(t *testing.T, r *rig, rail string) {
	test := func() nettest.Result {
		return parseTraffic(t, 1, r.dmg(t, "-j", "network", "test", "--duration", "10ms", "--pair-timeout", "5s"))
	}
	if *everyRDMAFault {
		g.server.Must(t, "ip", "link", "set", rail, "down")
		result := test()
		g.server.Sh(t, "ip link set "+rail+" up; until [ $(rdma link | grep -c ACTIVE) = 3 ]; do :; done")
		expectOneError(t, result, "path-unreachable", "guest2", rail)
	}
	g.server.Must(t, "ip", "link", "set", rail, "arp", "off")
	defer g.server.Must(t, "ip", "link", "set", rail, "arp", "on")
	g.client.Must(t, "ip", "neigh", "flush", "dev", rail)
	expectOneError(t, test(), "path-unreachable", "guest[1-2]", rail) // two hosts cannot tell the ends apart
}

func expectOneError(t *testing.T, result nettest.Result, code finding.Code, hosts, iface string) {
	t.Helper()
	errs := slices.DeleteFunc(result.Findings, func(f finding.Finding) bool { return f.Severity != finding.Error })
	t.Log(errs)
	if len(errs) != 1 || errs[0].Code != code || errs[0].Hosts != hosts || errs[0].Interface != iface {
		t.Errorf("want one %s on %s %s, got %#v", code, hosts, iface, errs)
	}
}
