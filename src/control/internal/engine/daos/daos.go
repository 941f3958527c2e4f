// Package daos runs stock DAOS's daos_engine without formatted storage: it gives the engine a scratch folder,
// its rank and the list of the other ranks. Nothing that it uses belongs to a DAOS on the same host.
package daos

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// LongestSocket is the longest name of a socket in an engine's SocketDir.
const LongestSocket = "daos_engine_4194304.sock"

// Engine is one launch of a daos_engine.
type Engine struct {
	System   string
	Rank     state.Rank
	Address  netip.AddrPort // of its first port, which is 0 if the engine chooses
	NUMANode *int
	CPUs     int // of that node

	// Both folders are made for each run, and removed after it with all that they hold.
	SocketDir, ScratchDir string
	// TelemetryIndex is from FreeTelemetryIndex.
	TelemetryIndex int

	// Announce gets the address of each run before that is ready. The run goes on once Peers has the address.
	Announce func(supervisor.Address)
	// Peers gives the system's ranks, and a channel that is closed when they have changed.
	Peers func() (version uint64, peers []state.EnginePeer, changed <-chan struct{})

	// CallTimeout is how long the engine may leave a call unanswered until it counts as hung. Zero means 30 seconds.
	CallTimeout time.Duration
	Log         *logrus.Entry
	Redact      func(string) string // for what the engine says
}

// Arguments follow the engine's command. They ask for one target, no offload threads and no NVMe.
func (e Engine) Arguments() []string {
	arguments := []string{
		"-t", "1", "-x", "0", "-T", "1", "-r", "0", "-H", "0",
		"-g", e.System, "-d", e.SocketDir, "-s", e.ScratchDir, "-I", strconv.Itoa(e.TelemetryIndex),
	}
	// The engine pins its own threads, whatever CPUs it was started on. Given a node, it fails
	// unless that has three cores, which may be of two CPUs each.
	if e.NUMANode != nil && e.CPUs >= 6 {
		arguments = append(arguments, "-p", strconv.Itoa(*e.NUMANode))
	}
	return arguments
}

// Listen prepares one run.
func (e Engine) Listen() (supervisor.Handshake, error) {
	if err := checkPorts(e.Address); err != nil {
		return nil, err
	}
	e.cleanUp() // after a server that was killed
	for _, dir := range []string{e.SocketDir, e.ScratchDir} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			e.cleanUp()
			return nil, fmt.Errorf("making a folder for daos_engine: %w", err)
		}
	}
	listener, err := net.Listen(network, filepath.Join(e.SocketDir, "daos_server.sock"))
	if err != nil {
		e.cleanUp()
		return nil, fmt.Errorf("making the socket for daos_engine: %w", err)
	}
	return &session{Engine: e, listener: listener}, nil
}

// cleanUp removes what a run leaves behind. What stays shows as an error of the next run.
func (e Engine) cleanUp() {
	_ = os.RemoveAll(e.SocketDir)
	_ = os.RemoveAll(e.ScratchDir)
	removeTelemetry(e.TelemetryIndex)
}
