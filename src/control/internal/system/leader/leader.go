// Package leader is what the replica that leads does: it holds a session with
// every server, notices those that stop answering, and carries out administrators' calls.
package leader

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Store is the replicated record, as package store keeps it.
type Store interface {
	Apply(context.Context, state.Command) error
	Verify(context.Context) error
	View(func(*state.Record))
	Changed() <-chan struct{}
	NewOrders() <-chan struct{}
	Applied() uint64
	AddReplica(ctx context.Context, id string, voter bool) error
	RemoveReplica(ctx context.Context, id string) error
	HandOver(ctx context.Context, id string) error
}

// Config is what a leader needs beside the record.
type Config struct {
	System    string
	SystemID  string
	Recovery  uint64   // see state.Epoch
	Replica   string   // this one's id
	Version   string   // of this program
	ClientEnv []string // client_env_vars, less the shared settings
	Timeouts  Timeouts
	Log       *logrus.Entry

	// Ask gets the status of the server at an address.
	Ask func(ctx context.Context, address string) (state.PeerStatus, error)
}

// Leader lives for one term of leadership. Which servers are alive is known only
// here, in memory: the record hears of it when a server stops answering or comes back.
type Leader struct {
	cfg       Config
	term      context.Context // ends with the term
	store     Store
	began     time.Time
	newRanks  rankHold
	sessions  *sessions
	peers     *peerFeed
	outsiders outsiders
	changing  sync.Mutex // held while the replicas are changed
}

// ErrNotLeader sends the caller in search of the leader again. Nothing was changed.
var ErrNotLeader = rpc.Errorf(rpc.CodeNotLeader, "this replica does not lead the system")

// errTermEnded does so too, but after a change that may have taken effect.
var errTermEnded = rpc.Errorf(rpc.CodeUnavailable, "the leader changed meanwhile")

// New begins a term, which lasts until ctx ends. The record must be up to date.
func New(ctx context.Context, cfg Config, store Store) *Leader {
	l := &Leader{
		cfg: cfg, term: ctx, store: store, began: time.Now(),
		sessions: newSessions(cfg.Timeouts.Rejoin), peers: newPeerFeed(),
	}
	l.outsiders.waiting = map[string]*outsider{}
	store.View(func(record *state.Record) {
		if record.NextRank > 0 {
			l.newRanks.until = l.began.Add(cfg.Timeouts.Session)
		}
	})
	// A server must first notice that the old leader is gone.
	deadline := time.Now().Add(cfg.Timeouts.Session + cfg.Timeouts.Rejoin)
	for _, s := range l.servers() {
		if s.Answers {
			l.sessions.expect(s.ID, deadline)
		}
	}
	return l
}

// Run records the servers that stop answering and keeps the engines' list of peers, until the term ends.
func (l *Leader) Run() {
	var feed sync.WaitGroup
	defer feed.Wait()
	feed.Go(func() { l.peers.follow(l.term, l.store) })
	for {
		// While every server has a session, there is nothing to wake up for.
		var due <-chan time.Time
		closed := l.sessions.closed
		if l.sessions.missesAny() {
			due, closed = time.After(l.cfg.Timeouts.Heartbeat), nil
		}
		select {
		case <-due:
			l.markUnresponsive()
		case <-closed:
		case <-l.term.Done():
			return
		}
	}
}

// markUnresponsive forgets a server's deadline only once the record knows, so a failed write is made again.
func (l *Leader) markUnresponsive() {
	overdue := l.sessions.overdue()
	var news, addresses []string
	l.store.View(func(record *state.Record) {
		for _, id := range overdue {
			if s, _ := record.Server(id); s.Answers {
				news, addresses = append(news, id), append(addresses, s.Server)
			}
		}
	})
	if len(news) > 0 {
		if err := l.store.Apply(l.term, state.Command{Kind: state.KindUnresponsive, Servers: news}); err != nil {
			l.cfg.Log.WithError(err).Debug("could not record that servers have stopped answering")
			return
		}
		l.cfg.Log.WithField("servers", addresses).Warn("servers have stopped answering")
	}
	l.sessions.forget(overdue)
}

// verify makes sure that this replica still leads, so that what it reads next is not stale.
func (l *Leader) verify(ctx context.Context) error {
	if err := l.store.Verify(ctx); err != nil {
		return ErrNotLeader
	}
	return nil
}

// uncertain gives the error of a write, which may or may not take effect.
func uncertain(err error) error {
	if err == nil {
		return nil
	}
	return rpc.Errorf(rpc.CodeUnavailable, "%v", err)
}

// AnswerInTime ends a little before the caller gives up, so that it learns the cause rather than a timeout.
func AnswerInTime(ctx context.Context) (context.Context, context.CancelFunc) {
	wait := 5 * time.Minute
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = left - min(left/5, time.Second)
	}
	return context.WithTimeout(ctx, wait)
}

// BadRequest is the fault of a call that the administrator must correct.
func BadRequest(cause, fix string) error {
	return finding.New(finding.Error, state.CodeRequest, "%s", cause).WithFix("%s", fix)
}
