package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// peers holds a server's connections to the replicas, itself included.
type peers struct {
	cfg      Config
	location location

	mu    sync.Mutex
	conns map[string]*grpc.ClientConn
}

func newPeers(cfg Config, location location) *peers {
	return &peers{cfg: cfg, location: location, conns: map[string]*grpc.ClientConn{}}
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
		// A connection that was cut is dropped rather than left to TCP's ever slower retries.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: cfg.Timeouts.Session}),
	}
}

func (p *peers) client(addr string) (pb.ReplicaClient, error) {
	if addr == p.location.entry {
		addr = p.location.addr // its own name may resolve to an address that it does not listen on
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

func (p *peers) close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		err = errors.Join(err, conn.Close())
	}
	return err
}

func (p *peers) ask(ctx context.Context, addr string, noWait bool) (state.PeerStatus, error) {
	client, err := p.client(addr)
	if err != nil {
		return state.PeerStatus{}, err
	}
	reply, err := client.FindLeader(ctx, &pb.FindLeaderRequest{
		Protocol: rpc.Protocol, Version: p.cfg.Version,
		System: p.cfg.System, NoWait: noWait, ReplicaCount: uint32(len(p.location.replicas)),
	})
	if rpc.CodeOf(err) == rpc.CodeUnimplemented {
		err = errors.New("not a Railyard replica: check mgmt_svc_replicas there")
	}
	if err != nil {
		return state.PeerStatus{}, err
	}
	return rpc.PeerStatusFromProto(reply), rpc.CheckProtocol(reply.Protocol, reply.Version, p.cfg.Version)
}

// findLeader asks all replicas at once, so that one that hangs costs no time.
func (p *peers) findLeader(ctx context.Context) (pb.ReplicaClient, state.PeerStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeouts.Search)
	defer cancel()
	var (
		leader   string
		status   state.PeerStatus
		found    sync.Once
		searches sync.WaitGroup
		problems = make([]string, len(p.location.replicas))
	)
	for i, addr := range p.location.replicas {
		searches.Go(func() {
			problem := "no answer"
			retry := newRetrier(p.cfg.Timeouts.Heartbeat)
			for target := addr; ; {
				reply, err := p.ask(ctx, target, false)
				switch {
				case err == nil && reply.Leading:
					found.Do(func() { leader, status = target, reply })
					cancel()
				case err == nil && target == addr && reply.Leader != "" &&
					!slices.Contains(p.location.replicas, reply.Leader):
					target = reply.Leader // this server's list lacks the leader, or spells it differently
					continue
				case err == nil:
					problem = "up, but not elected"
					if target == addr {
						continue // the replica has already waited
					}
				case ctx.Err() == nil && rpc.CodeOf(err) != rpc.CodeTimeout:
					problem = cause(err)
				}
				target = addr
				if !retry.wait(ctx) {
					problems[i] = addr + ": " + problem
					return
				}
			}
		})
	}
	searches.Wait()
	if !status.Leading {
		return nil, status, noQuorum(fmt.Sprintf("the system has no quorum: it needs %d of its %d replicas (%s)",
			len(problems)/2+1, len(problems), strings.Join(problems, "; ")))
	}
	client, err := p.client(leader)
	return client, status, err
}

func noQuorum(cause string) error {
	return finding.New(finding.Error, state.CodeNoQuorum, "%s", cause).
		WithFix("bring back a majority of mgmt_svc_replicas, or correct that list; running engines are not affected")
}

// down lists those of addrs that do not answer as a working replica.
func (p *peers) down(ctx context.Context, addrs []string) []string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	down := slices.Clone(addrs)
	var probes sync.WaitGroup
	for i, addr := range addrs {
		probes.Go(func() {
			if _, err := p.ask(ctx, addr, true); err == nil {
				down[i] = ""
			}
		})
	}
	probes.Wait()
	return slices.DeleteFunc(down, func(addr string) bool { return addr == "" })
}
