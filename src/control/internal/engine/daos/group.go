package daos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/proto/drpc"
)

// broadcastTime is how long a new group has to arrive over the fabric.
const broadcastTime = time.Second

// errGroupWentBack has the engine started again, since it ignores every group that is older than its own.
var errGroupWentBack = errors.New("it knows a later list of ranks than the system's recovered record")

// groupOf gives the ranks whose engines may be running. That includes those whose server is unresponsive or is
// stopping them, because an engine that finds itself left out kills itself.
func groupOf(version uint64, peers []state.EnginePeer) *drpc.GroupUpdate {
	group := &drpc.GroupUpdate{Version: uint32(version)}
	running := []state.State{state.Starting, state.Joined, state.Stopping, state.Unresponsive}
	for _, p := range peers {
		if p.RunNumber != 0 && slices.Contains(running, p.State) {
			member := &drpc.GroupUpdate_Member{Rank: uint32(p.Rank), Uri: p.URI, Incarnation: p.RunNumber}
			group.Members = append(group.Members, member)
		}
	}
	return group
}

// group gives the present group, or nil if it lacks this run of the engine.
func (s *session) group(incarnation uint64) (group *drpc.GroupUpdate, changed <-chan struct{}) {
	version, peers, changed := s.Peers()
	group = groupOf(version, peers)
	for _, member := range group.Members {
		if member.Rank == uint32(s.Rank) && member.Incarnation == incarnation {
			return group, changed
		}
	}
	return nil, changed
}

// awaitGroup waits for the first group that has this run of the engine.
func (s *session) awaitGroup(ctx context.Context, incarnation uint64) (*drpc.GroupUpdate, error) {
	for {
		group, changed := s.group(incarnation)
		if group != nil {
			return group, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// followGroup gives the engine each new group, and asks between those whether it still answers.
//
// An engine passes each group that it is given on to all members. If every server gave it, that would be a message
// for each pair of ranks, so only the lowest rank's does at once. The others do if their engine has not got it in time,
// as happens when a member is unreachable.
func (s *session) followGroup(ctx context.Context, engine client, incarnation uint64, joined *drpc.GroupUpdate) error {
	ping := time.NewTicker(engine.timeout / 3)
	defer ping.Stop()
	var (
		group   *drpc.GroupUpdate
		changed <-chan struct{}
		due     <-chan time.Time
		newest  = joined.Version
	)
	schedule := func() {
		group, changed = s.group(incarnation)
		due = time.After(broadcastTime)
		if group != nil && group.Members[0].Rank == uint32(s.Rank) {
			due = time.After(0)
		}
	}
	for schedule(); ; {
		if group != nil && group.Version < newest {
			return errGroupWentBack
		}
		newest = max(newest, group.GetVersion())
		var err error
		select {
		case <-changed:
			schedule()
		case <-due:
			err = s.updateGroup(ctx, engine, group)
		case <-ping.C:
			err = engine.call(ctx, drpc.Method_GROUP_STATUS, nil)
			if errors.Is(err, errRefused) { // DAOS 2.6 lacks the method, but says so
				err = nil
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// updateGroup gives the engine the group, unless it has it.
func (s *session) updateGroup(ctx context.Context, engine client, group *drpc.GroupUpdate) error {
	if group == nil {
		return nil
	}
	err := engine.call(ctx, drpc.Method_GROUP_STATUS, &drpc.GroupStatus{Version: group.Version})
	if !errors.Is(err, errRefused) {
		return err
	}
	s.Log.Debugf("giving daos_engine version %d of the group, with %d ranks", group.Version, len(group.Members))
	return engine.call(ctx, drpc.Method_GROUP_UPDATE, group)
}
