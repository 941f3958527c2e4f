package runner

import (
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"path/filepath"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/logging"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
)

const logVariable = "D_LOG_FILE"

// Processes is the Launcher of a real server: it runs each engine as a supervised process.
type Processes struct {
	cfg      *config.Server
	stateDir string
	prefix   string          // of the paths of this server's sockets
	id       string          // of this server among those on the host
	logs     []*logrus.Entry // by engine
	metrics  *metrics.Metrics
}

// NewProcesses prepares the folders and logs of the planned engines.
func NewProcesses(cfg *config.Server, p plan.Plan, stateDir string, logs *logging.Logs, m *metrics.Metrics) (
	*Processes, error,
) {
	l := &Processes{cfg: cfg, stateDir: stateDir, metrics: m}
	if len(p.Engines) == 0 {
		return l, nil
	}
	dir, err := folder.Sockets(cfg)
	if err != nil {
		return nil, err
	}
	l.prefix = socketPrefix(dir, stateDir)
	for _, e := range p.Engines {
		logFile := e.Lookup(logVariable)
		if e.Config.Kind.V == config.DAOS {
			logFile = "" // it writes its own log
		}
		log, err := logs.ForEngine(e.Index, logFile)
		if err != nil {
			return nil, err
		}
		l.logs = append(l.logs, log)
		m.Engine(e.Index, string(supervisor.Stopped), false)
	}
	return l, nil
}

// TakeOver kills what an earlier server with this state folder left running, even for engines that do not start now.
// Call it before the first launch, and only with the folder locked: otherwise that server may still be alive.
func (l *Processes) TakeOver(log logrus.FieldLogger) error {
	// The path would not do, since containers on one host have different folders under one path.
	var stat unix.Stat_t
	if err := unix.Stat(l.stateDir, &stat); err != nil {
		return fmt.Errorf("the state folder %s: %w", l.stateDir, err)
	}
	l.id = fmt.Sprint(stat.Dev, ":", stat.Ino)
	var ids []string
	for index := range config.MaxEngines {
		ids = append(ids, l.engineID(index))
	}
	if killed := supervisor.KillLeftovers(ids...); killed > 0 {
		log.WithField("processes", killed).Warn("killed what was left of the engines of an earlier server")
	}
	return nil
}

// PeersFile is where the engines expect the list of ranks. It is empty without engines.
func (l *Processes) PeersFile() string {
	if l.prefix == "" {
		return ""
	}
	return l.prefix + ".peers.json"
}

func (l *Processes) engineID(index int) string { return fmt.Sprint(l.id, ":", index) }

func (l *Processes) path(e plan.Engine, ending string) string {
	return socketPath(l.prefix, e.Index, ending)
}

// socketPrefix differs for each server, since servers may share a socket_dir but never a state folder.
func socketPrefix(dir, stateDir string) string {
	return filepath.Join(dir, fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(stateDir))))
}

func socketPath(prefix string, index int, ending string) string {
	return fmt.Sprintf("%s.%d.%s", prefix, index, ending)
}

// Run keeps one engine running.
func (l *Processes) Run(ctx context.Context, launch Launch, report func(supervisor.Status)) error {
	e := launch.Plan
	program := l.program(launch)
	var restarts int // the supervisor never reports while a handshake announces
	if e.Config.Kind.V == config.DAOS {
		announce := func(address supervisor.Address) {
			report(supervisor.Status{State: supervisor.Starting, Address: address, Restarts: restarts})
		}
		if err := l.makeDAOS(&program, launch, announce); err != nil {
			return err
		}
	}
	return supervisor.Run(ctx, program, func(status supervisor.Status) {
		restarts = status.Restarts
		l.metrics.Engine(e.Index, string(status.State), status.State == supervisor.Restarting)
		if status.Address.URI == "" {
			status.Address.URI = plannedURI(e)
		}
		report(status)
		switch {
		case status.State == supervisor.Ready:
			program.Log.WithFields(logrus.Fields{
				"provider": e.Fabric.Provider.Name, "devices": e.Fabric.Domain(), "pid": status.PID,
			}).Info("engine ready")
		case status.Reason != "":
			program.Log.WithField("reason", status.Reason).Warn("engine ", status.State)
		default:
			program.Log.Info("engine ", status.State)
		}
	})
}

func (l *Processes) program(launch Launch) supervisor.Program {
	e := launch.Plan
	program := supervisor.Program{
		Command: e.Config.Command.V, Env: append(e.Environ(), fmt.Sprint("RAILYARD_RANK=", launch.Rank)),
		ID: l.engineID(e.Index), CPUs: e.CPUs, NUMANode: e.NUMANode, Kill: launch.Kill,
		Log: l.logs[e.Index].WithField("rank", launch.Rank), Secrets: e.Secrets(),
	}
	program.Env = append(program.Env, "RAILYARD_PEERS="+l.PeersFile())
	if address := e.Fabric.Address; address.IsValid() {
		program.Env = append(program.Env, "RAILYARD_IP="+address.Addr().String())
	}
	builtin := len(program.Command) == 0
	if builtin {
		program.Command = []string{"/proc/self/exe", "engine"}
	}
	if builtin || e.Config.Notify {
		program.NotifySocket = l.path(e, "ready")
	}
	program.Command = plan.ExpandCommand(program.Command, program.Environ())
	return program
}

// plannedURI is where an engine that does not tell its address was told to listen, in DAOS's form.
// It is empty if the engine chooses its own port.
func plannedURI(e plan.Engine) string {
	port := e.Lookup("D_PORT")
	if port == "" || port == "0" {
		return ""
	}
	where := e.Fabric.Link.Name
	if address := e.Fabric.Address; address.IsValid() {
		where = address.Addr().String()
	}
	return e.Fabric.Provider.Name + "://" + net.JoinHostPort(where, port)
}
