package leader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cenkalti/backoff/v5"
	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Replicas says who holds the record, and which of them do not work.
func (l *Leader) Replicas(ctx context.Context) (state.ReplicaSet, error) {
	if err := l.verify(ctx); err != nil {
		return state.ReplicaSet{}, err
	}
	return l.replicaSet(ctx), nil
}

func (l *Leader) replicaSet(ctx context.Context) state.ReplicaSet {
	voters := l.voters()
	set := state.ReplicaSet{Replicas: state.Voters(voters)}
	working := l.working(ctx, voters)
	for _, replica := range voters {
		if replica.ID == l.cfg.Replica {
			set.Leader = replica.Address
		}
		if !slices.Contains(working, replica) {
			set.Down = append(set.Down, replica.Address)
		}
	}
	return set
}

func (l *Leader) replicas() (replicas []state.Replica) {
	l.store.View(func(record *state.Record) { replicas = record.Replicas() })
	return replicas
}

func (l *Leader) voters() []state.Replica {
	return slices.DeleteFunc(l.replicas(), func(replica state.Replica) bool { return !replica.Voter })
}

// working asks all the replicas at once, and gives those that can take part in a majority.
func (l *Leader) working(ctx context.Context, replicas []state.Replica) []state.Replica {
	ctx, cancel := context.WithTimeout(ctx, 2*l.cfg.Timeouts.Heartbeat)
	defer cancel()
	found := make([]state.Replica, len(replicas))
	var probes sync.WaitGroup
	for i, replica := range replicas {
		probes.Go(func() {
			if replica.ID == l.cfg.Replica || l.probe(ctx, replica, 0) == nil {
				found[i] = replica
			}
		})
	}
	probes.Wait()
	return slices.DeleteFunc(found, func(replica state.Replica) bool { return replica.ID == "" })
}

// probe says why a replica does not work, or has not got the log up to an index.
func (l *Leader) probe(ctx context.Context, replica state.Replica, index uint64) error {
	status, err := l.cfg.Ask(ctx, replica.Address)
	switch {
	case err != nil:
		return rpc.Decode(err)
	case status.Problem != "":
		return errors.New(status.Problem)
	case status.SystemID != l.cfg.SystemID || status.Replica != replica.ID:
		return errors.New("another server answers at its address")
	case status.LastIndex < index:
		return errors.New("it is still copying the record")
	}
	return nil
}

// ChangeReplicas adds or removes one replica, with raft's own membership changes. No session is ended
// unless the leader itself is removed, and no engine is affected.
func (l *Leader) ChangeReplicas(
	ctx context.Context, change state.ReplicaChange, caller state.Caller,
) (state.ReplicaSet, error) {
	if strings.TrimSpace(change.Host) == "" {
		return state.ReplicaSet{}, BadRequest("no host is named", "name the one to add or remove")
	}
	if !l.changing.TryLock() {
		return state.ReplicaSet{}, BadRequest("another change of the replicas is under way", "wait for it to end")
	}
	defer l.changing.Unlock()
	if err := l.verify(ctx); err != nil {
		return state.ReplicaSet{}, err
	}
	log := l.cfg.Log.WithFields(logrus.Fields{"caller": caller.Name, "host": change.Host})
	inTime, cancel := AnswerInTime(ctx)
	defer cancel()
	var err error
	if change.Remove {
		log.Info("asked to remove a replica")
		err = l.removeReplica(inTime, change.Host, caller.Repeat)
	} else {
		log.Info("asked to add a replica")
		err = l.addReplica(inTime, change.Host)
	}
	if err != nil {
		return state.ReplicaSet{}, err
	}
	set := l.replicaSet(ctx)
	log.WithField("replicas", set.Replicas).Info("the replicas have changed")
	return set, nil
}

// addReplica gives the host a vote only once it has the whole record, so that a majority never depends on it earlier.
func (l *Leader) addReplica(ctx context.Context, host string) error {
	server, err := l.awaitServer(ctx, host)
	if err != nil {
		return err
	}
	added := state.Replica{ID: server.Replica, Address: server.Endpoint}
	if slices.ContainsFunc(l.voters(), func(voter state.Replica) bool { return voter.ID == added.ID }) {
		return nil
	}
	if added.ID == "" {
		added.ID = state.AddedReplicaID(server.ID)
		if err := l.store.AddReplica(ctx, added.ID, false); err != nil {
			return uncertain(err)
		}
	}
	if cause := l.awaitCopy(ctx, added); cause != nil {
		undo, cancel := context.WithTimeout(l.term, l.cfg.Timeouts.Session)
		defer cancel()
		if err := l.store.RemoveReplica(undo, added.ID); err != nil {
			return uncertain(err)
		}
		return BadRequest(fmt.Sprintf("%s was not added, as it did not get the record: %v", added.Address, cause),
			"see the log there, and that the leader can reach its control port")
	}
	return uncertain(l.store.AddReplica(ctx, added.ID, true))
}

func (l *Leader) awaitCopy(ctx context.Context, replica state.Replica) error {
	ctx, cancel := context.WithTimeout(ctx, 4*l.cfg.Timeouts.Session)
	defer cancel()
	index, delays := l.store.Applied(), backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = l.cfg.Timeouts.Heartbeat/50, l.cfg.Timeouts.Heartbeat
	cause := errors.New("it does not answer")
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := l.probe(ctx, replica, index)
		if ctx.Err() == nil {
			cause = err
		}
		return struct{}{}, err
	}, backoff.WithBackOff(delays))
	if err != nil {
		return errors.Join(cause, context.Cause(l.term))
	}
	return nil
}

// awaitServer finds the running server that a host names. It gives one that was just started the time to join.
func (l *Leader) awaitServer(ctx context.Context, host string) (state.ServerInfo, error) {
	wait, cancel := context.WithTimeout(ctx, l.cfg.Timeouts.Session)
	defer cancel()
	for {
		changed := l.store.Changed()
		running := slices.DeleteFunc(l.servers(), func(s state.ServerInfo) bool { return !l.sessions.has(s.ID) })
		found, _, err := findServers(ctx, running, host)
		switch {
		case err != nil:
			return state.ServerInfo{}, err
		case len(found) == 1:
			return found[0], nil
		case len(found) > 1:
			return state.ServerInfo{}, ambiguous(host)
		}
		select {
		case <-changed:
		case <-wait.Done():
			return state.ServerInfo{}, BadRequest(fmt.Sprintf("no running server of this system is on %.80s", host),
				"start daos_server there first, with this system's mgmt_svc_replicas")
		}
	}
}

func ambiguous(host string) error {
	return BadRequest(fmt.Sprintf("%.80s names more than one server", host), "give one control address with its port")
}

func (l *Leader) removeReplica(ctx context.Context, host string, repeat bool) error {
	found, err := l.findReplicas(ctx, host)
	switch {
	case err != nil:
		return err
	case len(found) == 0 && repeat:
		return nil
	case len(found) == 0:
		return BadRequest(fmt.Sprintf("%.80s is not a replica", host),
			"name one of "+strings.Join(state.Voters(l.replicas()), ", "))
	case len(found) > 1:
		return ambiguous(host)
	}
	removed := found[0]
	rest := slices.DeleteFunc(l.voters(), func(replica state.Replica) bool { return replica.ID == removed.ID })
	if len(rest) == 0 {
		return BadRequest(removed.Address+" is the only replica", "add another one first")
	}
	working := l.working(ctx, rest)
	if 2*len(working) <= len(rest) {
		return BadRequest(fmt.Sprintf("without %s the system would lose its quorum: only %d of the other %d replicas work",
			removed.Address, len(working), len(rest)), "bring back or remove those that dmg system leader-query -N lists")
	}
	if removed.ID != l.cfg.Replica {
		return uncertain(l.store.RemoveReplica(ctx, removed.ID))
	}
	// The caller then repeats its call on the new leader.
	if err := l.store.HandOver(ctx, working[0].ID); err != nil {
		l.cfg.Log.WithError(err).Warn("could not hand the lead to another replica")
	}
	return ErrNotLeader
}

func (l *Leader) findReplicas(ctx context.Context, host string) ([]state.Replica, error) {
	index, servers := hostIndex[state.Replica]{}, l.servers()
	for _, replica := range l.replicas() {
		index.add(replica, "", replica.Address)
		for _, s := range servers {
			if s.Replica == replica.ID {
				index.add(replica, s.Hostname, s.Server)
			}
		}
	}
	found, _, err := index.find(ctx, host)
	return found, err
}
