package server

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/logging"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
)

// What keeps a server from starting, besides its config, its certificates and its plan.
const (
	codePort  finding.Code = "port-unavailable"
	codeState finding.Code = "state-unusable"
)

// Preflight finds what would keep a server from starting, apart from its plan. It changes nothing.
// It differs from a start only in the cases that docs/reference/checks.md lists.
func Preflight(ctx context.Context, cfg *config.Server) finding.List {
	findings := checkCertificates(cfg)
	address, err := controlAddress(cfg)
	if err != nil {
		findings.AddError(err)
		return findings
	}
	running := findRunning(ctx, cfg, address)
	if !running.hasPort {
		findings.AddError(tryPort(address, cfg.Port, "port"))
	}
	if !running.hasTelemetryPort {
		findings.AddError(tryPort(address, cfg.TelemetryPort.V, "telemetry_port"))
	}
	if !running.ofOtherUser { // or this user's rights to the folders say nothing
		findings.Add(checkFolders(ctx, cfg, address)...)
	}
	return findings
}

func checkCertificates(cfg *config.Server) finding.List {
	if cfg.Path == "" || cfg.Transport.Insecure {
		return nil
	}
	if errors.Is(unix.Access(cfg.Transport.Key, unix.R_OK), fs.ErrPermission) {
		return finding.List{finding.New(finding.Info, security.CodeCertificate,
			"the certificates were not judged, because this user may not read %s", cfg.Transport.Key).
			WithFix("run the check as the server's user")}
	}
	id, err := security.Load(cfg.Transport, security.Server)
	findings := id.Check(time.Now())
	findings.AddError(err)
	return findings
}

// checkResources tries the ports, folders and stored state that a start needs, and takes none of them.
func checkResources(ctx context.Context, cfg *config.Server, address netip.Addr) finding.List {
	var findings finding.List
	findings.AddError(tryPort(address, cfg.Port, "port"))
	findings.AddError(tryPort(address, cfg.TelemetryPort.V, "telemetry_port"))
	return append(findings, checkFolders(ctx, cfg, address)...)
}

// tryPort passes the port 0, which stands for none.
func tryPort(address netip.Addr, port uint16, key string) error {
	if port == 0 {
		return nil
	}
	listener, err := listen(address, port, key)
	if err != nil {
		return err
	}
	return listener.Close()
}

func checkFolders(ctx context.Context, cfg *config.Server, address netip.Addr) finding.List {
	var findings finding.List
	findings.AddError(logging.Check(cfg.LogFile, "control_log_file"))
	findings.Add(runner.Preflight(cfg)...)
	if err := folder.CheckState(cfg); err != nil {
		findings.AddError(err)
		return findings
	}
	err := member.Preflight(ctx, member.Config{
		System: cfg.Name, StateDir: folder.StatePath(cfg), Port: cfg.Port, ControlAddr: address, Replicas: cfg.Replicas,
	})
	if err != nil {
		findings.Add(finding.New(finding.Error, codeState, "%v", err).WithFix("daos_server ms status  # shows the state"))
	}
	return findings
}
