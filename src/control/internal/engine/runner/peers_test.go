package runner_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

type peersFile struct {
	Version uint64
	Ranks   []state.EnginePeer
}

func readPeers(path string) (file peersFile, err error) {
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &file)
	}
	return file, err
}

func withPeersFile(path string) *runner.Runner {
	cfg := runnertest.Config(runnertest.Plan(usual, 1), nil)
	cfg.PeersFile = path
	return runner.New(cfg)
}

func TestThePeersFileFollowsAnyUpdates(t *testing.T) {
	path := filepath.Join(t.TempDir(), "peers.json")
	ranks := rapid.Map(rapid.IntRange(0, 9), func(n int) state.Rank { return state.Rank(n) })
	rapid.Check(t, func(t *rapid.T) {
		r, want := withPeersFile(path), map[state.Rank]state.EnginePeer{}
		for version := range rapid.Uint64Range(1, 5).Draw(t, "updates") {
			update := state.PeersUpdate{
				Version: version, Full: rapid.Bool().Draw(t, "full"), Removed: rapid.SliceOf(ranks).Draw(t, "removed"),
			}
			maps.DeleteFunc(want, func(rank state.Rank, _ state.EnginePeer) bool {
				return update.Full || slices.Contains(update.Removed, rank)
			})
			for _, rank := range rapid.SliceOf(ranks).Draw(t, "changed") {
				want[rank] = state.EnginePeer{Rank: rank, Host: rapid.String().Draw(t, "host"), State: state.Joined}
				update.Changed = append(update.Changed, want[rank])
			}
			r.ApplyPeers(update)
			got, err := readPeers(path)
			sorted := slices.SortedFunc(maps.Values(want), func(a, b state.EnginePeer) int { return int(a.Rank) - int(b.Rank) })
			if err != nil || got.Version != version || !slices.Equal(got.Ranks, sorted) {
				t.Fatalf("got %v, %v; want %v", got, err, sorted)
			}
		}
	})
}

func TestAReaderNeverSeesHalfAPeersFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "peers.json")
	r := withPeersFile(path)
	update := state.PeersUpdate{Full: true}
	for rank := range state.Rank(2000) {
		update.Changed = append(update.Changed, state.EnginePeer{Rank: rank})
	}
	r.ApplyPeers(update)
	const last = 50
	go func() {
		for version := range uint64(last + 1) {
			r.ApplyPeers(state.PeersUpdate{Version: version})
		}
	}()
	for got := (peersFile{}); got.Version < last; {
		var err error
		if got, err = readPeers(path); err != nil || len(got.Ranks) != 2000 {
			t.Fatalf("read %d ranks, %v", len(got.Ranks), err)
		}
	}
}

func TestAPeersFileThatCannotBeWrittenIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "missing")
		r := withPeersFile(dir + "/peers.json")
		r.ApplyPeers(state.PeersUpdate{Version: 7})
		time.Sleep(time.Minute + time.Millisecond)
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if got, err := readPeers(dir + "/peers.json"); err != nil || got.Version != 7 {
			t.Errorf("got %v, %v", got, err)
		}
		r.ShutDown()
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	})
}
