// Package mgmt makes a server part of a system. Every server joins, obeys the
// leader's orders for its engines and forwards management calls; a replica also
// keeps the record and may lead.
package mgmt

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Config is a server's place in its system.
type Config struct {
	System      string
	StateDir    string
	Port        uint16     // the control port
	ControlAddr netip.Addr // the only address that the server listens on, if it has control_iface
	Replicas    []string   // each as host:port; with none, this server is the only one
	Hostname    string
	Version     string // of this program, as 1.2.3 or 1.2.3-tag
	Dial        []grpc.DialOption
	Log         *logrus.Entry

	ClientEnv []string // client_env_vars, less the shared settings
	Engines   Engines
}

// Service is one server's part in the system.
type Service struct {
	cfg      Config
	place    place
	lock     *os.File
	replicas *replicas
	replica  *replica // nil unless this server is one
	engines  Engines
	joined   atomic.Bool // a leader has answered
	standing atomic.Pointer[check.Standing]
}

// Open locks the state folder and, on a replica, opens the record.
func Open(ctx context.Context, cfg Config) (*Service, error) {
	place, err := locate(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// As a plain member under another address, it would get new ranks and leave the system a replica short.
	if was := store.Self(cfg.StateDir); place.name == "" && was != "" && was != store.Sole {
		return nil, fmt.Errorf("this server is the replica %s, but mgmt_svc_replicas names none of this host's addresses now: "+
			"bring that address up or correct the list; to retire the replica, move %s away", was, filepath.Join(cfg.StateDir, "record"))
	}
	s := &Service{cfg: cfg, place: place, engines: cfg.Engines}
	s.standing.Store(new(check.Standing))
	if s.lock, err = store.Lock(cfg.StateDir); err != nil {
		return nil, err
	}
	dial := append(slices.Clip(cfg.Dial),
		grpc.WithNoProxy(),
		// A replica that comes up is found within a second, however long it was away.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
		// A connection that was cut is dropped rather than left to TCP's ever slower retries.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: patience}))
	s.replicas = &replicas{system: cfg.System, place: place, dial: dial, conns: map[string]*grpc.ClientConn{}}
	if place.name != "" {
		record, err := store.Open(store.Config{Dir: cfg.StateDir, System: cfg.System, Replicas: place.names(), Self: place.name, Dial: dial, Log: cfg.Log})
		if err != nil {
			return nil, errors.Join(err, s.lock.Close())
		}
		s.replica = newReplica(cfg, place, record)
	}
	return s, nil
}

// Register adds the management service, and on a replica the services that only servers may call.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	mgmtpb.RegisterMgmtSvcServer(server, front{Service: s})
	if s.replica != nil {
		pb.RegisterReplicaServer(server, s.replica)
		s.replica.store.Register(server)
	}
}

// Run joins the system and runs the engines as ordered. When ctx ends it stops
// them and tells the leader, so the gRPC server must outlast it.
func (s *Service) Run(ctx context.Context) error {
	linked, unlink := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer unlink()
	if s.replica != nil {
		tasks.Go(func() { s.replica.store.Lead(linked, s.replica.lead) })
	}
	left := make(chan error, 1)
	tasks.Go(func() { left <- s.attend(linked) })

	select {
	case err := <-left:
		s.engines.ShutDown()
		return err
	case <-ctx.Done():
	}
	s.engines.ShutDown()
	if !s.joined.Load() {
		return nil
	}
	select {
	case <-left:
	case <-time.After(farewell):
		s.cfg.Log.Warn("could not tell the system that this server stops; its ranks will show as unresponsive")
	}
	return nil
}

// Close frees the state folder. Call it after Run has returned.
func (s *Service) Close() error {
	var err error
	if s.replica != nil {
		err = s.replica.store.Close()
	}
	return errors.Join(err, s.replicas.close(), s.lock.Close())
}

// Raft gives this replica's view of raft. It reports false on a server that is not a replica.
func (s *Service) Raft() (store.Status, bool) {
	if s.replica == nil {
		return store.Status{}, false
	}
	return s.replica.store.Status(), true
}

// Standing is what this server knows of its place in the system, without asking anyone.
func (s *Service) Standing() check.Standing {
	standing := *s.standing.Load()
	if s.replica == nil {
		return standing
	}
	if office, _ := s.replica.current(); office != nil { // any other replica's record may lag
		s.replica.store.View(func(record *state.Record) { standing.Unjoined = record.Unjoined() })
	}
	return standing
}

// Members asks the leader for the members with the given ranks or hosts, or for all.
func (s *Service) Members(ctx context.Context, ranks, hosts string) (*mgmtpb.SystemQueryResp, error) {
	return front{Service: s}.SystemQuery(ctx, &mgmtpb.SystemQueryReq{Ranks: ranks, Hosts: hosts})
}
