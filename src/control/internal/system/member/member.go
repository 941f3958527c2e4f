// Package member makes a server part of a system. Every server finds the leader, holds a session with it,
// passes its orders to the engines and forwards administrators' calls. On a replica it also keeps the record open.
package member

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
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
	Replicas    []string   // mgmt_svc_replicas, each as host:port; with none, this server is the only one
	Hostname    string
	Version     string             // of this program, as 1.2.3 or 1.2.3-tag
	Identity    *security.Identity // nil without TLS
	Log         *logrus.Entry
	Timeouts    leader.Timeouts // leader.DefaultTimeouts if not set

	ClientEnv []string // client_env_vars, less the shared settings
	Engines   Engines
}

// Member is one server's part in the system.
type Member struct {
	cfg      Config
	location location
	lock     *os.File
	peers    *peers
	replica  *replica
	joined   atomic.Bool // a leader has answered
	standing atomic.Pointer[state.Standing]
}

// Open locks the state folder and, on a replica, opens the record.
func Open(ctx context.Context, cfg Config) (*Member, error) {
	if cfg.Timeouts == (leader.Timeouts{}) {
		cfg.Timeouts = leader.DefaultTimeouts
	}
	location, err := locate(ctx, cfg)
	if err != nil {
		return nil, err
	}
	// As a plain member under another address, it would get new ranks and leave the system a replica short.
	if was := store.Self(cfg.StateDir); location.name == "" && was != "" && was != store.OnlyReplica {
		return nil, fmt.Errorf("this server is the replica %s, but mgmt_svc_replicas names none of this host's "+
			"addresses now: bring that address up or correct the list; to retire the replica, move %s away",
			was, filepath.Join(cfg.StateDir, "record"))
	}
	m := &Member{cfg: cfg, location: location, peers: newPeers(cfg, location)}
	m.standing.Store(new(state.Standing))
	if m.lock, err = store.Lock(cfg.StateDir); err != nil {
		return nil, err
	}
	if m.replica, err = openReplica(cfg, location); err != nil {
		return nil, errors.Join(err, m.lock.Close())
	}
	return m, nil
}

// Register adds the services for administrators, and those that only servers may call.
func (m *Member) Register(server grpc.ServiceRegistrar) {
	mgmtpb.RegisterMgmtSvcServer(server, adminService{Member: m})
	pb.RegisterReplicaServer(server, peerService{Member: m})
	store.Register(server, m.replica.openStore)
}

// Run joins the system and runs the engines as ordered. When ctx ends it stops
// them and tells the leader, so the gRPC server must outlast it.
func (m *Member) Run(ctx context.Context) error {
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()
	tasks.Go(func() { m.replica.run(background) })
	left := make(chan error, 1)
	tasks.Go(func() { left <- m.joinLoop(background) })

	select {
	case err := <-left:
		m.cfg.Engines.ShutDown()
		return err
	case <-ctx.Done():
	}
	m.cfg.Engines.ShutDown()
	if !m.joined.Load() {
		return nil
	}
	select {
	case <-left:
	case <-time.After(m.cfg.Timeouts.Leave):
		m.cfg.Log.Warn("could not tell the system that this server stops; its ranks will show as unresponsive")
	}
	return nil
}

// Close frees the state folder. Call it after Run has returned.
func (m *Member) Close() error {
	return errors.Join(m.replica.close(), m.peers.close(), m.lock.Close())
}

// Raft gives this replica's view of raft. It reports false on a server that is not a replica.
func (m *Member) Raft() (store.Status, bool) {
	open := m.replica.openStore()
	if open == nil {
		return store.Status{}, false
	}
	return open.Status(), true
}

// Standing is what this server knows of its place in the system, without asking anyone.
func (m *Member) Standing() state.Standing {
	standing := *m.standing.Load()
	if leading, _ := m.replica.leader(); leading != nil { // any other replica's record may lag
		standing.Unjoined = leading.Unjoined()
	}
	return standing
}
