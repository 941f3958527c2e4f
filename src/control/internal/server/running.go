package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// runningServer is what a daos_server that already runs on this host, ours or stock DAOS's, has of a config's needs.
type runningServer struct {
	hasPort, hasTelemetryPort bool
	ofOtherUser               bool // and this process is not root's
}

// findRunning asks who has each port, since the config may have been edited after the server started.
func findRunning(ctx context.Context, cfg *config.Server, address netip.Addr) (running runningServer) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	ours := store.InUse(folder.StatePath(cfg))
	if tryPort(address, cfg.Port, "port") != nil {
		running.hasPort = askHolder(ctx, address, cfg.Port, isServer)
	}
	if (ours || running.hasPort) && tryPort(address, cfg.TelemetryPort.V, "telemetry_port") != nil {
		running.hasTelemetryPort = !ours || askHolder(ctx, address, cfg.TelemetryPort.V, servesOurMetrics)
	}
	if running.hasPort && !ours && os.Geteuid() != 0 {
		holder, found := probe.FindListener(cfg.Port)
		running.ofOtherUser = !found || holder.UID != os.Geteuid()
	}
	return running
}

// askHolder puts a question to the program that has a port of this host.
func askHolder(
	ctx context.Context, address netip.Addr, port uint16, ask func(context.Context, netip.AddrPort) bool,
) bool {
	if !address.IsValid() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	if ask(ctx, netip.AddrPortFrom(address, port)) {
		return true
	}
	// It may have been started with another control_iface.
	holder, found := probe.FindListener(port)
	elsewhere := found && !holder.Address.IsUnspecified() && holder.Address != address
	return elsewhere && ask(ctx, netip.AddrPortFrom(holder.Address, port))
}

func servesOurMetrics(ctx context.Context, at netip.AddrPort) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+at.String()+"/metrics", nil)
	if err != nil {
		return false
	}
	// A bare transport uses no proxy and follows no redirect, so the question stays on this host.
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	page, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<20))
	return bytes.Contains(page, []byte("\nrailyard_"))
}

// isServer only greets the program at an address. With TLS a daos_server shows a certificate for "server", and without
// it speaks HTTP/2.
func isServer(ctx context.Context, at netip.AddrPort) bool {
	hasRole := false
	dialer := tls.Dialer{NetDialer: &net.Dialer{}, Config: &tls.Config{
		InsecureSkipVerify: true, // nothing is sent or believed: the handshake is broken off here
		NextProtos:         []string{"h2"},
		VerifyConnection: func(state tls.ConnectionState) error {
			hasRole = security.Role(state.PeerCertificates[0].Subject.CommonName) == security.Server
			return errors.New("seen enough")
		},
	}}
	_, err := dialer.DialContext(ctx, "tcp", at.String())
	const settingsFrame = 4
	notTLS, ok := errors.AsType[tls.RecordHeaderError](err)
	return hasRole || ok && notTLS.RecordHeader[0] == 0 && notTLS.RecordHeader[3] == settingsFrame
}
