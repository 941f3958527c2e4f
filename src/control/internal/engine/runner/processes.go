package server

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/endpoint"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// maxSocketPath is what fits in a sockaddr_un.
const maxSocketPath = 107

// engine runs one planned engine whenever the system says so.
type engine struct {
	plan.Engine
	server   *server
	log      *logrus.Entry
	sockets  string // the path of its sockets, less their ending
	launched bool
}

func (s *server) engines(stateDir string) ([]runner.Engine, error) {
	var engines []runner.Engine
	for _, planned := range s.plan.Engines {
		dir, err := socketDir(s.cfg)
		if err != nil {
			return nil, err
		}
		// Servers may share a socket_dir, but never a state folder.
		e := &engine{Engine: planned, server: s, sockets: filepath.Join(dir, fmt.Sprintf("%08x.%d", crc32.ChecksumIEEE([]byte(stateDir)), planned.Index))}
		if len(e.sockets+".ready") > maxSocketPath {
			return nil, fmt.Errorf("%s is too long for the path of a socket; set a shorter socket_dir", dir)
		}
		if e.log, err = s.engineLog(e.Index, e.Lookup("D_LOG_FILE")); err != nil {
			return nil, err
		}
		s.metrics.Engine(e.Index, string(supervisor.Stopped), false)
		engines = append(engines, runner.Engine{Interface: e.Fabric.Link.Name, Run: e.run})
	}
	return engines, nil
}

func (e *engine) builtin() bool { return len(e.Config.Command.V) == 0 }

// run supervises a copy of the engine that has a fresh plan.
func (e *engine) run(ctx context.Context, rank state.Rank, kill <-chan struct{}, report func(runner.Status)) error {
	planned, done, err := e.replan(ctx)
	if err != nil {
		if err = ignoreCancel(ctx, err); err != nil {
			e.log.WithField("reason", err).Error("engine not started")
		}
		return err
	}
	defer done()
	fresh := *e
	fresh.Engine = planned
	return fresh.supervise(ctx, rank, kill, report)
}

func (e *engine) supervise(ctx context.Context, rank state.Rank, kill <-chan struct{}, report func(runner.Status)) error {
	program := supervisor.Program{
		Command: e.Config.Command.V, Env: append(e.Environ(), fmt.Sprint("RAILYARD_RANK=", rank)),
		Kill: kill, CPUs: e.CPUs, NUMANode: e.NUMANode, Log: e.log.WithField("rank", rank), Secrets: []string{e.Lookup(plan.AuthKeyVariable)},
	}
	if e.builtin() {
		program.Command = []string{"/proc/self/exe", "engine"}
		program.Env = append(program.Env, "RAILYARD_SOCKET="+e.socket())
		e.server.traffic.AddEngine(rank, e.socket())
	}
	if e.builtin() || e.Config.Notify {
		program.NotifySocket = e.sockets + ".ready"
	}
	return supervisor.Run(ctx, program, func(status supervisor.Status) {
		e.server.metrics.Engine(e.Index, string(status.State), status.State == supervisor.Restarting)
		switch {
		case status.State == supervisor.Ready:
			program.Log.WithFields(logrus.Fields{"provider": e.Fabric.Provider.Name, "devices": e.Fabric.Domain(), "pid": status.PID}).Info("engine ready")
		case status.Reason != "":
			program.Log.WithField("reason", status.Reason).Warn("engine ", status.State)
		default:
			program.Log.Info("engine ", status.State)
		}
		if status.State != supervisor.Stopped && status.State != supervisor.Failed {
			report(e.describe(ctx, status))
		}
	})
}

// describe adds the addresses that a built-in engine really has.
func (e *engine) describe(ctx context.Context, status supervisor.Status) runner.Status {
	described := runner.Status{Ready: status.State == supervisor.Ready, Reason: status.Reason, Restarts: status.Restarts, URI: e.uri()}
	if !described.Ready || !e.builtin() {
		return described
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	own, err := endpoint.Describe(ctx, e.socket())
	if err != nil {
		return runner.Status{Reason: "the engine does not tell its address: " + err.Error(), Restarts: status.Restarts}
	}
	if described.URI, described.Address = own.GetUri(), own.GetNetAddress(); !e.server.cfg.Fabric.NetOnlyAddresses {
		described.Address = own.GetFullAddress()
	}
	return described
}

func (e *engine) socket() string { return e.sockets + ".sock" }

// uri is where the engine is meant to listen, in DAOS's form.
func (e *engine) uri() string {
	where := e.Fabric.Link.Name
	if address := e.Fabric.Address; address.IsValid() {
		where = address.Addr().String()
	}
	return e.Fabric.Provider.Name + "://" + net.JoinHostPort(where, cmp.Or(e.Lookup("D_PORT"), "0"))
}
