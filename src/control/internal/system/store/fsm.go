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
	snapshots raft.SnapshotStore

	mu        sync.RWMutex
	record    *state.Record
	changed   chan struct{} // closed and replaced by every command
	newOrders chan struct{} // and this by those that may give servers new orders
}

func newFSM(snapshots raft.SnapshotStore) *fsm {
	return &fsm{snapshots: snapshots, record: state.New(), changed: make(chan struct{}), newOrders: make(chan struct{})}
}

// StoreConfiguration implements raft.ConfigurationStore.
func (f *fsm) StoreConfiguration(index uint64, configuration raft.Configuration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.record.SetReplicas(replicasOf(configuration), index)
	broadcast(&f.newOrders)
	broadcast(&f.changed)
}

func replicasOf(configuration raft.Configuration) []state.Replica {
	var replicas []state.Replica
	for _, server := range configuration.Servers {
		replicas = append(replicas, state.Replica{ID: string(server.ID), Voter: server.Suffrage == raft.Voter})
	}
	return replicas
}

// configurationOf gives raft each replica's id as its address too. The transport knows the real one.
func configurationOf(ids ...string) raft.Configuration {
	var configuration raft.Configuration
	for _, id := range ids {
		server := raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}
		configuration.Servers = append(configuration.Servers, server)
	}
	return configuration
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

// Restore is always given the newest snapshot, whose description has the replicas.
func (f *fsm) Restore(from io.ReadCloser) error {
	data, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	record, err := state.Decode(data)
	if err != nil {
		return err
	}
	list, err := f.snapshots.List()
	if err != nil || len(list) == 0 || len(list[0].Configuration.Servers) == 0 {
		return errors.Join(errors.New("it does not name the replicas"), err)
	}
	record.SetReplicas(replicasOf(list[0].Configuration), list[0].ConfigurationIndex)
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
