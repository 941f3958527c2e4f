package endpoint

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	railyardv1 "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// TestMain lets the test program be an engine.
func TestMain(m *testing.M) {
	if os.Getenv("RAILYARD_SOCKET") == "" {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := Run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// fabric is a provider with a library that has it.
type fabric struct {
	provider string
	current  bool
}

var fabrics = []fabric{
	{"builtin+tcp", false},
	{"ucx+all", false}, {"ucx+all", true},
	{"ofi+tcp;ofi_rxm", false}, {"ofi+tcp;ofi_rxm", true}, {"ofi+tcp", true},
}

func (f fabric) String() string {
	name := strings.NewReplacer("+", "_", ";ofi", "").Replace(f.provider)
	if f.current {
		return name + "_current"
	}
	return name
}

func (f fabric) libraries(t testing.TB) testbed.Libraries {
	switch {
	case f.current:
		return testbed.CurrentLibraries(t)
	case f.provider == "builtin+tcp":
		return testbed.Libraries{}
	}
	return testbed.SystemLibraries(t)
}

func (f fabric) env(t testing.TB, iface string) []string {
	return append(f.libraries(t).Env(), "D_PROVIDER="+f.provider, "D_INTERFACE="+iface, "D_DOMAIN="+iface, "UCX_NET_DEVICES="+iface, "FI_TCP_IFACE="+iface)
}

func eachFabric(t *testing.T, test func(*testing.T, fabric)) {
	for _, f := range fabrics {
		t.Run(f.String(), func(t *testing.T) { test(t, f) })
	}
}

type running struct {
	*testbed.Process
	*railyardv1.DescribeResponse
	client railyardv1.EngineClient
	rank   uint32
}

var lastRank atomic.Uint32

func start(t testing.TB, h *testbed.Host, env []string) *running {
	t.Helper()
	dir, err := os.MkdirTemp("", "engine") //nolint:usetesting // TempDir's path can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	e := &running{Process: h.With(append(env, "RAILYARD_SOCKET="+socket)...).Start(t, os.Args[0]), rank: lastRank.Add(1)}
	testbed.WaitFor(t, "the engine", func() bool {
		if e.Exited() {
			t.Fatal(e.Wait(t))
		}
		e.DescribeResponse, err = Describe(t.Context(), socket)
		return err == nil
	})
	conn, err := Dial(socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	e.client = railyardv1.NewEngineClient(conn)
	if _, err := e.client.Describe(t.Context(), new(railyardv1.DescribeRequest)); err != nil { // so that its descriptor is there from the start
		t.Fatal(err)
	}
	return e
}

// meet joins two engines as if they were on two hosts.
func meet(t testing.TB, leader, follower *running, options nettest.Options) (*railyardv1.MeetResponse, error) {
	outcomes, err := Meet(t.Context(), [2]Party{{leader.rank, leader.client.Meet, follower.NetAddress}, {follower.rank, follower.client.Meet, leader.NetAddress}}, options)
	return outcomes[0], err
}

func mustMeet(t testing.TB, leader, follower *running, options nettest.Options) *railyardv1.MeetResponse {
	t.Helper()
	outcome, err := meet(t, leader, follower, options)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

// twoHosts are 10.0.0.1 and 10.0.0.2 on eth0.
func twoHosts(t testing.TB) (a, b *testbed.Host) {
	network := testbed.NewNetwork(t)
	a, b = network.Host(t, "a"), network.Host(t, "b")
	network.Plug(t, a, "eth0", "switch", "10.0.0.1/24")
	network.Plug(t, b, "eth0", "switch", "10.0.0.2/24")
	return a, b
}
