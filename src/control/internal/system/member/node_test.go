package member

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

var (
	plain = grpc.WithTransportCredentials(insecure.NewCredentials())
	usual = withTimeout("60")
	odd   = withTimeout("30")
)

func withTimeout(seconds string) contract.Contract {
	return contract.Contract{
		contract.Provider: "ucx+all", contract.LinkLayer: "InfiniBand", contract.Timeout: seconds, "UCX_IB_PKEY": "0x8001",
	}
}

var quick = leader.Timeouts{
	Heartbeat: 100 * time.Millisecond, Session: time.Second, Rejoin: 500 * time.Millisecond,
	Leave: 2 * time.Second, Election: 300 * time.Millisecond, Search: 2 * time.Second,
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// node is a server in this process, whose one engine is a goroutine.
type node struct {
	mgmtpb.MgmtSvcClient
	cfg      Config
	contract contract.Contract
	addr     string
	engines  int
	listener net.Listener
	service  *Member
	stop     func()       // as SIGTERM does
	launches atomic.Int32 // of its engine
	running  atomic.Int32
	crash    chan error // nil restarts the engine, an error gives up on it
}

// newNodes prepares servers, of which the first few are the replicas.
func newNodes(t *testing.T, count, replicas int) []*node {
	log := logrus.New()
	log.Out = io.Discard
	var nodes []*node
	var list []string
	for i := range count {
		n := &node{crash: make(chan error), stop: func() {}}
		n.listener = must(net.Listen("tcp", fmt.Sprint("127.0.0.1:", testbed.FreePort(t))))
		n.addr, n.contract, n.engines = n.listener.Addr().String(), usual, 1
		n.cfg = Config{
			System: "daos_server", StateDir: t.TempDir(), Port: uint16(n.listener.Addr().(*net.TCPAddr).Port),
			Hostname: fmt.Sprintf("node%d.test", i), Version: "1.2.3-rc1", Timeouts: quick,
			Log: logrus.NewEntry(log),
		}
		nodes, list = append(nodes, n), append(list, n.addr)
	}
	for _, n := range nodes {
		n.cfg.Replicas = list[:replicas]
	}
	t.Cleanup(func() {
		var stops sync.WaitGroup
		for _, n := range nodes {
			stops.Go(n.stop)
		}
		stops.Wait()
	})
	return nodes
}

func (n *node) engine(ctx context.Context, rank state.Rank, _ <-chan struct{}, report func(runnertest.Status)) error {
	n.launches.Add(1)
	n.running.Add(1)
	defer n.running.Add(-1)
	for restarts := 0; ; restarts++ {
		report(runnertest.Status{Ready: true, Restarts: restarts, URI: fmt.Sprintf("uri%d.%d", rank, restarts)})
		select {
		case <-ctx.Done():
			return nil
		case err := <-n.crash:
			if err != nil {
				return err
			}
		}
	}
}

func (n *node) start() *node {
	if n.listener == nil {
		n.listener = must(net.Listen("tcp", n.addr))
	}
	n.cfg.Engines = runnertest.New(n.contract, n.engines, n.engine)
	ctx, cancel := context.WithCancel(context.Background())
	service, listener, server := must(Open(ctx, n.cfg)), n.listener, grpc.NewServer()
	conn := must(grpc.NewClient(n.addr, plain))
	n.service, n.listener, n.MgmtSvcClient = service, nil, mgmtpb.NewMgmtSvcClient(conn)
	service.Register(server)
	go func() { _ = server.Serve(listener) }()
	done := make(chan error)
	go func() { done <- service.Run(ctx) }()
	n.stop = sync.OnceFunc(func() {
		cancel()
		err := <-done
		server.Stop()
		listener.Close()
		must(0, errors.Join(err, service.Close(), conn.Close()))
	})
	return n
}

// expect waits until the ranks have these states, and returns them.
func (n *node) expect(t *testing.T, want string) []*mgmtpb.SystemMember {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		resp, err := n.SystemQuery(t.Context(), &mgmtpb.SystemQueryReq{Sys: "daos_server-2.9.100", StateMask: 0xFFFF})
		var states []string
		for _, m := range resp.GetMembers() {
			states = append(states, m.State)
		}
		if err == nil && strings.Join(states, " ") == want {
			return resp.Members
		}
		if time.Now().After(deadline) {
			t.Fatalf("want [%s], got %v, %v", want, resp, err)
		}
	}
}

func contains(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("no %q in: %v", want, got)
		}
	}
}

// summary gives results as "rank state message" lines.
func summary(resp *mgmtpb.SystemResults, err error) string {
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, r := range resp.Results {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(r.Rank, " ", r.State, " ", r.Errored, " ", r.Msg)))
	}
	return strings.Join(lines, "\n")
}
