package runner

import (
	"path/filepath"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/daos"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/logging"
)

// Preflight finds the engines' sockets and log files that could not be made. It creates nothing.
func Preflight(cfg *config.Server) finding.List {
	var findings finding.List
	parent := folder.SocketsParent(cfg)
	dir, _ := filepath.Abs(filepath.Join(parent, "railyard"))
	prefix := socketPrefix(dir, "")
	for i, e := range cfg.Engines {
		findings.AddError(folder.Check(parent, "socket_dir"))
		longest := socketPath(prefix, i, "ready")
		if e.Kind.V == config.DAOS {
			longest = filepath.Join(socketPath(prefix, i, "d"), daos.LongestSocket)
		}
		if len(longest) > supervisor.MaxSocketPath {
			findings.Add(finding.New(finding.Error, folder.CodeUnusable, "%s is too long for the path of a socket", dir).
				WithFix("set a shorter socket_dir"))
		}
		logFile := e.LogFile.V
		for _, v := range e.Env {
			if v.Name == logVariable {
				logFile = v.Value
			}
		}
		findings.AddError(logging.Check(logFile, "log_file"))
	}
	return findings
}
