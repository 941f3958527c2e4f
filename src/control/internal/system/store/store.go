// Package store keeps the system record on the replicas, with raft.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Sole is the name of a system's only replica. It is no address, so that a
// lone server keeps its record when its address or port changes.
const Sole = "sole"

// ErrNotLeader says that the call should go to another replica, or wait for an election.
var ErrNotLeader = errors.New("this replica does not lead the system")

// Config says which record to open, and as which replica.
type Config struct {
	Dir      string // the server's state folder, locked by the caller
	System   string
	Replicas []string // each one's host:port, or just Sole
	Self     string   // one of Replicas
	Dial     []grpc.DialOption
	Log      *logrus.Entry
}

// Store is one replica of the record.
type Store struct {
	raft *raft.Raft
	fsm  *fsm
	disk *disk
	link *link
}

// Open checks the record in cfg.Dir, or creates one, and starts to replicate it.
// It changes nothing in a record that it refuses.
func Open(cfg Config) (*Store, error) {
	id := identity{Format: Format, System: cfg.System, Replicas: slices.Sorted(slices.Values(cfg.Replicas)), Self: cfg.Self}
	conf := raftConfig(cfg)
	id, err := prepare(cfg.Dir, id, conf)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cfg.Dir, recordDir)
	s := &Store{fsm: newFSM(id.Replicas), link: newLink(id, cfg.Dial)}
	s.link.forgetful = func() bool { return id.Emptied && s.raft.LastIndex() <= firstEntry }
	if s.disk, err = openDisk(dir, cfg.Log, conf.Logger); err != nil {
		return nil, err
	}
	if s.raft, err = raft.NewRaft(conf, s.fsm, s.disk, s.disk, s.disk.snapshots, s.link); err != nil {
		return nil, errors.Join(damaged(dir, err), s.disk.Close())
	}
	// Lowering the timeout makes raft call an election now rather than after a first
	// timeout. The pre-vote keeps that from disturbing a leader that is in office.
	timers := s.raft.ReloadableConfig()
	timers.HeartbeatTimeout = conf.LeaderLeaseTimeout
	if err := s.raft.ReloadConfig(timers); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func raftConfig(cfg Config) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(cfg.Self)
	conf.Logger = raftLogger(cfg.Log)
	conf.LeaderLeaseTimeout = time.Second               // less, and the handshakes of a thousand joins can depose a leader
	conf.HeartbeatTimeout = conf.LeaderLeaseTimeout + 1 // see Open
	conf.ElectionTimeout = conf.HeartbeatTimeout
	conf.CommitTimeout = time.Second // only the leader is read, so followers may lag
	// Joins that arrive together share one write to disk.
	conf.BatchApplyCh, conf.MaxAppendEntries = true, 256
	// A short log keeps the check and the replay at start-up short.
	conf.SnapshotInterval, conf.SnapshotThreshold, conf.TrailingLogs = 15*time.Second, 512, 512
	conf.NoLegacyTelemetry = true
	return conf
}

// Register adds the service through which the other replicas reach this one.
func (s *Store) Register(server grpc.ServiceRegistrar) { s.link.register(server) }

// Close stops the replica.
func (s *Store) Close() error {
	stopped := s.raft.Shutdown()
	err := s.link.manager.Close()
	s.disk.giveUp() // only now can nothing be sent that rests on an unwritten vote
	return errors.Join(err, stopped.Error(), s.disk.Close())
}

// Lead calls run for each spell in which this replica leads, once the record is
// up to date. Run must return when its context ends. Lead returns when ctx ends.
func (s *Store) Lead(ctx context.Context, run func(context.Context)) {
	for leading := false; ctx.Err() == nil; {
		spell, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		go func(leading bool) {
			defer close(done)
			if leading && await(spell, s.raft.Barrier(0)) == nil {
				run(spell)
			}
		}(leading)
		select {
		case leading = <-s.raft.LeaderCh():
		case <-ctx.Done():
		}
		cancel()
		<-done
	}
}

// Apply returns once a majority of the replicas has c on disk and the record has taken it in.
// After an error, c may or may not take effect.
func (s *Store) Apply(ctx context.Context, c state.Command) error {
	c.Time = time.Now().UTC()
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	future := s.raft.Apply(data, applyWait)
	if err := await(ctx, future); err != nil {
		return s.explain(err)
	}
	err, _ = future.Response().(error)
	return err
}

// applyWait bounds the wait for room in raft's queue.
const applyWait = 10 * time.Second

// Verify asks the other replicas whether this one still leads, so that a View after it is not stale.
func (s *Store) Verify(ctx context.Context) error {
	if err := await(ctx, s.raft.VerifyLeader()); err != nil {
		return s.explain(err)
	}
	return nil
}

func (s *Store) explain(err error) error {
	if fault := s.Fault(); fault != nil {
		return fault
	}
	return fmt.Errorf("%w: %w", ErrNotLeader, err)
}

// await is future.Error with a context: raft leaves a future unanswered if it shuts down at the wrong moment.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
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

// Stirred is closed by the next change that may give servers new orders without a report of theirs.
func (s *Store) Stirred() <-chan struct{} {
	s.fsm.mu.RLock()
	defer s.fsm.mu.RUnlock()
	return s.fsm.stirred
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
	Leader       string // a replica's name; empty if none is known
	Term         uint64
	LastIndex    uint64
	AppliedIndex uint64
}

// Status never waits.
func (s *Store) Status() Status {
	_, leader := s.raft.LeaderWithID()
	return Status{s.raft.State().String(), string(leader), s.raft.CurrentTerm(), s.raft.LastIndex(), s.raft.AppliedIndex()}
}
