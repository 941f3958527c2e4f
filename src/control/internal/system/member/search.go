package member

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// foundLeader is the end of a search.
type foundLeader struct {
	answer
	client  pb.ReplicaClient
	foreign bool // it leads another system, and this server's own has no leader
}

// search is one look for the leader.
type search struct {
	*Member
	own      state.PeerStatus
	answers  chan answer
	problems map[string]string // by each address that is being asked
	polls    sync.WaitGroup
}

// findLeader asks every replica that this server knows of at once, so that one that hangs costs no time.
func (m *Member) findLeader(ctx context.Context) (foundLeader, error) {
	s := &search{Member: m, own: m.replica.status(), answers: make(chan answer), problems: map[string]string{}}
	defer s.polls.Wait()
	ctx, cancel := context.WithTimeout(ctx, m.cfg.Timeouts.Search)
	defer cancel()
	known := m.replica.knownAddresses()
	for _, addr := range known {
		s.poll(ctx, addr)
	}
	var foreign *answer
	var giveUp <-chan time.Time
	ownAnswers := false // a replica of this server's system is up, so an election may be under way
	for {
		select {
		case a := <-s.answers:
			s.problems[a.addr] = s.problem(a)
			if s.problems[a.addr] == "" {
				return s.found(a, false)
			}
			if a.err == nil && s.isForeign(a) && a.Leading && foreign == nil {
				foreign, giveUp = &a, time.After(m.cfg.Timeouts.Heartbeat)
			}
			ownAnswers = ownAnswers || a.Replica != "" && !s.isForeign(a)
			s.followHints(ctx, a)
		case <-giveUp:
			if !ownAnswers {
				return s.found(*foreign, true)
			}
		case <-ctx.Done():
			if foreign != nil {
				return s.found(*foreign, true)
			}
			return foundLeader{}, s.noLeader(known)
		}
	}
}

func (s *search) found(a answer, foreign bool) (foundLeader, error) {
	client, err := s.peers.client(a.addr)
	return foundLeader{answer: a, client: client, foreign: foreign}, err
}

// poll keeps asking one server, unless it is being asked already.
func (s *search) poll(ctx context.Context, addr string) {
	if _, asking := s.problems[addr]; asking || addr == "" {
		return
	}
	s.problems[addr] = "no answer"
	s.polls.Go(func() {
		retry := newRetrier(s.cfg.Timeouts.Heartbeat)
		for wait := false; ; wait = true {
			status, err := s.peers.ask(ctx, addr, wait)
			if ctx.Err() != nil || rpc.CodeOf(err) == rpc.CodeTimeout {
				return
			}
			select {
			case s.answers <- answer{PeerStatus: status, addr: addr, err: err}:
			case <-ctx.Done():
			}
			// Any other server waits before it answers again.
			if (err != nil || status.Leading || wait && status.Problem != "") && !retry.wait(ctx) {
				return
			}
		}
	})
}

// followHints asks the servers that an answer names, as this server's own list may be out of date.
func (s *search) followHints(ctx context.Context, a answer) {
	hints := []string{a.Leader}
	if a.Replica == "" {
		hints = state.Voters(a.Replicas)
	}
	for _, addr := range hints {
		if !isLoopback(addr) || isLoopback(a.addr) { // another host's loopback is not ours
			s.poll(ctx, addr)
		}
	}
}

func (s *search) isForeign(a answer) bool {
	return s.own.Established && s.own.SystemID != "" && a.SystemID != "" && a.SystemID != s.own.SystemID
}

// problem says why an answer is not that of a leader to join, or is empty.
func (s *search) problem(a answer) string {
	switch {
	case a.err != nil:
		return cause(a.err)
	case s.isForeign(a):
		return "it belongs to another system"
	// While a new config goes round, one of its replicas may still run alone on the old one, or on none.
	case !a.Established && len(a.Replicas) == 1 && len(s.cfg.Replicas) > 1:
		return "it runs as a system of its own: restart it with the same mgmt_svc_replicas"
	case a.Problem != "":
		return a.Problem
	case !a.Leading:
		return "up, but not elected"
	case a.Epoch.Before(s.own.Epoch):
		return "its record is older than the one that this server has seen; " +
			"if it is the newest that is left, run `daos_server ms recover` there"
	}
	return ""
}

func (s *search) noLeader(known []string) error {
	var problems []string
	for _, addr := range known {
		problems = append(problems, addr+": "+s.problems[addr])
	}
	replicas := cmp.Or(len(state.Voters(s.own.Replicas)), len(known))
	return noQuorum(fmt.Sprintf("the system has no quorum: it needs %d of its %d replicas (%s)",
		replicas/2+1, replicas, strings.Join(problems, "; ")))
}

func noQuorum(cause string) error {
	return finding.New(finding.Error, state.CodeNoQuorum, "%s", cause).
		WithFix("bring back a majority of the replicas, or correct mgmt_svc_replicas. If they are lost for good, " +
			"run `daos_server ms recover` on one that still has the record. Engines keep running meanwhile")
}

// knownAddresses lists where the replicas are by the config, by this server's membership and by its record.
func (r *replica) knownAddresses() []string {
	here := r.self.location()
	addrs := slices.Clone(r.cfg.Replicas)
	for _, addr := range state.Voters(slices.Concat(r.self.membership().Replicas, r.status().Replicas)) {
		if !isLoopback(addr) || isLoopback(here.addr) {
			addrs = append(addrs, addr)
		}
	}
	if r.onDisk() != nil || len(r.cfg.Replicas) == 0 {
		addrs = append(addrs, cmp.Or(here.endpoint(), selfAddr(r.cfg)))
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}
