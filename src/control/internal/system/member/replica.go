package member

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// replica is this server's copy of the record, if it has one. Every server has this type, since any can be made a
// replica. This file opens and closes the record and says how it stands; found.go and guard.go decide when.
type replica struct {
	cfg   Config
	self  *self
	peers *peers
	woken chan struct{}

	// change is held while the record is made, opened, closed or moved. Only its holder writes record and store.
	change      sync.Mutex
	stopLeading func()
	outdated    bool // the record is an old copy
	configMoved bool // the record is a lone server's, whose config now lists another system

	mu      sync.Mutex
	record  *store.Copy    // as it was last read; nil without one
	store   *store.Store   // nil unless the record is in use
	opened  chan struct{}  // closed while it is
	problem string         // why it is not
	clone   bool           // the leader has refused this server as a clone
	leading *leader.Leader // nil unless it leads
	elected chan struct{}  // closed while it does
}

func newReplica(cfg Config, self *self, peers *peers, record *store.Copy) (*replica, error) {
	r := &replica{
		cfg: cfg, self: self, peers: peers, record: record,
		woken: make(chan struct{}, 1), opened: make(chan struct{}), elected: make(chan struct{}),
	}
	if err := r.discardUnfit(); err != nil {
		return nil, err
	}
	if r.mayFound() && len(cfg.Replicas) <= 1 { // it need ask nobody, and a disk that fails should end the start
		return r, r.found(nil)
	}
	return r, nil
}

// usableAs gives this server's replica id in a system, unless it has no such record or must not use it.
func (r *replica) usableAs(systemID string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.record == nil || r.record.SystemID != systemID || r.problem != "" {
		return ""
	}
	return r.record.Self
}

// onDisk gives the record as it was last read, or nil.
func (r *replica) onDisk() *store.Copy {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

func (r *replica) openStore() *store.Store {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store
}

// awaitStore gives a record that is about to be opened a moment, as raft is slow to send a refused message again.
func (r *replica) awaitStore(ctx context.Context) *store.Store {
	r.mu.Lock()
	open, opened := r.store, r.opened
	r.mu.Unlock()
	if open != nil {
		return open
	}
	r.wake()
	select {
	case <-opened:
	case <-time.After(r.cfg.Timeouts.Election):
	case <-ctx.Done():
	}
	return r.openStore()
}

// leader gives the current term's leader if this replica leads, and a channel that is closed when it does.
func (r *replica) leader() (*leader.Leader, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leading, r.elected
}

// reread takes in what the state folder holds now. The record must not be open.
func (r *replica) reread() error {
	record, err := store.Read(r.cfg.StateDir)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record = record
	return nil
}

func (r *replica) create(id store.Identity, founders []string) error {
	id.System = r.cfg.System
	if err := store.Create(r.cfg.StateDir, id, founders); err != nil {
		return err
	}
	r.outdated, r.configMoved = false, false
	return r.reread()
}

// start opens the record, unless it is open.
func (r *replica) start() error {
	if r.store != nil {
		return nil
	}
	open, err := store.Open(store.Config{
		Dir: r.cfg.StateDir, Dial: append(dialOptions(r.cfg), r.cfg.Identity.DialOption()),
		Log: r.cfg.Log, ElectionTimeout: r.cfg.Timeouts.Election,
	}, r.record)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var leading sync.WaitGroup
	leading.Go(func() { open.Lead(ctx, func(term context.Context) { r.lead(term, open) }) })
	r.stopLeading = func() {
		cancel()
		leading.Wait()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store, r.problem = open, ""
	close(r.opened)
	return nil
}

// stop closes the record, if it is open, and reads it again.
func (r *replica) stop() error {
	if r.store == nil {
		return nil
	}
	return errors.Join(r.closeStore(), r.reread())
}

func (r *replica) closeStore() error {
	open := r.store
	r.outdated = r.outdated || open.Outdated(state.Epoch{}, false)
	r.mu.Lock()
	r.store, r.opened = nil, make(chan struct{})
	r.mu.Unlock()
	r.stopLeading()
	return open.Close()
}

func (r *replica) close() error {
	r.change.Lock()
	defer r.change.Unlock()
	if r.store == nil {
		return nil
	}
	return r.closeStore()
}

// lead runs for one term as the leader.
func (r *replica) lead(term context.Context, open *store.Store) {
	for retry := newRetrier(r.cfg.Timeouts.Heartbeat); r.commitID(term, open) != nil; {
		if !retry.wait(term) {
			return
		}
	}
	id := open.Identity()
	l := leader.New(term, leader.Config{
		System: r.cfg.System, SystemID: id.SystemID, Recovery: id.Recovery, Replica: id.Self,
		Version: r.cfg.Version, ClientEnv: r.cfg.ClientEnv, Timeouts: r.cfg.Timeouts, Log: r.cfg.Log,
		Ask: func(ctx context.Context, addr string) (state.PeerStatus, error) { return r.peers.ask(ctx, addr, false) },
	}, open)
	r.mu.Lock()
	r.leading = l
	close(r.elected)
	r.mu.Unlock()
	r.cfg.Log.Debug("this replica leads the system")

	l.Run()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.leading, r.elected = nil, make(chan struct{})
}

// commitID is the first thing that a system's first leader does.
func (r *replica) commitID(ctx context.Context, open *store.Store) error {
	var committed, migrated bool
	open.View(func(record *state.Record) { committed, migrated = record.ID != "", record.Version > 0 })
	if committed {
		return nil
	}
	id := open.Identity().SystemID
	if err := open.Apply(ctx, state.Command{Kind: state.KindIdentify, SystemID: id}); err != nil {
		return err
	}
	log := r.cfg.Log.WithField("system_id", id).WithField("state_folder", r.cfg.StateDir)
	if migrated {
		log.Info("the system record of format 1 has gained its id")
	} else {
		log.Info("this is a new system: no replica had a record, so ranks begin at 0 and none is excluded")
	}
	return nil
}

// status is what this server says of itself.
func (r *replica) status() state.PeerStatus {
	membership := r.self.membership()
	status := state.PeerStatus{
		SystemID: membership.SystemID, Established: membership.SystemID != "", Epoch: membership.Epoch,
		ServerID: membership.ServerID, Process: r.self.process, Replicas: membership.Replicas,
		Listed: r.cfg.Replicas, Entry: r.self.location().entry,
	}
	r.mu.Lock()
	record, open, problem, leading := r.record, r.store, r.problem, r.leading != nil
	r.mu.Unlock()
	if record == nil {
		status.Established = status.Established || store.Held(r.cfg.StateDir)
		status.Problem = r.whyNoRecord(membership)
		return status
	}
	status.SystemID, status.LastIndex = cmp.Or(status.SystemID, record.SystemID), record.LastIndex
	describe := func(known *state.Record) {
		epoch := state.Epoch{Recovery: record.Recovery, Config: known.ConfigIndex()}
		if leading { // a follower's log may name replicas that are never committed
			status.Epoch = epoch
		}
		if !epoch.Before(membership.Epoch) {
			status.Replicas = known.Replicas()
		}
		status.Established = status.Established || state.Membership{NextRank: known.NextRank, Epoch: epoch}.Established()
	}
	if open == nil {
		describe(record.Record)
		status.Problem = cmp.Or(problem, "it is opening its record")
		return status
	}
	open.ViewLatest(describe)
	raft := open.Status()
	status.Replica, status.LastIndex, status.Leading = record.Self, raft.LastIndex, leading
	if raft.Leader != "" && raft.Leader != record.Self {
		status.Leader = open.Address(raft.Leader)
	}
	if err := open.Fault(); err != nil {
		status.Problem, status.Leading = err.Error(), false
	} else if open.Behind() {
		status.Problem = "it is still copying the record"
	}
	return status
}

func (r *replica) whyNoRecord(membership state.Membership) string {
	switch {
	case r.mayFound():
		return "it has no record, and waits for the other replicas"
	case membership.Replica != "" || store.Held(r.cfg.StateDir):
		return "its record is missing, and only a leader can send it again; " +
			"`daos_server ms reset` on every replica would begin a new system"
	case len(r.cfg.Replicas) == 0 || r.self.location().entry != "":
		return "it is a member of a system with other replicas; `daos_server ms reset` there would end that"
	}
	return "it is no replica: check mgmt_svc_replicas there"
}

func replicaList(replicas []state.Replica) string {
	return strings.Join(state.Voters(replicas), ", ")
}
