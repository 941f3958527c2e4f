package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	raftpb "github.com/Jille/raft-grpc-transport/proto"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func freeAddresses(t *testing.T, count int) (addresses []string) {
	for range count {
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", testbed.FreePort(t)))
	}
	return addresses
}

// serve opens the record in dir as a replica that answers at an address.
func serve(t *testing.T, dir, address string) (s *Store, stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	must(t, err)
	s = open(t, dir)
	server := grpc.NewServer()
	Register(server, func(context.Context) *Store { return s })
	go func() { _ = server.Serve(listener) }()
	return s, func() {
		server.Stop()
		listener.Close()
		must(t, s.Close())
	}
}

func created(t *testing.T, id Identity, founders []string) string {
	dir := t.TempDir()
	must(t, Create(dir, id, founders))
	return dir
}

// Two of three replicas elect a leader. The third gets the record from a snapshot, but only as one of the same system.
func TestLateReplica(t *testing.T) {
	testbed.Long(t)
	ids := freeAddresses(t, 3)
	a, stopA := serve(t, created(t, Identity{SystemID: "ours", Self: ids[0]}, ids), ids[0])
	defer stopA()
	b, stopB := serve(t, created(t, Identity{SystemID: "ours", Self: ids[1]}, ids), ids[1])
	defer stopB()
	for _, other := range []Identity{{SystemID: "theirs", Self: ids[2]}, {SystemID: "ours", Recovery: 1, Self: ids[2]}} {
		stranger, stop := serve(t, created(t, other, ids), ids[2])
		testbed.WaitFor(t, "a join", func() bool {
			a, b = b, a
			return a.Apply(t.Context(), join("a", "")) == nil
		})
		conn, err := grpc.NewClient(ids[2], config("").Dial...)
		must(t, err)
		_, err = raftpb.NewRaftTransportClient(conn).AppendEntries(a.transport.withHeaders(t.Context()), nil)
		if got := stranger.Status(); got.Leader != "" || got.LastIndex != 1 || rpc.CodeOf(err) != rpc.CodeWrongSystem {
			t.Errorf("the replica %+v took part: %+v, %v", other, got, err)
		}
		conn.Close()
		stop()
	}
	timers := a.raft.ReloadableConfig()
	timers.TrailingLogs = 0
	must(t, a.raft.ReloadConfig(timers))
	must(t, a.raft.Snapshot().Error())

	dir := created(t, Identity{SystemID: "ours", Self: ids[2]}, nil)
	late, stop := serve(t, dir, ids[2])
	testbed.WaitFor(t, "the snapshot", func() (got bool) {
		late.View(func(r *state.Record) { got = len(r.Ranks()) == 2 && len(r.Replicas()) == 3 })
		return got
	})
	stop()
	_, stop = serve(t, dir, ids[2]) // the gap in its log is no damage
	stop()
}

// It is asked as a candidate would ask.
func TestAReplicaThatLacksPartOfTheRecordDoesNotVote(t *testing.T) {
	header := &raftpb.RPCHeader{ProtocolVersion: 3, Id: []byte("other"), Addr: []byte("other")}
	whole := &raftpb.RequestPreVoteRequest{RpcHeader: header, Term: 3, LastLogIndex: 7, LastLogTerm: 2}
	for name, c := range map[string]struct {
		catchUpTo uint64
		request   *raftpb.RequestPreVoteRequest
		want      rpc.Code
	}{
		"it never had a record": {0, whole, ""},
		"it has lost one":       {7, whole, rpc.CodeWrongState},
		"half a message":        {0, &raftpb.RequestPreVoteRequest{}, rpc.CodeInvalid},
	} {
		address := freeAddresses(t, 1)[0]
		s, stop := serve(t, created(t, Identity{SystemID: "ours", Self: address, CatchUpTo: c.catchUpTo}, nil), address)
		conn, err := grpc.NewClient(address, config("").Dial...)
		must(t, err)
		_, err = raftpb.NewRaftTransportClient(conn).RequestPreVote(s.transport.withHeaders(t.Context()), c.request)
		if rpc.CodeOf(err) != c.want {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		conn.Close()
		stop()
	}
}

// The migration writes one file and then one entry. A crash can come before, within or after each.
func TestAnInterruptedMigrationLosesNothing(t *testing.T) {
	dir := fixture(t, 1)
	first, err := Read(dir)
	must(t, err)
	identify := func() {
		s := open(t, dir)
		leading(t, s)
		err := s.Apply(t.Context(), state.Command{Kind: state.KindIdentify, SystemID: s.Identity().SystemID})
		must(t, errors.Join(err, s.Close()))
	}
	draft := filepath.Join(dir, recordDir, identityFile+".new")
	for i, step := range []func(){
		func() { must(t, os.WriteFile(draft, []byte(`{"format":2,"sys`), 0o600)) },
		func() { must(t, open(t, dir).Close()) },
		identify,
		identify,
	} {
		step()
		now, err := Read(dir)
		must(t, err)
		if now.SystemID == "" || now.SystemID != first.SystemID || (i >= 2) != (now.Record.ID != "") {
			t.Errorf("step %d: the id was %q, is %q, and %q in the log", i, first.SystemID, now.SystemID, now.Record.ID)
		}
		if got, err := read(t, dir); err != nil || got != written {
			t.Errorf("step %d: %v\n%s", i, err, got)
		}
	}
}

func TestRecoveryKeepsTheRecordOfEveryFormat(t *testing.T) {
	for format := 1; format <= Format; format++ {
		dir := fixture(t, format)
		for range 2 { // as after an interrupted one
			backup, err := Recover(dir, config(dir).Log)
			must(t, err)
			if got, err := read(t, backup); err != nil || got != written {
				t.Errorf("the backup of format %d: %v\n%s", format, err, got)
			}
		}
		if got, err := read(t, dir); err != nil || got != written {
			t.Errorf("format %d: %v\n%s", format, err, got)
		}
	}
	if _, err := Recover(created(t, Identity{SystemID: "ours", Self: "a"}, nil), nil); err == nil {
		t.Error("an empty record was made the system's")
	}
}

func TestInspectionChangesNothing(t *testing.T) {
	dir := fixture(t, 1)
	before := contents(t, dir)
	status, err := Inspect(dir)
	must(t, err)
	if len(status.Record.Members) != 8 || status.InUse || !maps.Equal(before, contents(t, dir)) {
		t.Errorf("got %+v", status)
	}
}

func FuzzReadMembership(f *testing.F) {
	f.Add([]byte(`{"system_id":"a","epoch":{"config":1},"replicas":[{"id":"r"}],"ranks":[{"rank":4294967295}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, membershipFile), data, 0o600))
		if m, err := ReadMembership(dir); err == nil && m.SystemID == "" {
			t.Errorf("%q passes for no membership at all", data)
		}
	})
}

// FuzzSmallFiles damages the files that lie beside a membership and a record's log.
func FuzzSmallFiles(f *testing.F) {
	f.Add([]byte(`{"format":2,"system":"s","system_id":"a","self":"r","next_rank":9}`))
	f.Add([]byte("00000000000000000012\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, membershipFile), []byte(`{"system_id":"a","next_rank":4}`), 0o600))
		for _, name := range []string{nextRankFile, identityFile, lastIndexFile} {
			must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
		if m, err := ReadMembership(dir); err != nil || m.NextRank < 4 || m.NextRank > state.MaxRank {
			t.Errorf("the membership is %+v, %v", m, err)
		}
		if id, err := readIdentity(dir); err == nil && (id.Format < 1 || id.Format == Format && id.SystemID == "") {
			t.Errorf("accepted %+v", id)
		}
		if index := notedLastIndex(dir); index > 0 && !strings.Contains(string(data), fmt.Sprint(index)) {
			t.Errorf("read the index %d", index)
		}
	})
}
