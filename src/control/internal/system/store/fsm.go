package store

import (
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// fsm is the record as raft drives it.
type fsm struct {
	replicas []string

	mu      sync.RWMutex
	record  *state.Record
	stirred chan struct{}
}

func newFSM(replicas []string) *fsm {
	return &fsm{replicas: replicas, record: state.New(replicas), stirred: make(chan struct{})}
}

func (f *fsm) Apply(entry *raft.Log) any {
	var c state.Command
	if err := json.Unmarshal(entry.Data, &c); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.record.Apply(c) {
		close(f.stirred)
		f.stirred = make(chan struct{})
	}
	return nil
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	data, err := f.record.Encode()
	return snapshot(data), err
}

func (f *fsm) Restore(from io.ReadCloser) error {
	data, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	record, err := state.Decode(data, f.replicas)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.record = record
	return nil
}

type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
