package store

import (
	"errors"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// fsm is the record as raft drives it.
type fsm struct {
	replicas []string

	mu        sync.RWMutex
	record    *state.Record
	changed   chan struct{} // closed and replaced by every command
	newOrders chan struct{} // and this by those that may give servers new orders
}

func newFSM(replicas []string) *fsm {
	return &fsm{
		replicas: replicas, record: state.New(replicas),
		changed: make(chan struct{}), newOrders: make(chan struct{}),
	}
}

func (f *fsm) Apply(entry *raft.Log) any {
	c, err := state.DecodeCommand(entry.Data)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.record.Apply(c) {
		broadcast(&f.newOrders)
	}
	broadcast(&f.changed)
	return nil
}

// broadcast wakes all that wait on the channel, and puts a new one in its place.
func broadcast(signal *chan struct{}) {
	close(*signal)
	*signal = make(chan struct{})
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
