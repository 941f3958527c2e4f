package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// bulkPackets is the 2 MiB of one bulk test, in Soft-RoCE's packets of 1 KiB.
const bulkPackets = 2048

// bulkPorts gives each listener a port of its own, as RDMA-CM keeps a used one for a while.
var bulkPorts atomic.Int32

// bulkCase is an engine on the second rail, and the rails that must carry its data.
type bulkCase struct {
	name, provider, fabric, operation string
	rails                             [2]bool
}

var bothRails, ownRail = [2]bool{true, true}, [2]bool{false, true}

// expectRails runs a transfer, and requires at least 40% of its packets on each of the rails, and none on another.
func (g cabledGuests) expectRails(t *testing.T, rails [2]bool, sender *testbed.Guest, transfer func()) {
	t.Helper()
	before := [2]int{sender.SentPackets(t, "rxe0"), sender.SentPackets(t, "rxe1")}
	transfer()
	sent := [2]int{sender.SentPackets(t, "rxe0") - before[0], sender.SentPackets(t, "rxe1") - before[1]}
	t.Logf("packets sent on the rails: %v", sent)
	for rail, used := range rails {
		if used && 100*sent[rail] < 40*max(sent[0]+sent[1], bulkPackets) || !used && sent[rail] != 0 {
			t.Errorf("rxe%d sent %d of %d packets", rail, sent[rail], sent[0]+sent[1])
		}
	}
}

func expectNoUnusedVariable(t *testing.T, results ...testbed.Result) {
	t.Helper()
	for _, result := range results {
		if result.Status != 0 || strings.Contains(result.String(), "unused") {
			t.Error(result)
		}
	}
}

// buildBulk compiles the program that moves data as a storage engine does.
func buildBulk(t *testing.T) string {
	t.Helper()
	if _, err := os.Stat("/usr/include/ucp/api/ucp.h"); err != nil {
		testbed.Skip(t, "needs UCX's headers")
	}
	program := filepath.Join(t.TempDir(), "ucx_bulk")
	source := filepath.Join(testbed.Root(t), "src/control/e2e/testdata/ucx_bulk.c")
	testbed.Local(t).Must(t, testbed.NeedTool(t, "cc"), "-O1", "-o", program, source, "-lucp", "-lucs")
	return program
}

// testPutsAndGets runs without a registration cache, as DAOS's engine does. That changes UCX's choice of protocol.
func (g cabledGuests) testPutsAndGets(t *testing.T, libs testbed.Libraries) {
	if !libs.Current() {
		t.Skip("UCX before 1.16 cannot spread puts and gets")
	}
	program := buildBulk(t)
	for _, test := range []bulkCase{
		{"put", "ucx+all", "", "put", bothRails},
		{"get", "ucx+all", "", "get", bothRails},
		{"datagrams", "ucx+ud_v", "", "tag", bothRails},
	} {
		t.Run(test.name, func(t *testing.T) {
			config := engineConfig{Provider: test.provider, Iface: "eth1", Env: append(libs.Env(), "UCX_RCACHE_ENABLE=n")}
			port := strconv.Itoa(20000 + int(bulkPorts.Add(1)))
			server := g.server.Start(t, only(config.plan(t, g.server.Host), program, "serve", "10.0.1.2", port)...)
			client := only(config.plan(t, g.client.Host), program, test.operation, "10.0.1.2", port)
			server.WaitForOutput(t, "listening")
			sender := g.client
			if test.operation == "get" {
				sender = g.server
			}
			g.expectRails(t, test.rails, sender, func() {
				expectNoUnusedVariable(t, g.client.Run(t, client...), server.Wait(t))
			})
		})
	}
}

// cartPeer is a program on DAOS's CaRT library. "serve" prints "URI ...". "put|get URI COUNT SIZE" has that server
// put or get verified blocks, and then ends it.
func cartPeer(t *testing.T) string {
	t.Helper()
	program := os.Getenv("RAILYARD_TEST_CART")
	if program == "" {
		t.Skip("needs RAILYARD_TEST_CART, a program that makes bulk transfers with CaRT")
	}
	return program
}

// startCaRT starts a server with nothing but its plan, and returns its address.
func startCaRT(t *testing.T, config engineConfig, h *testbed.Host) (*testbed.Process, string) {
	t.Helper()
	server := h.Start(t, only(config.plan(t, h), cartPeer(t), "serve")...)
	uri := regexp.MustCompile(`(?m)^URI (.*)\n`)
	testbed.WaitFor(t, "CaRT's address", func() bool { return server.Exited() || uri.MatchString(server.Stdout()) })
	if server.Exited() {
		t.Fatal(server.Wait(t))
	}
	return server, uri.FindStringSubmatch(server.Stdout())[1]
}

func (g cabledGuests) testCaRT(t *testing.T, libs testbed.Libraries) {
	program := cartPeer(t)
	tests := []bulkCase{{"old UCX keeps to its own port", "ucx+all", "", "put", ownRail}}
	if libs.Current() {
		tests = []bulkCase{
			{"put", "ucx+all", "", "put", bothRails},
			{"get", "ucx+all", "", "get", bothRails},
			{"put without multirail", "ucx+all", "multirail: false", "put", ownRail},
			{"get without multirail", "ucx+all", "multirail: false", "get", ownRail},
			{"a list of transports", "ucx+rc,ud", "", "get", bothRails},
			{"datagrams keep to their own port", "ucx+ud_v", "", "put", ownRail},
		}
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			config := engineConfig{Provider: test.provider, Iface: "eth1", Fabric: test.fabric, Env: libs.Env()}
			server, uri := startCaRT(t, config, g.server.Host)
			client := only(config.plan(t, g.client.Host), program, test.operation, uri, "2", "1m")
			sender := g.server
			if test.operation == "get" {
				sender = g.client
			}
			g.expectRails(t, test.rails, sender, func() {
				expectNoUnusedVariable(t, g.client.Run(t, client...), server.Wait(t))
			})
		})
	}
}

// Mercury does not start if it is handed an auth key with libfabric.
func TestCaRTStartsWithAnAuthKeyInTheConfig(t *testing.T) {
	program, libs := cartPeer(t), testbed.CurrentLibraries(t)
	network := testbed.NewNetwork(t)
	var hosts [2]*testbed.Host
	for i := range hosts {
		hosts[i] = network.Host(t, fmt.Sprint("node", i)).With("RAILYARD_FABRIC_AUTH_KEY=s3cret")
		network.Plug(t, hosts[i], "eth0", "fabric", fmt.Sprintf("10.0.0.%d/24", i+1))
	}
	for _, provider := range []string{"ofi+tcp", "ofi+tcp;ofi_rxm", "ucx+tcp"} {
		t.Run(provider, func(t *testing.T) {
			config := engineConfig{Provider: provider, Iface: "eth0", Env: libs.Env()}
			server, uri := startCaRT(t, config, hosts[0])
			client := hosts[1].Run(t, only(config.plan(t, hosts[1]), program, "put", uri, "1", "1m")...)
			expectNoUnusedVariable(t, client, server.Wait(t))
		})
	}
}

// A peer that sends larger tcp segments than its receiver has room for crashes that receiver.
func TestAHostWithOtherTCPSegmentsIsRefused(t *testing.T) {
	testbed.Long(t)
	testbed.SystemLibraries(t)
	c := newCluster(t, "provider: ucx+tcp")
	good, odd := c.nodes[:2], c.nodes[3]
	odd.settings += "\nengine: env_vars: [UCX_TCP_TX_SEG_SIZE=256k, UCX_TCP_RX_SEG_SIZE=256k]"
	for _, n := range []*node{odd, good[0], good[1]} {
		n.start(t)
	}
	c.await(t, "joined", good...)
	odd.WaitForOutput(t, "UCX_TCP_TX_SEG_SIZE is 262144 here and unset in the system")
	if launches := odd.launches(); len(launches) > 0 {
		t.Errorf("engines were started against the contract: %v", launches)
	}
}
