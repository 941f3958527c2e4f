package leader

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// memoryStore is a record without raft, whose writes can be made to fail.
type memoryStore struct {
	Store
	mu       sync.Mutex
	record   *state.Record
	changed  chan struct{}
	failures int // writes that are still to fail
	views    int
}

func (s *memoryStore) Apply(_ context.Context, c state.Command) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures > 0 {
		s.failures--
		return errors.New("the write failed")
	}
	c.Time = time.Now()
	s.record.Apply(c)
	close(s.changed)
	s.changed = make(chan struct{})
	return nil
}

func (s *memoryStore) Verify(context.Context) error { return nil }

func (s *memoryStore) View(read func(*state.Record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.views++
	read(s.record)
}

func (s *memoryStore) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// report has the one server say that its engine is in the given state.
func (s *memoryStore) report(t *testing.T, engine state.State) {
	t.Helper()
	report := &state.Report{
		Host: state.Host{
			ID: "a", Server: "a:1", Instance: "run", Contract: contract.Contract{contract.Provider: "ucx+all"},
		},
		Engines: []state.Engine{{State: engine}},
	}
	s.View(func(record *state.Record) {
		if len(record.Members) > 0 {
			report.Engines[0].Launch = record.Members[0].Launch
		}
	})
	if err := s.Apply(t.Context(), state.Command{Kind: state.KindReport, Report: report}); err != nil {
		t.Fatal(err)
	}
}

// newLeader leads a system with one joined rank, whose server has no session yet.
func newLeader(t *testing.T) (*Leader, *memoryStore) {
	store := &memoryStore{record: state.New(), changed: make(chan struct{})}
	store.report(t, state.Stopped)
	store.report(t, state.Joined)
	log, _ := logtest.NewNullLogger()
	return New(t.Context(), Config{Timeouts: DefaultTimeouts, Log: logrus.NewEntry(log)}, store), store
}

func TestALostHeartbeatIsRecordedAfterAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := newLeader(t)
		store.failures = 3
		go l.Run()
		time.Sleep(time.Minute)
		store.View(func(record *state.Record) {
			if got := record.Member(0).State; got != state.Unresponsive {
				t.Errorf("the record has the rank %s", got)
			}
		})
	})
}

func TestANewLeaderCallsARankJoinedOnlyOnceItsServerIsBack(t *testing.T) {
	for name, c := range map[string]struct {
		back, took time.Duration
		want       state.State
	}{
		"the server returns": {4 * time.Second, 4 * time.Second, state.Joined},
		"the server is dead": {time.Hour, DefaultTimeouts.Session, state.Unresponsive},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, _ := newLeader(t)
				defer time.AfterFunc(c.back, func() { _ = l.sessions.add(&session{}, state.Host{ID: "a"}) }).Stop()
				began := time.Now()
				result, err := l.Query(t.Context(), state.Query{})
				if err != nil || result.Members[0].State != c.want || time.Since(began) != c.took {
					t.Errorf("got %+v, %v after %v", result, err, time.Since(began))
				}
				started, err := l.Act(t.Context(), state.Action{Kind: state.KindStart}, state.Caller{})
				if err != nil || started.Ranks[0].Failed != (c.want != state.Joined) {
					t.Errorf("a start gave %+v, %v", started, err)
				}
			})
		})
	}
}

func TestARankIsNotGivenTwiceWhenOnlyAWaitingServerKnowsOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := newLeader(t)
		l.cfg.Replica = "leader"
		reportOf := func(name string, nextRank state.Rank) *state.Report {
			host := state.Host{ID: name, Server: name + ":1", Instance: "run"}
			return &state.Report{Host: host, Engines: make([]state.Engine, 1), NextRank: nextRank}
		}
		// The record has only the rank 0. This server has seen seven ranks, and needs one for a further engine.
		if err := (&session{Leader: l}).admit(reportOf("old", 7)); err == nil {
			t.Fatal("a new leader gave a rank at once")
		}
		time.Sleep(DefaultTimeouts.Session)
		newcomer, report := &session{Leader: l}, reportOf("new", 0)
		if err := errors.Join(newcomer.admit(report), newcomer.record(t.Context(), report)); err != nil {
			t.Fatal(err)
		}
		if got := store.record.Orders("new").Engines[0].Rank; got != 7 {
			t.Errorf("the new server got the rank %d, want 7", got)
		}
	})
}

func TestAStopWaitsWithoutPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, store := newLeader(t)
		results := make(chan state.ActionResult)
		go func() {
			result, _ := l.Act(t.Context(), state.Action{Kind: state.KindStop}, state.Caller{})
			results <- result
		}()
		synctest.Wait()
		var before, after int
		store.View(func(*state.Record) { before = store.views })
		time.Sleep(time.Minute)
		store.View(func(*state.Record) { after = store.views })
		if after != before+1 {
			t.Errorf("the record was read %d times while nothing changed", after-before-1)
		}

		stopped := time.Now()
		store.report(t, state.Stopped)
		if result := <-results; len(result.Ranks) != 1 || result.Err() != nil || time.Since(stopped) != 0 {
			t.Errorf("got %+v, %v after the report", result, time.Since(stopped))
		}
	})
}
