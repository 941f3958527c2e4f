package member

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// self is who this server is: its address, and what it remembers of its system.
type self struct {
	cfg     Config
	moved   bool        // it was started at another address than the one from which it last joined
	place   string      // see store.Place
	process string      // differs for each run of the server
	joined  atomic.Bool // a leader has answered in this run

	mu     sync.Mutex
	here   location
	latest state.Membership // empty while it belongs to no system that has anything to lose

	stored   state.Membership // what the state folder has; only the join loop writes there
	storedAt time.Time
}

// loadSelf changes nothing. Record is the one in the state folder, if there is one.
func loadSelf(ctx context.Context, cfg Config, record *store.Copy) (*self, error) {
	membership, err := store.ReadMembership(cfg.StateDir)
	if err != nil {
		return nil, err
	}
	if record != nil && record.Established() {
		if record.System != cfg.System {
			return nil, fmt.Errorf("the system record in %s/record belongs to the system %q, not to %q: "+
				"correct name, or give this server another control_metadata.path", cfg.StateDir, record.System, cfg.System)
		}
		if membership.SystemID != "" && membership.SystemID != record.SystemID {
			return nil, fmt.Errorf("the record in %[1]s/record is that of the system %[2]s, but this server has joined "+
				"the system %[3]s: move that record away, or move %[1]s/membership.json away to return to it",
				cfg.StateDir, record.SystemID, membership.SystemID)
		}
	}
	s := &self{cfg: cfg, place: store.Place(cfg.StateDir), process: rand.Text(), latest: membership, stored: membership}
	err = s.relocate(ctx)
	s.moved = membership.Address != "" && membership.Address != s.here.addr
	return s, err
}

func (s *self) location() location {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.here
}

func (s *self) membership() state.Membership {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// isUnlistedCopy reports whether the state folder was copied or carried to another address,
// and the config does not say that this server is a replica there.
func (s *self) isUnlistedCopy() bool {
	membership, here := s.membership(), s.location()
	elsewhere := membership.Address != "" && membership.Address != here.addr && membership.Place != s.place
	return elsewhere && len(s.cfg.Replicas) > 0 && here.entry == ""
}

// relocate looks for this server's address again.
func (s *self) relocate(ctx context.Context) error {
	here, err := locate(ctx, s.cfg, s.membership())
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.here = here
	return nil
}

// remember keeps what a leader has said, unless its system has nothing to lose yet.
func (s *self) remember(m state.Membership) error {
	if !m.Established() {
		return nil
	}
	return s.belongTo(m)
}

func (s *self) belongTo(m state.Membership) error {
	m.Place = s.place
	s.mu.Lock()
	s.latest = m
	s.mu.Unlock()
	// A thousand joins are not worth a thousand writes on every host, but they are on a replica.
	before := s.stored
	if m.Replica == "" && time.Since(s.storedAt) < 10*s.cfg.Timeouts.Heartbeat {
		before.NextRank = m.NextRank
	}
	if reflect.DeepEqual(before, m) {
		return nil
	}
	if err := store.WriteMembership(s.cfg.StateDir, m); err != nil {
		return err
	}
	s.stored, s.storedAt = m, time.Now()
	return nil
}
