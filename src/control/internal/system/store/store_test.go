package store

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	raftpb "github.com/Jille/raft-grpc-transport/proto"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var newFixture = flag.Bool("new-fixture", false, "write the record of the current format into testdata")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func config(dir string) Config {
	log := logrus.New()
	log.Out = io.Discard
	return Config{
		Dir: dir, System: "daos_server", Replicas: []string{OnlyReplica}, Self: OnlyReplica, Log: logrus.NewEntry(log),
		ElectionTimeout: 200 * time.Millisecond,
		Dial:            []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())},
	}
}

// leading waits until the replica leads, with its record up to date.
func leading(t *testing.T, s *Store) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	led := false
	s.Lead(ctx, func(context.Context) { led = true; cancel() })
	if !led {
		t.Fatal("not elected")
	}
}

func join(name, replica string) state.Command {
	return state.Command{Kind: state.KindReport, Report: &state.Report{
		Host:    state.Host{Server: name + ":10001", Hostname: name, Replica: replica, Instance: name, Contract: contract.Contract{contract.Provider: "ucx+all"}},
		Engines: []state.Engine{{Interface: "ib0", State: state.Stopped}, {Interface: "ib1", State: state.Stopped}},
	}}
}

// write leaves a record with every kind of command, before a snapshot and after it.
func write(t *testing.T, dir string) {
	s, err := Open(config(dir))
	must(t, err)
	leading(t, s)
	for i, host := range []string{"a", "b"} {
		first := state.Rank(4 * i)
		hello := join(host, map[string]string{"a": OnlyReplica}[host])
		must(t, s.Apply(t.Context(), hello))
		s.View(func(r *state.Record) {
			orders, _ := r.Orders(hello.Report.Server)
			hello.Report.Engines[0] = state.Engine{State: state.Joined, Launch: orders[0].Launch, URI: "uri-" + host, Address: []byte(host), Restarts: 2}
		})
		for _, c := range []state.Command{
			hello, join(host+"2", ""), {Kind: state.KindExclude, Ranks: []state.Rank{first + 1, first + 2}}, {Kind: state.KindClearExclude, Ranks: []state.Rank{first + 2}},
			{Kind: state.KindStop, Ranks: []state.Rank{first + 3}}, {Kind: state.KindStart, Ranks: []state.Rank{first + 3}}, {Kind: state.KindUnresponsive, Servers: []string{host + "2:10001"}},
		} {
			must(t, s.Apply(t.Context(), c))
		}
		if i == 0 {
			must(t, s.raft.Snapshot().Error())
		}
	}
	must(t, s.Close())
}

const written = `ucx+all
0 a:10001 a ib0 joined 3 uri-a "a"
1 a:10001 a ib1 adminexcluded 1  ""
2 a2:10001 a2 ib0 excluded 1  ""
3 a2:10001 a2 ib1 unresponsive 2  ""
4 b:10001 b ib0 joined 3 uri-b "b"
5 b:10001 b ib1 adminexcluded 1  ""
6 b2:10001 b2 ib0 excluded 1  ""
7 b2:10001 b2 ib1 unresponsive 2  ""
`

func read(t *testing.T, cfg Config) (text string, err error) {
	s, err := Open(cfg)
	if err != nil {
		return "", err
	}
	defer s.Close()
	leading(t, s)
	s.View(func(r *state.Record) {
		text = r.Contract[contract.Provider] + "\n"
		for rank := range state.Rank(r.Size()) {
			m := r.Member(rank)
			text += fmt.Sprintf("%d %s %s %s %s %d %s %q\n", m.Rank, m.Server, m.Hostname, m.Interface, m.State, m.Incarnation, m.URI, m.Address)
		}
	})
	return text, nil
}

func fixture(t *testing.T, format int) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/format", format))))
	return dir
}

// A release that raises Format adds a fixture with -new-fixture and keeps the others.
func TestEveryFormatOpens(t *testing.T) {
	dirs := []string{t.TempDir()}
	write(t, dirs[0])
	if *newFixture {
		must(t, os.CopyFS(fmt.Sprint("testdata/format", Format), os.DirFS(dirs[0])))
	}
	for format := 1; format <= Format; format++ {
		dirs = append(dirs, fixture(t, format))
	}
	for format, dir := range dirs {
		if got, err := read(t, config(dir)); err != nil || got != written {
			t.Errorf("format %d: %v\n%s", format, err, got)
		}
	}
}

func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			files[path] = string(data)
		}
		return err
	}))
	return files
}

func edit(t *testing.T, dir, pattern string, change func([]byte) []byte) {
	paths, _ := filepath.Glob(filepath.Join(dir, recordDir, pattern))
	data, err := os.ReadFile(paths[0])
	must(t, err)
	if data = change(data); data == nil {
		must(t, os.Remove(paths[0]))
	} else {
		must(t, os.WriteFile(paths[0], data, 0o600))
	}
}

func TestRefusedRecordsAreLeftAlone(t *testing.T) {
	replace := func(old, with string) func([]byte) []byte {
		return func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(old), []byte(with)) }
	}
	cut := func(n int) func([]byte) []byte { return func(b []byte) []byte { return b[:n] } }
	remove := func([]byte) []byte { return nil }
	for name, c := range map[string]struct {
		file   string
		change func([]byte) []byte
		want   string
	}{
		"newer format":     {identityFile, replace(`1,"system":"daos_server"`, `2,"system":{}`), "format 2, newer than"},
		"other system":     {identityFile, replace("daos_server", "other"), `belongs to the system "other", not to "daos_server"`},
		"other replicas":   {identityFile, replace("sole", "a:1"), "made for replica a:1 of a:1, but the config makes this server the only replica"},
		"no identity":      {identityFile, remove, "is damaged"},
		"cut identity":     {identityFile, cut(9), "is damaged"},
		"no log":           {logFile, remove, "is damaged"},
		"empty log":        {logFile, cut(0), "is damaged"},
		"cut log":          {logFile, cut(3 * 4096), "bytes are there"},
		"altered entry":    {logFile, replace("uri-b", "uri-c"), "wrong checksum"},
		"altered snapshot": {"snapshots/*/state.bin", replace("uri-a", "uri-c"), "CRC mismatch"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := fixture(t, Format)
			edit(t, dir, c.file, c.change)
			before := contents(t, dir)
			if _, err := read(t, config(dir)); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), dir) {
				t.Errorf("got %v, want %q and the folder", err, c.want)
			}
			if !maps.Equal(before, contents(t, dir)) {
				t.Error("the record was changed")
			}
		})
	}
}

// Damage to a page that is no longer in use is harmless. Any other must be found.
func TestDamageNeverGivesAnotherRecord(t *testing.T) {
	testbed.Long(t)
	random := rand.New(rand.NewPCG(1, 2))
	sound := t.TempDir()
	write(t, sound)
	for page := range 12 {
		for _, span := range [][2]int{{0, 4096}, {0, 16}, {16, 64}, {100, 8}, {1000, 8}} {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(sound)))
			edit(t, dir, logFile, func(b []byte) []byte {
				for i := page*4096 + span[0]; i < min(len(b), page*4096+span[0]+span[1]); i++ {
					b[i] = byte(random.Uint32())
				}
				return b
			})
			if got, err := read(t, config(dir)); err == nil && got != written {
				t.Errorf("damage at %v of page %d gives\n%s", span, page, got)
			}
		}
	}
}

func TestOneServerAFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	lock, err := Lock(dir)
	must(t, err)
	if _, err := Lock(dir); err == nil || !strings.Contains(err.Error(), "in use by another server") {
		t.Errorf("second lock: %v", err)
	}
	must(t, lock.Close())
	lock, err = Lock(dir)
	must(t, err)
	must(t, lock.Close())
}

// Two of three replicas elect a leader. The third gets the record from a snapshot, but only as one of the same system.
func TestLateReplica(t *testing.T) {
	testbed.Long(t)
	var listeners []net.Listener
	var names []string
	for range 3 {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", testbed.FreePort(t)))
		must(t, err)
		listeners, names = append(listeners, l), append(names, l.Addr().String())
	}
	start := func(i int, name, dir string) (*Store, func()) {
		cfg := config(dir)
		cfg.System, cfg.Replicas, cfg.Self = name, names, names[i]
		s, err := Open(cfg)
		must(t, err)
		server := grpc.NewServer()
		Register(server, func() *Store { return s })
		go func(l net.Listener) { _ = server.Serve(l) }(listeners[i])
		return s, func() { server.Stop(); must(t, s.Close()) }
	}
	a, stopA := start(0, "ours", t.TempDir())
	defer stopA()
	b, stopB := start(1, "ours", t.TempDir())
	defer stopB()
	stranger, stopStranger := start(2, "theirs", t.TempDir())
	testbed.WaitFor(t, "a join", func() bool {
		a, b = b, a
		return a.Apply(t.Context(), join("a", "")) == nil
	})
	timers := a.raft.ReloadableConfig()
	timers.TrailingLogs = 0
	must(t, a.raft.ReloadConfig(timers))
	must(t, a.raft.Snapshot().Error())
	if got := stranger.Status(); got.Leader != "" || got.LastIndex != 1 {
		t.Errorf("the replica of another system took part: %+v", got)
	}
	stopStranger()

	var err error
	listeners[2], err = net.Listen("tcp", names[2])
	must(t, err)
	dir := t.TempDir()
	late, stopLate := start(2, "ours", dir)
	testbed.WaitFor(t, "the snapshot", func() (got bool) {
		late.View(func(r *state.Record) { got = r.Size() == 2 })
		return got
	})
	stopLate()
	_, stopLate = start(2, "ours", dir) // the gap in its log is no damage
	stopLate()
}

func TestOnlyARecordWithoutRanksGivesWayToAListOfReplicas(t *testing.T) {
	for _, ranks := range []bool{false, true} {
		cfg := config(t.TempDir())
		s, err := Open(cfg)
		must(t, err)
		leading(t, s)
		hello := join("a", OnlyReplica)
		if !ranks {
			hello.Report.Engines = nil
		}
		must(t, errors.Join(s.Apply(t.Context(), hello), s.Close()))

		cfg.Replicas, cfg.Self = []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"}, "127.0.0.1:1"
		if s, err = Open(cfg); (err != nil) != ranks {
			t.Errorf("with ranks %t: %v", ranks, err)
		} else if err == nil {
			must(t, s.Close())
		}
	}
}

// Asked as a candidate would ask, an emptied replica helps to begin a new system, but not to elect one that may have missed entries.
func TestAnEmptiedReplicaDoesNotVote(t *testing.T) {
	cfg := config(t.TempDir())
	cfg.Replicas, cfg.Self = []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"}, "127.0.0.1:1"
	for _, afterEntries := range []codes.Code{codes.OK, codes.FailedPrecondition} {
		s, err := Open(cfg)
		must(t, err)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		server := grpc.NewServer()
		Register(server, func() *Store { return s })
		go func() { _ = server.Serve(listener) }()
		conn, err := grpc.NewClient(listener.Addr().String(), cfg.Dial...)
		must(t, err)

		ctx, peer := metadata.AppendToOutgoingContext(t.Context(), groupHeader, s.transport.group), raftpb.NewRaftTransportClient(conn)
		header := &raftpb.RPCHeader{ProtocolVersion: 3, Id: []byte(cfg.Replicas[1]), Addr: []byte(cfg.Replicas[1])}
		for request, want := range map[*raftpb.RequestPreVoteRequest]codes.Code{
			{RpcHeader: header, Term: 2, LastLogIndex: 1, LastLogTerm: 1}: codes.OK,
			{RpcHeader: header, Term: 3, LastLogIndex: 7, LastLogTerm: 2}: afterEntries,
			{}: codes.InvalidArgument,
		} {
			if _, err := peer.RequestPreVote(ctx, request); status.Code(err) != want {
				t.Errorf("%v gives %v, want %s", request, err, want)
			}
		}
		server.Stop()
		must(t, errors.Join(conn.Close(), s.Close(), os.RemoveAll(filepath.Join(cfg.Dir, recordDir))))
	}
}
