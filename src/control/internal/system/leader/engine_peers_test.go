package leader

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// since gives an update as the server reads it.
func since(t rapid.TB, feed *peerFeed, version uint64) *state.PeersUpdate {
	sent, err := feed.since(version)
	if err != nil {
		t.Fatal(err)
	}
	update, err := rpc.DecodePeersUpdate(sent.encoded)
	if err != nil {
		t.Fatal(err)
	}
	return update
}

func TestAServerThatSkipsAnyVersionsStillGetsTheList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			feed = newPeerFeed()
			has  = map[state.Rank]state.EnginePeer{}
			sent uint64
		)
		for version := uint64(1); version < 12; version++ {
			var peers []state.EnginePeer
			for rank := range state.Rank(5) {
				if s := rapid.SampledFrom([]state.State{"", state.Joined, state.Stopped}).Draw(t, "state"); s != "" {
					peers = append(peers, state.EnginePeer{Rank: rank, State: s})
				}
			}
			feed.update(version, peers)
			if rapid.Bool().Draw(t, "skip") {
				continue
			}
			if update := since(t, feed, sent); update != nil {
				for _, rank := range update.Removed {
					delete(has, rank)
				}
				for _, peer := range update.Changed {
					has[peer.Rank] = peer
				}
				sent = update.Version
			}
			got := slices.SortedFunc(maps.Values(has), func(a, b state.EnginePeer) int { return int(a.Rank) - int(b.Rank) })
			if !slices.Equal(got, peers) {
				t.Fatalf("the server has %v, want %v", got, peers)
			}
		}
	})
}

func TestOnlyWhatChangedIsSentAgain(t *testing.T) {
	feed := newPeerFeed()
	peers := []state.EnginePeer{{Rank: 0}, {Rank: 1}, {Rank: 2}}
	feed.update(5, peers)
	feed.update(6, peers)
	if update := since(t, feed, 5); update != nil {
		t.Errorf("without a change, got %+v", update)
	}
	peers[1].URI = "new"
	feed.update(7, peers)
	if update := since(t, feed, 5); update.Full || update.Version != 7 || !slices.Equal(update.Changed, peers[1:2]) {
		t.Errorf("after one change, got %+v", update)
	}
	if update := since(t, feed, 0); !update.Full || !slices.Equal(update.Changed, peers) {
		t.Errorf("a new session gets %+v", update)
	}
}
