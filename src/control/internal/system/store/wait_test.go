package store

import (
	"context"
	"errors"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

type result struct{ err error }

func (r result) Error() error { return r.err }

func TestAFailedBarrierIsLoggedAndRepeated(t *testing.T) {
	log, logged := logtest.NewNullLogger()
	results := []error{raft.ErrEnqueueTimeout, nil}
	barrier := func() raft.Future {
		next := result{results[0]}
		results = results[1:]
		return next
	}
	must(t, catchUp(t.Context(), barrier, logrus.NewEntry(log)))
	if len(results) != 0 || len(logged.AllEntries()) != 1 {
		t.Errorf("%d tries are left, and the log has %v", len(results), logged.AllEntries())
	}
}

// Raft blocks its caller while its queue is full.
func TestApplyEndsWithItsContext(t *testing.T) {
	blocked := make(chan struct{})
	defer close(blocked)
	ctx, cancel := context.WithCancel(t.Context())
	err := await(ctx, func() raft.Future {
		cancel()
		<-blocked
		return result{}
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a call that blocks gives %v", err)
	}

	s := newSystem(t, t.TempDir())
	defer s.Close()
	before := s.Status().LastIndex
	if err := s.Apply(ctx, join("late", "")); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller that has gone gives %v", err)
	}
	must(t, s.Apply(t.Context(), join("a", "")))
	if written := s.Status().LastIndex - before; written != 1 {
		t.Errorf("%d entries were written", written)
	}
}

func TestEveryCommandIsAnnounced(t *testing.T) {
	s := newSystem(t, t.TempDir())
	defer s.Close()
	closed := func(signal <-chan struct{}) bool {
		select {
		case <-signal:
			return true
		default:
			return false
		}
	}
	must(t, s.Apply(t.Context(), join("a", state.OnlyReplica)))
	changed, newOrders := s.Changed(), s.NewOrders()
	must(t, s.Apply(t.Context(), join("b", "")))
	if !closed(changed) || closed(newOrders) {
		t.Error("a report must wake those who wait for a change, and not every session")
	}
	must(t, s.Apply(t.Context(), state.Command{Kind: state.KindStop, Ranks: []state.Rank{0}}))
	testbed.WaitFor(t, "the sessions to be woken", func() bool { return closed(newOrders) })
}
