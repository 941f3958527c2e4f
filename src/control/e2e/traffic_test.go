package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestTrafficOnEveryProvider(t *testing.T) {
	testbed.Long(t)
	for family, addressFormat := range map[string]string{"ipv4": "10.0.0.%d/24", "ipv6": "fd00::%d/64"} {
		t.Run(family, func(t *testing.T) {
			eachProvider(t, func(t *testing.T, libs testbed.Libraries, provider string) {
				t.Parallel()
				r := newRig(t, addressFormat)
				r.start(t, libs, provider, "")
				result := r.pass(t, "--all-pairs")
				if len(result.Pairs) != 12 || result.Provider != provider {
					t.Fatalf("%+v", result)
				}
				local := result.Pairs[0] // ranks 0 and 1
				for _, p := range result.Pairs {
					want := nettest.Full
					if strings.HasPrefix(provider, "ucx") && p.From+p.To > 1 {
						want = nettest.NetOnly
					}
					onFabric := len(p.Transports) == 1 && strings.HasSuffix(p.Transports[0], "/eth0")
					if !p.OK || p.LatencyUS <= 0 || p.BandwidthMBs <= 0 || p.Address != want || p.From+p.To > 1 && !onFabric {
						t.Errorf("%+v", p)
					}
					if provider == "ucx+all" && want == nettest.NetOnly && 2*p.AddressBytes >= local.AddressBytes {
						t.Errorf("the net-only address has %d bytes, and the full one %d", p.AddressBytes, local.AddressBytes)
					}
				}
				if log := r.servers[0].Stderr(); strings.Contains(log, "UCX ") || strings.Contains(log, "libfabric:") {
					t.Errorf("a library complains:\n%s", log)
				}
				isMemory := func(lane string) bool { return strings.HasSuffix(lane, "/memory") }
				if provider == "ucx+all" && !slices.ContainsFunc(local.Transports, isMemory) {
					t.Errorf("one host's ranks do not share memory: %+v", local)
				}
			}, "ucx+all", "ucx+tcp", "ofi+tcp;ofi_rxm", "ofi+tcp")
		})
	}
}

func TestTrafficWithFullAddresses(t *testing.T) {
	r := newRig(t, "10.0.0.%d/24")
	r.start(t, testbed.SystemLibraries(t), "ucx+all", "fabric: {net_only_addresses: false}")
	pairs := r.pass(t).Pairs
	for _, p := range pairs {
		if p.Address != nettest.Full || p.AddressBytes != pairs[0].AddressBytes {
			t.Errorf("%+v", p)
		}
	}
}

func TestTrafficCommand(t *testing.T) {
	r := newRig(t, "10.0.0.%d/24")
	r.start(t, testbed.Libraries{}, "builtin+tcp", "")
	test := func(args ...string) testbed.Result {
		return r.dmg(t, append([]string{"network", "test", "--duration", "10ms"}, args...)...)
	}
	report := filepath.Join(t.TempDir(), "report.html")
	expectOutput(t, test("--ranks", "1-2", "--size", "4K", "-v", "--report", report), 0,
		"eth0 2 of 2", "1 (node1, eth0) 2 (node2, eth0)", "full tcp/eth0 ok",
		"Tested 1 pair of 2 ranks both ways over builtin+tcp, with payloads of 4 KiB: 1 passed, 0 failed.")
	expectOutput(t, test("--ranks", "0", "--report", report), 1, "needs two engines")
	if page, _ := os.ReadFile(report); !strings.Contains(string(page), "<th>node2") {
		t.Errorf("the report lacks the hosts, or a test that never ran spoilt it:\n%s", page)
	}
	expectOutput(t, test("--rank-hosts", "node1", "-v"), 0, "INCONCLUSIVE", "full tcp/lo ok")
	expectOutput(t, test("--min-bandwidth", "10"), 2, "10GB/s (bytes) or 80Gb/s (bits)")
	expectOutput(t, test("--port-range", "9-1"), 2, "--port-range must be")
	expectOutput(t, test("--baseline", report), 2, "must be the output of `dmg -j network test`")
	expectOutput(t, test("--size", "17MiB"), 2, "--size must be between 1 and 16MiB")
	expectOutput(t, test("--duration", "1h"), 2, "--duration must be at most")
	expectOutput(t, test("--ranks", "0,9"), 1, "non-existent ranks 9")
	expectOutput(t, test("--report", filepath.Join(report, "below")), 1, "cannot write the report")

	// Two admins at once take turns on the engines.
	other := r.hosts[0].Start(t, r.command(t, "network", "test", "--all-pairs", "--duration", "20ms")...)
	r.pass(t)
	expectOutput(t, other.Wait(t), 0, "6 passed")

	expectOutput(t, r.dmg(t, "system", "stop", "--ranks", "3"), 0)
	expectOutput(t, test("--all-pairs"), 0, "6 passed") // a stopped engine's ports are tested too
	expectOutput(t, r.dmg(t, "system", "exclude", "--ranks", "3"), 0)
	expectOutput(t, test(), 0, "3 passed", "Not tested: rank 3 on node3 (adminexcluded).")
	expectOutput(t, test("--rank-hosts", "node[1-3]"), 0, "3 passed")
	expectOutput(t, test("--ranks", "0-3"), 1, "node3: a rank could not be tested")

	r.servers[1].Signal(t, syscall.SIGKILL)
	if result := test(); result.Status != 1 || !strings.Contains(result.Stdout, "error: node2: ") {
		t.Errorf("a dead server is not named: %v", result)
	}
}

// startEngines runs a server with builtin+tcp on loopback, and returns its address.
func startEngines(t *testing.T, port int, settings string) string {
	testbed.Local(t).Start(t, testbed.Server(t), "start", "-i", "-o", testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(
		"port: %d\ncontrol_iface: lo\nsocket_dir: %s\ncontrol_metadata: {path: %[2]s}\nprovider: builtin+tcp\n%s\n",
		port,
		shortDir(t), settings)))
	return fmt.Sprint("127.0.0.1:", port)
}

func awaitPassingTest(t *testing.T, server string) (result testbed.Result) {
	testbed.WaitFor(t, "the engines", func() bool {
		result = testbed.Local(t).Run(t, testbed.Dmg(t), "-i", "-l", server, "network", "test", "--duration", "1ms")
		return result.Status == 0
	})
	return result
}

func TestTrafficNamesAReplicaThatNeverJoined(t *testing.T) {
	first, second, absent := testbed.FreePort(t), testbed.FreePort(t), testbed.FreePort(t)
	settings := fmt.Sprintf("mgmt_svc_replicas: ['127.0.0.1:%d', '127.0.0.1:%d', '127.0.0.1:%d']\n"+
		"engines: [{fabric_iface: lo}]",
		first, second, absent)
	startEngines(t, first, settings)
	expectOutput(t, awaitPassingTest(t, startEngines(t, second, settings)), 0, "INCONCLUSIVE", "1 passed",
		fmt.Sprintf("Not tested: 127.0.0.1:%d (a replica that has never joined", absent))
}
