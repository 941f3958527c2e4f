package member

import (
	"context"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// run asks the other replicas before this one's record is used, and again from time to time. A state
// folder may have been copied or rolled back, and raft alone would then run one system as two.
// It ends early only with an error from before the server has joined.
func (r *replica) run(ctx context.Context) error {
	retry := newRetrier(r.cfg.Timeouts.Heartbeat / 2)
	for logged := ""; ; {
		err := r.review(ctx)
		if err != nil && !r.self.joined.Load() {
			return err
		}
		if err != nil && err.Error() != logged {
			logged = err.Error()
			r.cfg.Log.Error(logged)
		}
		delay := retry.NextBackOff()
		if r.settled() {
			retry.Reset()
			delay = 10 * r.cfg.Timeouts.Heartbeat
		}
		select {
		case <-time.After(delay):
		case <-r.woken:
		case <-ctx.Done():
			return nil
		}
	}
}

// wake has run look again now.
func (r *replica) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r *replica) settled() bool {
	if open := r.openStore(); open != nil {
		return open.Status().Leader != ""
	}
	return r.onDisk() == nil && !r.mayFound()
}

func (r *replica) setClone(clone bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clone = clone
}

// review founds, opens or closes the record, by what the others say.
func (r *replica) review(ctx context.Context) error {
	var answers []answer
	before := r.onDisk()
	switch {
	case r.mayFound() || before != nil && r.self.moved:
		// A slow answer may be that of the one replica with a record, or of the server that this one is a copy of.
		answers = r.peers.survey(ctx, r.knownAddresses(), 3*r.cfg.Timeouts.Heartbeat)
	case before != nil:
		answers = r.peers.survey(ctx, r.knownAddresses(), r.cfg.Timeouts.Heartbeat)
	default:
		return nil
	}
	r.change.Lock()
	defer r.change.Unlock()
	if ctx.Err() != nil || r.record != before { // a leader's word has come meanwhile
		return nil
	}
	if r.mayFound() {
		if err := r.found(answers); err != nil {
			return err
		}
	} else if r.record != nil && r.isSuperseded(answers) {
		if err := r.stop(); err != nil || !r.isSuperseded(answers) { // its log may have had a rank on the way
			return err
		}
		return r.discard()
	}
	if r.record == nil {
		return nil
	}
	if problem := r.reasonToSuspend(answers); problem != "" {
		return r.suspend(problem)
	}
	if err := r.start(); err != nil {
		return err
	}
	r.store.SetAddresses(r.locateReplicas(answers))
	return nil
}

// reasonToSuspend says why the record must not be used, or is empty.
func (r *replica) reasonToSuspend(answers []answer) string {
	membership, here := r.self.membership(), r.self.location()
	r.noteEpoch(membership.Epoch)
	clone := ""
	for _, a := range answers {
		switch {
		case a.SystemID == r.record.SystemID:
			r.noteEpoch(a.Epoch)
			if a.ServerID != "" && a.ServerID == membership.ServerID && r.isCopyOf(a) {
				clone = leader.CloneOf(a.addr).Error()
			}
		case a.SystemID != "" && slices.Contains(r.cfg.Replicas, a.addr) && (a.Established || here.entry == ""):
			r.configMoved = r.configMoved || r.record.Alone() && r.epoch().First()
		}
	}
	r.mu.Lock()
	refused := r.clone
	r.mu.Unlock()
	switch {
	case r.outdated:
		return "its record is older than what other servers of its system have seen; " +
			"if it is the newest that is left, run `daos_server ms recover` there"
	case r.configMoved:
		return "it has a system of its own, but its mgmt_svc_replicas now lists another: " +
			"run `dmg system adopt` on that one, or `daos_server ms reset` on this server"
	case refused:
		return "it is refused as a clone"
	// Several replicas need a majority, but a copy of the only one would lead at once.
	case r.store == nil && r.record.Alone() && r.record.Recovery <= membership.Epoch.Recovery && r.self.isUnlistedCopy():
		return "its state folder is a copy of that of the only replica, " + membership.Address + ". " +
			"If the replica has moved here, name this host in mgmt_svc_replicas; otherwise run `daos_server ms reset` here"
	}
	return clone
}

// isCopyOf decides which of two servers with one identity stops using its record.
func (r *replica) isCopyOf(twin answer) bool {
	here := r.self.location()
	listed, twinListed := here.entry != "", twin.Entry != ""
	switch {
	case twin.Replica == "": // the twin does not use its record
		return r.self.moved && r.store == nil
	case r.self.moved:
		return true
	case listed != twinListed:
		return twinListed
	}
	return twin.addr < here.endpoint()
}

func (r *replica) epoch() state.Epoch {
	if r.store != nil {
		return r.store.Epoch()
	}
	return r.record.Epoch()
}

// noteEpoch takes in an epoch that the system is known to have reached.
func (r *replica) noteEpoch(seen state.Epoch) {
	if r.store != nil {
		r.outdated = r.outdated || r.store.Outdated(seen, true)
	} else {
		r.outdated = r.outdated || r.record.Outdated(seen)
	}
}

// suspend takes the record out of use, and leaves its files alone.
func (r *replica) suspend(problem string) error {
	r.mu.Lock()
	known := r.problem == problem
	r.problem = problem
	r.mu.Unlock()
	if !known {
		r.cfg.Log.Warn("this replica does not use its record: " + problem)
	}
	return r.stop()
}

// locateReplicas gives the address of each replica that answered elsewhere than where the record has it.
func (r *replica) locateReplicas(answers []answer) map[string]string {
	located := map[string]string{}
	for _, replica := range r.status().Replicas {
		var at []string
		for _, a := range answers {
			if a.SystemID == r.record.SystemID && a.Replica == replica.ID {
				at = append(at, a.addr)
			}
		}
		if len(at) > 0 && !slices.Contains(at, replica.Address) {
			located[replica.ID] = at[0]
		}
	}
	return located
}

// follow makes this server the replica that the leader says it is, or none. Only here is a record with ranks given
// up, because only a leader's answer shows that a majority has a better one.
func (r *replica) follow(orders state.Orders) error {
	r.setClone(false)
	r.change.Lock()
	defer r.change.Unlock()
	m := orders.Membership
	if record := r.record; record != nil {
		r.noteEpoch(m.Epoch)
		same := record.SystemID == m.SystemID && record.Recovery == m.Epoch.Recovery && record.Self == m.Replica
		oldCopy := r.outdated && r.epoch().Before(m.Epoch)
		if same && !oldCopy {
			return nil
		}
		if err := r.giveUp(m); err != nil {
			return err
		}
	}
	if m.Replica == "" {
		return nil
	}
	id := store.Identity{SystemID: m.SystemID, Recovery: m.Epoch.Recovery, Self: m.Replica, CatchUpTo: orders.Applied}
	if err := r.create(id, nil); err != nil {
		return err
	}
	r.cfg.Log.Info("this server is a replica, and copies the record from the leader")
	return r.start()
}

func (r *replica) giveUp(m state.Membership) error {
	if err := r.stop(); err != nil {
		return err
	}
	if !r.record.Established() {
		return r.discard()
	}
	why, message := "outdated", "this server's record is not the one that the system goes on with"
	if m.Replica == "" {
		why, message = "removed", "this server is no longer a replica"
	}
	aside, err := store.SetAside(r.cfg.StateDir, why)
	if err != nil {
		return err
	}
	r.cfg.Log.WithField("old_record", aside).Info(message)
	return r.reread()
}

// leave moves aside all that ties this server to its system, and has it belong to another.
func (r *replica) leave(next state.Membership) (aside string, err error) {
	r.change.Lock()
	defer r.change.Unlock()
	if err := r.stop(); err != nil {
		return "", err
	}
	if aside, err = store.Leave(r.cfg.StateDir); err != nil {
		return "", err
	}
	if err := r.reread(); err != nil {
		return "", err
	}
	return aside, r.self.belongTo(next)
}
