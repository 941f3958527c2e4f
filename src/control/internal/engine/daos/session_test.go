package daos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/daos/daostest"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	"github.com/railyard-hpc/railyard/src/proto/drpc"
)

func TestMain(m *testing.M) {
	supervisor.KeepIfAsked()
	daostest.RunIfAsked()
	m.Run()
}

// record is the list of ranks that a system's leader would keep.
type record struct {
	mu      sync.Mutex
	version uint64
	peers   []state.EnginePeer
	changed chan struct{}
}

func newRecord(ranks int) *record {
	return &record{peers: make([]state.EnginePeer, ranks), changed: make(chan struct{})}
}

func (r *record) set(peer state.EnginePeer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.peers[peer.Rank] = peer
	r.version++
	close(r.changed)
	r.changed = make(chan struct{})
}

func (r *record) current() (uint64, []state.EnginePeer, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.version, slices.Clone(r.peers), r.changed
}

// run is one run of a stand-in.
type run struct {
	Engine
	stop  func()
	pid   chan int
	ended chan error
	log   *logtest.Hook
}

func (r *record) engine(t *testing.T, rank state.Rank) Engine {
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir is too long for a socket's path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return Engine{
		System: "test", Rank: rank, SocketDir: dir + "/sockets", ScratchDir: dir + "/scratch",
		TelemetryIndex: FreeTelemetryIndex(dir), Peers: r.current,
		Announce: func(a supervisor.Address) {
			r.set(state.EnginePeer{Rank: rank, State: state.Starting, URI: a.URI, RunNumber: a.RunNumber})
		},
	}
}

func start(t *testing.T, e Engine, release string, readyTimeout time.Duration) *run {
	logger, hook := logtest.NewNullLogger()
	logger.SetLevel(logrus.DebugLevel)
	e.Log = logrus.NewEntry(logger)
	ctx, stop := context.WithCancel(t.Context())
	r := &run{Engine: e, stop: stop, pid: make(chan int, 1), ended: make(chan error, 1), log: hook}
	program := supervisor.Program{
		Command: append([]string{os.Args[0]}, e.Arguments()...), Listen: e.Listen, ReadyTimeout: readyTimeout, Log: e.Log,
		Env: []string{daostest.Variable + "=" + release, "PMEMOBJ_CONF=sds.at_create=0", "RAILYARD_IP=127.0.0.1"},
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		var crash error
		err := supervisor.Run(ctx, program, func(status supervisor.Status) {
			switch status.State {
			case supervisor.Ready:
				r.pid <- status.PID
			case supervisor.Restarting:
				crash = errors.New(status.Reason)
				stop()
			}
		})
		r.ended <- errors.Join(crash, err)
	})
	return r
}

func (r *run) logged(text string) bool {
	return slices.ContainsFunc(r.log.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(e.Message, text) })
}

func (r *run) awaitGroup(t *testing.T, version, ranks int) {
	t.Helper()
	want := fmt.Sprintf("-> %d: %d ranks", version, ranks)
	testbed.WaitFor(t, want, func() bool { return r.logged(want) })
}

func (r *run) expectEnd(t *testing.T, want string) {
	t.Helper()
	if err := <-r.ended; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("it ended with %v, want %s", err, want)
	}
	segment, _ := findTelemetry(r.TelemetryIndex)
	if _, err := os.Stat(r.ScratchDir); err == nil || segment >= 0 {
		t.Errorf("its scratch folder (%v) or its shared memory (%d) is left", err, segment)
	}
}

func TestEnginesOfEitherReleaseLearnOfEachOther(t *testing.T) {
	testbed.Long(t)
	for _, release := range []string{"2.6", "2.9"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			system := newRecord(2)
			first := start(t, system.engine(t, 0), release, 0)
			first.awaitGroup(t, 1, 1)
			second := start(t, system.engine(t, 1), release, 0)
			first.awaitGroup(t, 2, 2)
			second.awaitGroup(t, 2, 2)

			// The lowest rank is the one that spreads the group, so now the second must be told directly.
			first.stop()
			first.expectEnd(t, "<nil>")
			_, peers, _ := system.current()
			peers[0].State = state.Unresponsive
			system.set(peers[0])
			second.awaitGroup(t, 3, 2)
			system.set(state.EnginePeer{Rank: 0, State: state.Stopped})
			second.awaitGroup(t, 4, 1)
		})
	}
}

func TestAnEngineThatIsAheadOfARecoveredRecordIsEnded(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	system := newRecord(2)
	system.version = 100
	r := start(t, system.engine(t, 0), "2.9", 0)
	r.awaitGroup(t, 101, 1)
	system.mu.Lock()
	system.version = 50
	system.mu.Unlock()
	system.set(state.EnginePeer{Rank: 1, State: state.Stopped})
	r.expectEnd(t, "a later list of ranks")
}

func TestAHungEngineIsKilled(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	e := newRecord(1).engine(t, 0)
	e.CallTimeout = 2 * time.Second
	r := start(t, e, "2.9", 0)
	if err := syscall.Kill(<-r.pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	r.expectEnd(t, "it hangs: the dRPC call")
}

func TestAnEngineIsNotSetUpUntilTheRecordHasItsAddress(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	system := newRecord(1)
	system.set(state.EnginePeer{State: state.Joined, URI: "of an earlier run", RunNumber: 1})
	e := system.engine(t, 0)
	e.Announce = func(supervisor.Address) {}
	start(t, e, "2.9", 4*time.Second).expectEnd(t, "the system's leader did not record its address")
}

func TestAHeldPortIsNamedWithItsHolder(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	held := netip.MustParseAddrPort(listener.Addr().String())
	e := newRecord(1).engine(t, 0)
	e.Address = held
	want := fmt.Sprintf("port %d is held by \"daos.test\" (process %d)", held.Port(), os.Getpid())
	start(t, e, "2.9", 0).expectEnd(t, want)
}

func TestATelemetryIndexInUseIsPassedOver(t *testing.T) {
	e := newRecord(1).engine(t, 0)
	e.TelemetryIndex = FreeTelemetryIndex(t.Name() + e.SocketDir)
	<-start(t, e, "2.9", 0).pid
	removeTelemetry(e.TelemetryIndex)
	if FreeTelemetryIndex(t.Name()+e.SocketDir) == e.TelemetryIndex {
		t.Error("a running engine's index counts as free")
	}
}

func TestAnEventIsLoggedAndAPoolCallRefused(t *testing.T) {
	logger, hook := logtest.NewNullLogger()
	e := newRecord(1).engine(t, 0)
	e.Log, e.Redact = logrus.NewEntry(logger), strings.NewReplacer("hunter2", "[redacted]").Replace
	handshake, err := e.Listen()
	if err != nil {
		t.Fatal(err)
	}
	defer handshake.Close()
	go func() { _ = handshake.Serve(t.Context(), nil) }()

	server := client{socket: e.SocketDir + "/daos_server.sock", timeout: time.Minute}
	event := &drpc.ClusterEvent{Event: &drpc.ClusterEvent_Event{Id: 17, Rank: 4, Text: "dead\x1b hunter2"}}
	if err := server.call(t.Context(), drpc.Method_CLUSTER_EVENT, event); err != nil {
		t.Fatal(err)
	}
	got := hook.LastEntry()
	if got.Message != `daos_engine reports: dead\x1b [redacted]` || got.Data["about_rank"] != uint32(4) {
		t.Errorf("logged %q with %v", got.Message, got.Data)
	}
	const aboutAPool = 303
	if err := server.call(t.Context(), aboutAPool, nil); !errors.Is(err, errRefused) {
		t.Errorf("a call about a pool gives %v", err)
	}
}
