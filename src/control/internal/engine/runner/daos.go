package runner

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/daos"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
)

// daosReadyTimeout allows for an engine that takes seconds of CPU to start, and then waits for the system's leader.
const daosReadyTimeout = 2 * time.Minute

// makeDAOS turns a program into a daos_engine. It is given nothing of the config's storage, and not its log_file.
func (l *Processes) makeDAOS(program *supervisor.Program, launch Launch, announce func(supervisor.Address)) error {
	e := launch.Plan
	logFile := filepath.Join(l.stateDir, fmt.Sprintf("daos_engine.%d.log", e.Index))
	if configured := e.Lookup(logVariable); configured != "" {
		dir, err := folder.Own(filepath.Dir(configured), "log_file")
		if err != nil {
			return err
		}
		logFile = filepath.Join(dir, filepath.Base(configured))
	}
	// The engine would make its log readable by all.
	file, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE, 0o640)
	if err != nil {
		return folder.Unusable(err, "log_file")
	}
	file.Close()
	// The engine would write the auth key into its log, and no provider that it starts with uses the key.
	program.Env = slices.DeleteFunc(program.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == logVariable || name == plan.AuthKeyVariable
	})
	program.Env = append(program.Env, logVariable+"="+logFile)

	port, _ := strconv.ParseUint(e.Lookup("D_PORT"), 10, 16) // 0 if the engine chooses
	engine := daos.Engine{
		System: l.cfg.Name, Rank: launch.Rank, NUMANode: e.NUMANode, CPUs: len(e.CPUs),
		Address:        netip.AddrPortFrom(e.Fabric.Address.Addr(), uint16(port)),
		SocketDir:      l.path(e, "d"),
		ScratchDir:     filepath.Join(l.stateDir, fmt.Sprintf("daos_engine.%d.scratch", e.Index)),
		TelemetryIndex: daos.FreeTelemetryIndex(program.ID),
		Announce:       announce, Peers: launch.Peers, Log: program.Log, Redact: program.Redact,
	}
	program.Command = append(program.Command, engine.Arguments()...)
	program.Listen, program.ReadyTimeout = engine.Listen, daosReadyTimeout
	return nil
}
