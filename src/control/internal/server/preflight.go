package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/logging"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// What keeps a server from starting, besides its config, its certificates and its plan.
const (
	codePort  finding.Code = "port-unavailable"
	codeState finding.Code = "state-unusable"
)

// Preflight finds what would keep a server from starting, apart from its plan. It changes nothing.
// It differs from a start only in the cases that docs/checks.md lists.
func Preflight(ctx context.Context, cfg *config.Server) finding.List {
	findings := checkCertificates(cfg)
	address, err := controlAddress(cfg)
	if err != nil {
		findings.AddError(err)
		return findings
	}
	problems := checkResources(ctx, cfg, address)
	switch {
	case problems == nil:
	case store.InUse(folder.StatePath(cfg)):
		// The ports are that server's. Its folders are still judged, since its next start needs them.
		findings.Add(slices.DeleteFunc(problems, func(f finding.Finding) bool { return f.Code == codePort })...)
	case serverListens(ctx, address, cfg.Port):
		// It is stock DAOS's or another user's, so this user's rights to its folders say nothing.
	default:
		findings.Add(problems...)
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
	tryPort := func(port uint16, key string) {
		listener, err := listen(address, port, key)
		findings.AddError(err)
		if err == nil {
			listener.Close()
		}
	}
	tryPort(cfg.Port, "port")
	if cfg.TelemetryPort.V != 0 {
		tryPort(cfg.TelemetryPort.V, "telemetry_port")
	}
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

// serverListens reports whether a daos_server, ours or stock DAOS's, has the control port of this host.
// It only greets the program there: with TLS a server shows a certificate for "server", and without it speaks HTTP/2.
func serverListens(ctx context.Context, address netip.Addr, port uint16) bool {
	if !address.IsValid() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	isServer := false
	dialer := tls.Dialer{NetDialer: &net.Dialer{}, Config: &tls.Config{
		InsecureSkipVerify: true, // nothing is sent or believed: the handshake is broken off here
		NextProtos:         []string{"h2"},
		VerifyConnection: func(state tls.ConnectionState) error {
			isServer = security.Role(state.PeerCertificates[0].Subject.CommonName) == security.Server
			return errors.New("seen enough")
		},
	}}
	_, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, port).String())
	const settingsFrame = 4
	notTLS, ok := errors.AsType[tls.RecordHeaderError](err)
	return isServer || ok && notTLS.RecordHeader[0] == 0 && notTLS.RecordHeader[3] == settingsFrame
}
