package leader

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Every change goes to every server, so changes are gathered for a time that grows with the system.
const (
	gatherPerRank = 200 * time.Microsecond
	maxGather     = 500 * time.Millisecond
)

// peerFeed is the list of ranks that engines are told of. It knows when each rank last changed,
// so that a session sends the whole list once, and from then on only what has changed.
type peerFeed struct {
	mu      sync.Mutex
	entries map[state.Rank]feedEntry
	version uint64        // the record's, when the list last changed
	read    uint64        // the record's, when it was last read
	updated chan struct{} // closed and replaced each time that it is

	// encoded has the updates to this version, by the version that they start from. Most sessions need the same few,
	// and making one for each took half of a leader's time while a thousand servers joined.
	encoded map[uint64][]byte
}

type feedEntry struct {
	state.EnginePeer
	changed uint64
	removed bool
}

func newPeerFeed() *peerFeed {
	return &peerFeed{entries: map[state.Rank]feedEntry{}, updated: make(chan struct{}), encoded: map[uint64][]byte{}}
}

// follow keeps the list up to date until ctx ends.
func (f *peerFeed) follow(ctx context.Context, store Store) {
	for {
		var (
			changed = store.Changed()
			version uint64
			peers   []state.EnginePeer
		)
		store.View(func(record *state.Record) { version, peers = record.Version, record.EnginePeers() })
		f.update(version, peers)
		gathered := time.After(min(time.Duration(len(peers))*gatherPerRank, maxGather))
		select {
		case <-changed:
			<-gathered
		case <-ctx.Done():
			return
		}
	}
}

// update takes all ranks, in order.
func (f *peerFeed) update(version uint64, peers []state.EnginePeer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, peer := range peers {
		if old, known := f.entries[peer.Rank]; !known || old.removed || old.EnginePeer != peer {
			f.entries[peer.Rank], f.version = feedEntry{EnginePeer: peer, changed: version}, version
		}
	}
	byRank := func(p state.EnginePeer, rank state.Rank) int { return cmp.Compare(p.Rank, rank) }
	for rank, old := range f.entries {
		if _, exists := slices.BinarySearchFunc(peers, rank, byRank); !exists && !old.removed {
			f.entries[rank], f.version = feedEntry{changed: version, removed: true}, version
		}
	}
	f.read = version
	clear(f.encoded)
	close(f.updated)
	f.updated = make(chan struct{})
}

// await returns once the list reflects this version of the record.
func (f *peerFeed) await(ctx context.Context, version uint64) error {
	for {
		f.mu.Lock()
		read, updated := f.read, f.updated
		f.mu.Unlock()
		if read >= version {
			return nil
		}
		select {
		case <-updated:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// feedUpdate brings a server's list up to date.
type feedUpdate struct {
	encoded []byte          // nil if nothing has changed
	version uint64          // that the server then has
	more    <-chan struct{} // closed when there may be another
}

// since gives what has changed after a version. For version 0 that is the whole list.
func (f *peerFeed) since(version uint64) (update feedUpdate, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if version < f.version && f.encoded[version] == nil {
		f.encoded[version], err = rpc.EncodePeersUpdate(f.changes(version))
	}
	return feedUpdate{encoded: f.encoded[version], version: max(version, f.version), more: f.updated}, err
}

// changes is since before the encoding. The caller holds the lock.
func (f *peerFeed) changes(version uint64) state.PeersUpdate {
	update := state.PeersUpdate{Version: f.version, Full: version == 0}
	for rank, entry := range f.entries {
		switch {
		case entry.changed <= version:
		case !entry.removed:
			update.Changed = append(update.Changed, entry.EnginePeer)
		case !update.Full:
			update.Removed = append(update.Removed, rank)
		}
	}
	slices.SortFunc(update.Changed, func(a, b state.EnginePeer) int { return cmp.Compare(a.Rank, b.Rank) })
	return update
}
