package member

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// peers holds a server's connections to other servers, itself included.
type peers struct {
	cfg  Config
	self *self

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

func newPeers(cfg Config, self *self) *peers {
	return &peers{cfg: cfg, self: self, conns: map[string]*grpc.ClientConn{}}
}

// dialOptions are those of every connection between servers.
func dialOptions(cfg Config) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithNoProxy(),
		// A replica that comes up is found within a heartbeat, however long it was away.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: cfg.Timeouts.Heartbeat,
			},
			MinConnectTimeout: 20 * time.Second,
		}),
		// A window that adapts would have gRPC follow every heartbeat with a ping.
		grpc.WithStaticConnWindowSize(1 << 20), grpc.WithStaticStreamWindowSize(64 << 10),
		// A connection that was cut is dropped rather than left to TCP's ever slower retries.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: cfg.Timeouts.Session}),
	}
}

func (p *peers) client(addr string) (pb.ReplicaClient, error) {
	if here := p.self.location(); addr == here.endpoint() || addr == here.addr {
		addr = selfAddr(p.cfg) // its own name may resolve to an address that it does not listen on
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns[addr] == nil {
		// Followers are asked only during a search, and need not keep a connection to every server.
		conn, err := rpc.Dial(addr, p.cfg.Identity, append(dialOptions(p.cfg), grpc.WithIdleTimeout(time.Minute))...)
		if err != nil {
			return nil, err
		}
		p.conns[addr] = conn
	}
	return pb.NewReplicaClient(p.conns[addr]), nil
}

// close drops all connections. Later calls make new ones.
func (p *peers) close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		err = errors.Join(err, conn.Close())
	}
	clear(p.conns)
	return err
}

// ask gets a server's status. With wait, one that does not lead first gives itself a moment to be elected.
func (p *peers) ask(ctx context.Context, addr string, wait bool) (state.PeerStatus, error) {
	client, err := p.client(addr)
	if err != nil {
		return state.PeerStatus{}, err
	}
	reply, err := client.FindLeader(ctx, &pb.FindLeaderRequest{
		Protocol: rpc.Protocol, Version: p.cfg.Version, System: p.cfg.System, NoWait: !wait,
	})
	if rpc.CodeOf(err) == rpc.CodeUnimplemented {
		err = errors.New("it is no server of this release of Railyard: check mgmt_svc_replicas")
	}
	if err == nil {
		err = rpc.CheckProtocol(reply.Protocol, reply.Version, p.cfg.Version)
	}
	if err != nil {
		return state.PeerStatus{}, err
	}
	return rpc.PeerStatusFromProto(reply), nil
}

// answer is what one server said when it was asked.
type answer struct {
	state.PeerStatus
	addr string
	err  error
}

// survey asks all of addrs at once, and waits for them up to a limit. It leaves out this server itself.
func (p *peers) survey(ctx context.Context, addrs []string, limit time.Duration) []answer {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	here := p.self.location()
	answers := make([]answer, len(addrs))
	var calls sync.WaitGroup
	for i, addr := range addrs {
		if addr == here.endpoint() || addr == here.addr {
			continue
		}
		calls.Go(func() {
			status, err := p.ask(ctx, addr, false)
			answers[i] = answer{PeerStatus: status, addr: addr, err: err}
		})
	}
	calls.Wait()
	return slices.DeleteFunc(answers, func(a answer) bool { return a.addr == "" || a.Process == p.self.process })
}
