package runner

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// peersRetry is how soon a peers file that could not be written is tried again.
const peersRetry = time.Second

// peerList is this server's copy of the list of all ranks, and the file in which engines read it.
type peerList struct {
	log *logrus.Entry

	mu      sync.Mutex
	path    string // empty for no file
	version uint64
	entries []peerEntry   // in rank order
	changed chan struct{} // closed and replaced at each update
	retry   *time.Timer   // set while the file is out of date
}

// peerEntry keeps a peer's JSON, since encoding all peers for each change takes many times as long as the write.
type peerEntry struct {
	state.EnginePeer
	encoded []byte
}

// ApplyPeers takes a change of the system's ranks. The peers file has it on return.
func (r *Runner) ApplyPeers(update state.PeersUpdate) {
	l := &r.peers
	l.mu.Lock()
	defer l.mu.Unlock()
	if update.Full {
		l.entries = make([]peerEntry, 0, len(update.Changed))
	}
	for _, rank := range update.Removed {
		if i, found := l.find(rank); found {
			l.entries = slices.Delete(l.entries, i, i+1)
		}
	}
	for _, peer := range update.Changed {
		i, found := l.find(peer.Rank)
		if !found {
			l.entries = slices.Insert(l.entries, i, peerEntry{})
		}
		encoded, _ := json.Marshal(peer) // strings and numbers cannot fail
		l.entries[i] = peerEntry{peer, encoded}
	}
	l.version = update.Version
	close(l.changed)
	l.changed = make(chan struct{})
	l.save()
}

func (l *peerList) find(rank state.Rank) (int, bool) {
	return slices.BinarySearchFunc(l.entries, rank, func(e peerEntry, r state.Rank) int { return cmp.Compare(e.Rank, r) })
}

// current gives the list, and a channel that is closed when it is out of date.
func (l *peerList) current() (version uint64, peers []state.EnginePeer, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		peers = append(peers, e.EnginePeer)
	}
	return l.version, peers, l.changed
}

// save writes the file, and keeps trying if it cannot. The caller holds the lock.
func (l *peerList) save() {
	if l.path == "" {
		return
	}
	failedBefore := l.retry != nil
	if failedBefore {
		l.retry.Stop()
		l.retry = nil
	}
	err := l.write()
	if err == nil {
		return
	}
	if !failedBefore {
		l.log.WithError(err).Error("cannot write the peers file, so engines see an old list until that works again")
	}
	l.retry = time.AfterFunc(peersRetry, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.save()
	})
}

// write replaces the file in one step. It need not outlast a crash of the host, so it is not synced.
func (l *peerList) write() error {
	temporary := l.path + ".new"
	file, err := os.Create(temporary)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 64<<10) // Flush returns the first error of any write
	fmt.Fprintf(out, `{"version":%d,"ranks":[`, l.version)
	separator := "\n"
	for _, e := range l.entries {
		_, _ = out.WriteString(separator)
		_, _ = out.Write(e.encoded)
		separator = ",\n"
	}
	fmt.Fprint(out, "\n]}\n")
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, l.path)
}

// removeFile ends the file's life.
func (l *peerList) removeFile() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.path != "" {
		os.Remove(l.path)
		l.path = ""
	}
}
