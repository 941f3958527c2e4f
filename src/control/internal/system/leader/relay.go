package leader

import (
	"context"
	"net"
	"slices"
	"sync"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

var (
	errNoSession = rpc.Errorf(rpc.CodeUnavailable,
		"the server is not in touch with the leader; check that daos_server runs there, or ask it directly with -l")
	errSessionEnded = rpc.Errorf(rpc.CodeUnavailable,
		"the server lost touch with the leader before it answered; check the host, or ask it directly with -l")
)

// Servers lists the system's servers, and gives the address of the leader's.
// A server that is gone and has no rank is left out, since nothing is expected of it.
func (l *Leader) Servers(ctx context.Context) (servers []state.ServerInfo, leader string, err error) {
	if err := l.verify(ctx); err != nil {
		return nil, "", err
	}
	for _, s := range l.servers() {
		if s.Displaced { // its last address is another server's now, and it must keep a row of its own
			_, port, _ := net.SplitHostPort(s.Server)
			s.Server = net.JoinHostPort(s.Hostname, port)
		}
		if s.Answers || len(s.Ranks) > 0 || s.Replica != "" {
			servers = append(servers, s)
		}
		if s.Replica == l.cfg.Replica {
			leader = s.Server
		}
	}
	if leader == "" { // a new leader's own server joins within a moment
		return nil, "", ErrNotLeader
	}
	sameAddress := func(a, b state.ServerInfo) bool { return a.Server == b.Server }
	return slices.CompactFunc(servers, sameAddress), leader, nil
}

// Relay passes a call down the session of the server at an address, and waits for its answer.
func (l *Leader) Relay(ctx context.Context, address string, call rpc.Call) ([]byte, error) {
	s := l.sessions.at(address)
	if s == nil {
		return nil, errNoSession
	}
	return s.relay.call(ctx, call)
}

// at gives the session of the server at an address, or nil.
func (all *sessions) at(address string) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byAddress[address]
}

// relay is the calls that are under way in one session.
type relay struct {
	outgoing chan *pb.RelayedCall // for the session to send
	ended    <-chan struct{}

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan<- *pb.RelayedAnswer
}

func newRelay(ended <-chan struct{}) *relay {
	return &relay{outgoing: make(chan *pb.RelayedCall), ended: ended, waiting: map[uint64]chan<- *pb.RelayedAnswer{}}
}

func (r *relay) call(ctx context.Context, call rpc.Call) ([]byte, error) {
	answer := make(chan *pb.RelayedAnswer, 1)
	id := r.expect(answer)
	defer r.take(id)
	message := rpc.RelayedCallToProto(ctx, id, call)
	for outgoing := r.outgoing; ; {
		select {
		case outgoing <- message:
			outgoing = nil
		case m := <-answer:
			return rpc.RelayedAnswerFromProto(m)
		case <-r.ended:
			return nil, errSessionEnded
		case <-ctx.Done():
			return nil, rpc.Decode(ctx.Err())
		}
	}
}

func (r *relay) expect(answer chan<- *pb.RelayedAnswer) (id uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	r.waiting[r.lastID] = answer
	return r.lastID
}

// take gives where the answer to a call goes, once. It is nil after that, and after the caller has given up.
func (r *relay) take(id uint64) chan<- *pb.RelayedAnswer {
	r.mu.Lock()
	defer r.mu.Unlock()
	answer := r.waiting[id]
	delete(r.waiting, id)
	return answer
}

// deliver never blocks, so that the session's heartbeats are not held up.
func (r *relay) deliver(m *pb.RelayedAnswer) {
	if answer := r.take(m.GetId()); answer != nil {
		answer <- m
	}
}
