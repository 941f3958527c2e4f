package store

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// AddReplica has the record sent to another replica, or gives that one its vote.
func (s *Store) AddReplica(ctx context.Context, id string, voter bool) error {
	add := s.raft.AddNonvoter
	if voter {
		add = s.raft.AddVoter
	}
	return await(ctx, func() raft.Future { return add(raft.ServerID(id), raft.ServerAddress(id), 0, applyWait) })
}

// RemoveReplica takes another replica out.
func (s *Store) RemoveReplica(ctx context.Context, id string) error {
	return await(ctx, func() raft.Future { return s.raft.RemoveServer(raft.ServerID(id), 0, applyWait) })
}

// HandOver makes another replica the leader.
func (s *Store) HandOver(ctx context.Context, id string) error {
	return await(ctx, func() raft.Future {
		return s.raft.LeadershipTransferToServer(raft.ServerID(id), raft.ServerAddress(id))
	})
}

// Applied is the last log entry that the record has been given.
func (s *Store) Applied() uint64 { return s.raft.AppliedIndex() }

// SetAddresses says, by id, where replicas were found to answer. The record
// learns of a new address only through a leader, and there may be none without it.
func (s *Store) SetAddresses(located map[string]string) { s.located.Store(&located) }

// Address is where a replica is called.
func (s *Store) Address(id string) string {
	if address := (*s.located.Load())[id]; address != "" {
		return address
	}
	address := id
	s.ViewLatest(func(record *state.Record) {
		for _, replica := range record.Replicas() {
			if replica.ID == id {
				address = replica.Address
			}
		}
	})
	return address
}

// Behind reports whether this replica began with an empty record and still lacks a part of it.
func (s *Store) Behind() bool { return s.raft.LastIndex() < s.opened.CatchUpTo }

// Epoch is that of the last set of replicas in this replica's log.
func (s *Store) Epoch() state.Epoch {
	epoch := state.Epoch{Recovery: s.opened.Recovery, Config: s.disk.configIndex.Load()}
	s.View(func(record *state.Record) { epoch.Config = max(epoch.Config, record.ConfigIndex()) })
	return epoch
}

// Outdated reports whether this record is known to be an old copy, now that another server has reached an epoch.
// Committed says that the system has agreed on that epoch. Once true, the answer stays so.
func (s *Store) Outdated(seen state.Epoch, committed bool) bool {
	// A follower may simply lag. But no change is committed without the leader, or even begun without an only voter.
	inCharge := committed && s.raft.State() == raft.Leader ||
		onlyVoter(replicasOf(s.raft.GetConfiguration().Configuration()), s.opened.Self) && !s.Behind()
	if outdated(s.Epoch(), seen, inCharge) {
		s.outdated.Store(true)
	}
	return s.outdated.Load()
}

// Outdated is Store.Outdated for a record that is not open.
func (c *Copy) Outdated(seen state.Epoch) bool { return outdated(c.Epoch(), seen, c.Alone()) }

// Alone reports whether this replica is the only one that votes.
func (c *Copy) Alone() bool { return onlyVoter(c.Record.Replicas(), c.Self) }

func outdated(own, seen state.Epoch, inCharge bool) bool {
	return own.Recovery < seen.Recovery || inCharge && own.Before(seen)
}

func onlyVoter(replicas []state.Replica, self string) bool {
	return len(replicas) > 0 && !slices.ContainsFunc(replicas, func(r state.Replica) bool {
		return r.Voter != (r.ID == self)
	})
}
