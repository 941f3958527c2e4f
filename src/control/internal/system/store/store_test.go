package store

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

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
		Dir: dir, Log: logrus.NewEntry(log), ElectionTimeout: 200 * time.Millisecond,
		Dial: []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())},
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	c, err := Read(dir)
	must(t, err)
	s, err := Open(config(dir), c)
	must(t, err)
	return s
}

// newSystem makes the record of a system with one replica, and leads it.
func newSystem(t *testing.T, dir string) *Store {
	t.Helper()
	id := Identity{System: "daos_server", SystemID: "ours", Self: state.OnlyReplica}
	must(t, Create(dir, id, []string{id.Self}))
	s := open(t, dir)
	leading(t, s)
	must(t, s.Apply(t.Context(), state.Command{Kind: state.KindIdentify, SystemID: id.SystemID}))
	return s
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
		Host: state.Host{
			ID: name, Server: name + ":10001", Hostname: name, Replica: replica, Instance: name,
			Contract: contract.Contract{contract.Provider: "ucx+all"},
		},
		Engines: []state.Engine{{Interface: "ib0", State: state.Stopped}, {Interface: "ib1", State: state.Stopped}},
	}}
}

// write leaves a record with every kind of command, before a snapshot and after it.
func write(t *testing.T, dir string) {
	s := newSystem(t, dir)
	act := func(kind state.Kind, ranks ...state.Rank) state.Command {
		return state.Command{Kind: kind, Ranks: ranks}
	}
	for i, host := range []string{"a", "b"} {
		first := state.Rank(4 * i)
		hello := join(host, map[string]string{"a": state.OnlyReplica}[host])
		must(t, s.Apply(t.Context(), hello))
		s.View(func(r *state.Record) {
			hello.Report.Engines[0] = state.Engine{
				State: state.Joined, Launch: r.Orders(host).Engines[0].Launch,
				URI: "uri-" + host, Restarts: 2,
			}
		})
		for _, c := range []state.Command{
			hello, join(host+"2", ""), act(state.KindExclude, first+1, first+2), act(state.KindClearExclude, first+2),
			act(state.KindStop, first+3), act(state.KindStart, first+3),
			{Kind: state.KindUnresponsive, Servers: []string{host + "2"}},
		} {
			must(t, s.Apply(t.Context(), c))
		}
		if i == 0 {
			must(t, s.raft.Snapshot().Error())
		}
	}
	for _, c := range []state.Command{join("c", ""), act(state.KindExclude, 8, 9), act(state.KindRemove, 8, 9)} {
		must(t, s.Apply(t.Context(), c))
	}
	must(t, s.Close())
}

const written = `ucx+all
0 a:10001 a ib0 joined 3 "uri-a"
1 a:10001 a ib1 adminexcluded 1 ""
2 a2:10001 a2 ib0 excluded 1 ""
3 a2:10001 a2 ib1 unresponsive 2 ""
4 b:10001 b ib0 joined 3 "uri-b"
5 b:10001 b ib1 adminexcluded 1 ""
6 b2:10001 b2 ib0 excluded 1 ""
7 b2:10001 b2 ib1 unresponsive 2 ""
`

// read opens a record as a server would, and describes its ranks.
func read(t *testing.T, dir string) (text string, err error) {
	c, err := Read(dir)
	if err != nil {
		return "", err
	}
	s, err := Open(config(dir), c)
	if err != nil {
		return "", err
	}
	defer s.Close()
	leading(t, s)
	s.View(func(r *state.Record) {
		text = r.Contract[contract.Provider] + "\n"
		for _, rank := range r.Ranks() {
			m := r.Member(rank)
			text += fmt.Sprintf("%d %s %s %s %s %d %q\n",
				m.Rank, m.Server, m.Hostname, m.Interface, m.State, m.Incarnation, m.URI)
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
		if got, err := read(t, dir); err != nil || got != written {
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
		"newer format":     {identityFile, replace(`2,"system":"daos_server"`, `3,"system":{}`), "format 3, newer than"},
		"other system":     {identityFile, replace("ours", "theirs"), "of another system than the log"},
		"lost last write":  {lastIndexFile, func([]byte) []byte { return []byte("999\n") }, "but had reached entry"},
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
			_, err := read(t, dir)
			if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), dir) {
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
			if got, err := read(t, dir); err == nil && got != written {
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
