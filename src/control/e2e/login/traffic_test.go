package login

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// The least bandwidth is low, since other tests may share the processors.
const networkTest = "-l node[1-6] network test --min-bandwidth 1MB/s --duration 50ms "

func TestTheNetworkTestOverSSH(t *testing.T) {
	testbed.SystemLibraries(t)
	r := newRig(t, 6)
	r.network.SetCarrier(t, r.nodes[4], "rail1", false)
	expect(t, r.dmg(t, networkTest+"--isolated-rails"), 1, "FAILED: 1 fault in a test of 12 ports",
		"error: node5: rail1 has no carrier", "node[1-6]: with no config, rail0 and rail1 were judged, with ucx+tcp")
	r.network.SetCarrier(t, r.nodes[4], "rail1", true)

	for _, node := range r.nodes {
		put(t, node, liveConfig, "644", fmt.Sprintf(stockConfig, "ucx+tcp", 60, 8192))
	}
	calls := r.holdPort(t, r.nodes[2], 31416)
	result := r.dmg(t, networkTest+"--isolated-rails")
	expect(t, result, 0, "rail0", "rail1", "0 failed", "node3: another program holds the engine's port")
	if calls.Load() > 0 {
		t.Errorf("the port of another program was called %d times", calls.Load())
	}

	r.nodes[3].Must(t, "ip", "route", "del", "10.0.1.0/24")
	result = r.dmg(t, networkTest+"--isolated-rails")
	expect(t, result, 1, "node4", "rail1", "[path-unreachable]")
	if strings.Count(result.Stdout, "error:") != 1 {
		t.Errorf("want one error, got %s", result)
	}

	dmg := r.admin.Start(t, r.command(t, "-l node[1-6] network test --isolated-rails --duration 2s")...)
	testbed.WaitFor(t, "the endpoints", func() bool { return strings.Contains(r.processes(t), "endpoint") })
	dmg.Signal(t, syscall.SIGKILL)
	r.awaitNoProcess(t)

	expect(t, r.dmg(t, "-l node[1-2049] network test"), 2, "limit of 2048 hosts")
}

// The endpoints end with the test's lease, and do not wait for the login to give dmg up.
func TestAPulledCableEndsTheEndpointsBeforeTheLogin(t *testing.T) {
	t.Parallel() // it mostly waits
	r := newRig(t, 2)
	const endpoint = "railyard-endpoint"
	r.admin.Start(t, r.command(t, "-l node[1-2] network test -p builtin+tcp --interfaces rail0 --duration 2s")...)
	testbed.WaitFor(t, "the endpoints", func() bool { return strings.Count(r.processes(t), endpoint) >= 2 })
	r.network.SetCarrier(t, r.admin, "mgmt0", false)
	defer r.network.SetCarrier(t, r.admin, "mgmt0", true)
	pulled := time.Now()
	var left string
	testbed.WaitFor(t, "the endpoints to end", func() bool {
		left = r.processes(t)
		return !strings.Contains(left, endpoint)
	})
	t.Logf("the endpoints ended after %v", time.Since(pulled))
	if !strings.Contains(left, "stdio") {
		t.Errorf("the endpoints lasted as long as the logins, which left\n%s", left)
	}
}

// holdPort listens as a running engine would, and counts who calls.
func (r *rig) holdPort(t *testing.T, h *testbed.Host, port int) *atomic.Int32 {
	t.Helper()
	var listener net.Listener
	err := r.network.Inside(h, func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(":", port))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	var calls atomic.Int32
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			calls.Add(1)
			conn.Close()
		}
	}()
	return &calls
}
