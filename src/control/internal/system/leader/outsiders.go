package leader

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// outsiders are the servers of other systems that wait to be adopted. They are not in the
// record: each announces itself again after every search for its own system, also to a new leader.
type outsiders struct {
	mu      sync.Mutex
	waiting map[string]*outsider // by control address
}

type outsider struct {
	state.Outsider
	expires time.Time
	adopted bool
	joined  chan struct{}
}

// Announce notes an outsider, and reports whether an administrator has let it join.
func (l *Leader) Announce(announced state.Outsider) (adopted bool) {
	l.outsiders.mu.Lock()
	defer l.outsiders.mu.Unlock()
	o := l.outsiders.waiting[announced.Server]
	if o == nil || o.Outsider != announced || time.Now().After(o.expires) {
		o = &outsider{Outsider: announced, joined: make(chan struct{})}
		l.outsiders.waiting[announced.Server] = o
		l.cfg.Log.WithFields(logrus.Fields{"server": o.Server, "hostname": o.Hostname, "its_system_id": o.SystemID}).
			Warn("a server of another system waits to join this one: see dmg system query")
	}
	o.expires = time.Now().Add(3 * l.cfg.Timeouts.Search)
	return o.adopted
}

// joined takes a server off the list.
func (all *outsiders) joined(address string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if o := all.waiting[address]; o != nil {
		close(o.joined)
		delete(all.waiting, address)
	}
}

// list gives the outsiders in the order of their addresses.
func (all *outsiders) list() []*outsider {
	all.mu.Lock()
	defer all.mu.Unlock()
	var list []*outsider
	for address, o := range all.waiting {
		if time.Now().After(o.expires) {
			delete(all.waiting, address)
		} else {
			list = append(list, o)
		}
	}
	slices.SortFunc(list, func(a, b *outsider) int { return strings.Compare(a.Server, b.Server) })
	return list
}

// Adopt lets the outsiders on the given hosts join, or all of them, and waits for them.
func (l *Leader) Adopt(ctx context.Context, hosts string, caller state.Caller) (state.Adoption, error) {
	if err := l.verify(ctx); err != nil {
		return state.Adoption{}, err
	}
	ctx, cancel := AnswerInTime(ctx)
	defer cancel()
	chosen, absent, err := l.selectOutsiders(ctx, hosts)
	if err == nil && (hosts == "" || absent != "") {
		// A new leader has heard from all of them only once each has had time for a search.
		select {
		case <-time.After(time.Until(l.began.Add(l.cfg.Timeouts.Search + 2*l.cfg.Timeouts.Heartbeat))):
		case <-ctx.Done():
			return state.Adoption{}, ErrNotLeader
		}
		chosen, absent, err = l.selectOutsiders(ctx, hosts)
	}
	if err != nil {
		return state.Adoption{}, err
	}
	l.outsiders.mu.Lock()
	var addresses []string
	for _, o := range chosen {
		o.adopted, addresses = true, append(addresses, o.Server)
	}
	l.outsiders.mu.Unlock()
	l.cfg.Log.WithFields(logrus.Fields{"caller": caller.Name, "servers": addresses}).Info("asked to adopt")

	// One that still runs hears of it after its next search.
	ctx, giveUp := context.WithTimeout(ctx, 4*l.cfg.Timeouts.Search)
	defer giveUp()
	var result state.Adoption
	if !caller.Repeat { // they may have joined after the first try
		result.Absent = absent
	}
	for _, o := range chosen {
		select {
		case <-o.joined:
		case <-ctx.Done():
		case <-l.term.Done():
			return state.Adoption{}, errTermEnded
		}
		if isClosed(o.joined) {
			result.Joined = append(result.Joined, o.Outsider)
		} else {
			result.Waiting = append(result.Waiting, o.Outsider)
		}
	}
	return result, nil
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (l *Leader) selectOutsiders(ctx context.Context, hosts string) (chosen []*outsider, absent string, err error) {
	all := l.outsiders.list()
	if hosts == "" {
		return all, "", nil
	}
	index := hostIndex[*outsider]{}
	for _, o := range all {
		index.add(o, o.Hostname, o.Server)
	}
	return index.find(ctx, hosts)
}
