package member

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// replica is this server's copy of the record, if it has one, and its terms as the leader.
type replica struct {
	cfg      Config
	location location
	store    *store.Store // nil unless this server is a replica

	mu      sync.Mutex
	leading *leader.Leader // nil unless it leads
	elected chan struct{}  // closed while it does
}

func openReplica(cfg Config, location location) (*replica, error) {
	r := &replica{cfg: cfg, location: location, elected: make(chan struct{})}
	if location.name == "" {
		return r, nil
	}
	var err error
	r.store, err = store.Open(store.Config{
		Dir: cfg.StateDir, System: cfg.System, Replicas: location.names(), Self: location.name,
		Dial: append(dialOptions(cfg), cfg.Identity.DialOption()), Log: cfg.Log, ElectionTimeout: cfg.Timeouts.Election,
	})
	return r, err
}

func (r *replica) openStore() *store.Store { return r.store }

func (r *replica) run(ctx context.Context) {
	if r.store != nil {
		r.store.Lead(ctx, r.lead)
	}
}

func (r *replica) close() error {
	if r.store == nil {
		return nil
	}
	return r.store.Close()
}

// lead runs for one term as the leader.
func (r *replica) lead(term context.Context) {
	holders := strings.Join(r.location.replicas, ", ")
	if r.location.name == store.OnlyReplica { // its list may be empty, or say localhost
		holders = fmt.Sprintf("%s alone, at %s", r.cfg.Hostname, r.location.addr)
	}
	l := leader.New(term, leader.Config{
		System: r.cfg.System, Version: r.cfg.Version, ClientEnv: r.cfg.ClientEnv, Holders: holders,
		Timeouts: r.cfg.Timeouts, Log: r.cfg.Log,
	}, r.store)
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

// leader gives the current term's leader if this replica leads, and a channel that is closed when it does.
func (r *replica) leader() (*leader.Leader, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leading, r.elected
}
