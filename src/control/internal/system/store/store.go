// Package store keeps the system record on the replicas, with raft.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Config says which record to open, and how.
type Config struct {
	Dir  string // the server's state folder, locked by the caller
	Dial []grpc.DialOption
	Log  *logrus.Entry

	// ElectionTimeout is how long a replica goes without a leader, and a leader without a majority.
	ElectionTimeout time.Duration
}

// Store is one running replica of the record.
type Store struct {
	opened    *Copy
	raft      *raft.Raft
	fsm       *fsm
	disk      *disk
	transport *transport
	log       *logrus.Entry
	located   atomic.Pointer[map[string]string] // see SetAddresses
	outdated  atomic.Bool
}

// Open starts to replicate the record that Read has just given. One of format 1 gains its id.
func Open(cfg Config, c *Copy) (*Store, error) {
	dir := filepath.Join(cfg.Dir, recordDir)
	if c.Format < Format {
		if err := writeIdentity(dir, c.Identity); err != nil {
			return nil, unwritable(dir, err)
		}
	}
	s := &Store{opened: c, log: cfg.Log}
	s.SetAddresses(nil)
	s.transport = newTransport(s, cfg.Dial)
	var err error
	if s.disk, err = openDisk(dir, cfg.Log, s.transport.alive.Done()); err != nil {
		return nil, err
	}
	s.disk.configIndex.Store(c.Record.ConfigIndex())
	s.fsm = newFSM(s.disk.snapshots)
	conf := raftConfig(c.Self, cfg)
	if s.raft, err = raft.NewRaft(conf, s.fsm, s.disk, s.disk, s.disk.snapshots, s.transport); err != nil {
		return nil, errors.Join(damaged(dir, err), s.disk.Close())
	}
	close(s.transport.ready)
	// Lowering the timeout makes raft call an election now rather than after a first
	// timeout. The pre-vote keeps that from disturbing a working leader.
	timers := s.raft.ReloadableConfig()
	timers.HeartbeatTimeout = conf.LeaderLeaseTimeout
	if err := s.raft.ReloadConfig(timers); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Identity says whose record this is.
func (s *Store) Identity() Identity { return s.opened.Identity }

func raftConfig(self string, cfg Config) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(self)
	conf.Logger = raftLogger(cfg.Log)
	conf.LeaderLeaseTimeout = cfg.ElectionTimeout
	conf.HeartbeatTimeout = conf.LeaderLeaseTimeout + 1 // see Open
	conf.ElectionTimeout = conf.HeartbeatTimeout
	conf.CommitTimeout = cfg.ElectionTimeout // only the leader is read, so followers may lag
	// Joins that arrive together share one write to disk.
	conf.BatchApplyCh, conf.MaxAppendEntries = true, 256
	// A short log keeps the check and the replay at start-up short.
	conf.SnapshotInterval, conf.SnapshotThreshold, conf.TrailingLogs = 15*time.Second, 512, 512
	conf.ShutdownOnRemove = false
	conf.NoLegacyTelemetry = true
	return conf
}

// Close stops the replica.
func (s *Store) Close() error {
	stopped := s.raft.Shutdown()
	err := s.transport.close()
	return errors.Join(err, stopped.Error(), s.disk.Close())
}

// Lead calls run for each term in which this replica leads, once the record is
// up to date. Run must return when its context ends. Lead returns when ctx ends.
func (s *Store) Lead(ctx context.Context, run func(context.Context)) {
	for leading := false; ctx.Err() == nil; {
		term, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		if leading && s.Behind() {
			// It has copied only the start of the log, where it was still the only voter, and has elected itself.
			s.outdated.Store(true)
		} else if leading {
			running.Go(func() {
				if catchUp(term, s.barrier, s.log) == nil {
					run(term)
				}
			})
		}
		select {
		case leading = <-s.raft.LeaderCh():
		case <-ctx.Done():
		}
		cancel()
		running.Wait()
	}
}

func (s *Store) barrier() raft.Future { return s.raft.Barrier(applyWait) }

// catchUp waits until a new leader's record has all that earlier leaders committed. It fails only when ctx ends.
func catchUp(ctx context.Context, barrier func() raft.Future, log *logrus.Entry) error {
	_, err := backoff.Retry(ctx,
		func() (struct{}, error) { return struct{}{}, await(ctx, barrier) },
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			log.WithError(err).Warn("this replica was elected but could not bring its record up to date yet")
		}))
	return err
}

// Apply returns once a majority of the replicas has c on disk and the record has taken it in.
// After an error, c may or may not take effect.
func (s *Store) Apply(ctx context.Context, c state.Command) error {
	c.Time = time.Now().UTC()
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	var future raft.ApplyFuture
	err = await(ctx, func() raft.Future {
		future = s.raft.Apply(data, applyWait)
		return future
	})
	if err != nil {
		return s.explain(err)
	}
	err, _ = future.Response().(error)
	return err
}

// applyWait bounds the wait for room in raft's queue.
const applyWait = 10 * time.Second

// Verify asks the other replicas whether this one still leads, so that a View after it is not stale.
func (s *Store) Verify(ctx context.Context) error {
	if err := await(ctx, s.raft.VerifyLeader); err != nil {
		return s.explain(err)
	}
	return nil
}

func (s *Store) explain(err error) error {
	if fault := s.Fault(); fault != nil {
		return fault
	}
	return fmt.Errorf("the leader has no answer from a majority of the replicas: %w", err)
}

// await makes a call of raft's and waits for its result, for as long as ctx lasts. Raft blocks in
// the call while its queue is full, and leaves a future unanswered if it shuts down at the wrong moment.
func await(ctx context.Context, call func() raft.Future) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- call().Error() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// View lends the record to read, which must neither change nor keep it.
func (s *Store) View(read func(*state.Record)) {
	s.fsm.mu.RLock()
	defer s.fsm.mu.RUnlock()
	read(s.fsm.record)
}

// ViewLatest is View for a replica that does not lead. Until a leader tells it what is
// committed, it has applied only its snapshot, and what it read at the start is newer.
func (s *Store) ViewLatest(read func(*state.Record)) {
	s.View(func(record *state.Record) {
		if record.Version < s.opened.Record.Version || record.ConfigIndex() == 0 {
			record = s.opened.Record
		}
		read(record)
	})
}

// Changed is closed by the next change of the record.
func (s *Store) Changed() <-chan struct{} {
	s.fsm.mu.RLock()
	defer s.fsm.mu.RUnlock()
	return s.fsm.changed
}

// NewOrders is closed by the next change that may give servers new orders without a report of theirs.
func (s *Store) NewOrders() <-chan struct{} {
	s.fsm.mu.RLock()
	defer s.fsm.mu.RUnlock()
	return s.fsm.newOrders
}

// Fault says why this replica cannot write its record, or is nil.
func (s *Store) Fault() error {
	if fault := s.disk.fault.Load(); fault != nil {
		return fault.err
	}
	return nil
}

// Status is a replica's view of raft.
type Status struct {
	State        string // Leader, Follower, Candidate or Shutdown
	Leader       string // a replica's id; empty if none is known
	Term         uint64
	LastIndex    uint64
	AppliedIndex uint64
}

// Status never waits.
func (s *Store) Status() Status {
	_, leader := s.raft.LeaderWithID()
	return Status{
		State: s.raft.State().String(), Leader: string(leader),
		Term: s.raft.CurrentTerm(), LastIndex: s.raft.LastIndex(), AppliedIndex: s.raft.AppliedIndex(),
	}
}
