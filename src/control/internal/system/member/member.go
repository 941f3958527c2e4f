// Package member makes a server part of a system. Every server finds the leader, holds a session with it,
// passes its orders to the engines and forwards administrators' calls. On a replica it also keeps the record open.
package member

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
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
	Answer    rpc.Answerer // for the calls that administrators send through the leader; may be nil
}

// Member is one server's part in the system.
type Member struct {
	cfg        Config
	lock       *os.File
	self       *self
	peers      *peers
	replica    *replica
	joinStatus atomic.Pointer[state.JoinStatus]
	errored    erroredRanks
}

// Open locks the state folder and checks what it holds.
func Open(ctx context.Context, cfg Config) (*Member, error) {
	if cfg.Timeouts == (leader.Timeouts{}) {
		cfg.Timeouts = leader.DefaultTimeouts
	}
	if cfg.Answer == nil {
		cfg.Answer = answerNothing
	}
	cfg.Replicas = slices.Sorted(slices.Values(cfg.Replicas))
	lock, err := store.Lock(cfg.StateDir)
	if err != nil {
		return nil, err
	}
	m := &Member{cfg: cfg, lock: lock}
	m.joinStatus.Store(new(state.JoinStatus))
	if err := m.load(ctx); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return m, nil
}

func (m *Member) load(ctx context.Context) error {
	record, err := store.Read(m.cfg.StateDir)
	if err != nil {
		return err
	}
	if m.self, err = loadSelf(ctx, m.cfg, record); err != nil {
		return err
	}
	m.peers = newPeers(m.cfg, m.self)
	m.replica, err = newReplica(m.cfg, m.self, m.peers, record)
	return err
}

// Preflight says why Open would fail. It changes nothing, and does not judge a folder that a running server holds.
func Preflight(ctx context.Context, cfg Config) error {
	if store.InUse(cfg.StateDir) {
		return nil
	}
	record, err := store.Check(cfg.StateDir)
	if err == nil {
		_, err = loadSelf(ctx, cfg, record)
	}
	return err
}

// Register adds the services for administrators, and those that only servers may call.
func (m *Member) Register(server grpc.ServiceRegistrar) {
	mgmtpb.RegisterMgmtSvcServer(server, adminService{Member: m})
	pb.RegisterSystemServer(server, adminService{Member: m})
	pb.RegisterRelayServer(server, relayService{admin: adminService{Member: m}})
	pb.RegisterReplicaServer(server, peerService{Member: m})
	store.Register(server, m.replica.awaitStore)
}

// Run joins the system and runs the engines as ordered. When ctx ends it stops
// them and tells the leader, so the gRPC server must outlast it.
func (m *Member) Run(ctx context.Context) error {
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()
	failed, left := make(chan error, 1), make(chan struct{})
	tasks.Go(func() { failed <- m.replica.run(background) })
	tasks.Go(func() {
		defer close(left)
		m.joinLoop(background)
	})

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	m.cfg.Engines.ShutDown()
	if !m.self.joined.Load() {
		return err
	}
	select {
	case <-left:
	case <-time.After(m.cfg.Timeouts.Leave):
		m.cfg.Log.Warn("could not tell the system that this server stops; its ranks will show as unresponsive")
	}
	return err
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

// JoinStatus is what this server knows of its place in the system, without asking anyone.
func (m *Member) JoinStatus() state.JoinStatus {
	status := *m.joinStatus.Load()
	status.Findings = slices.Concat(status.Findings, m.errored.findings())
	if leading, _ := m.replica.leader(); leading != nil { // any other replica's record may lag
		status.Unjoined = leading.Unjoined()
		if outsiders := leading.Outsiders(); outsiders != nil {
			status.Findings.Add(state.OutsidersFinding(outsiders))
		}
		for _, shared := range leading.SharedHostnames() {
			status.Findings.Add(shared.Finding())
		}
	}
	return status
}
