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
		at, uid := holderOf(address, cfg.Port)
		running.hasPort = isServer(ctx, at)
		running.ofOtherUser = running.hasPort && !ours && os.Geteuid() != 0 && os.Geteuid() != uid
	}
	if (ours || running.hasPort) && tryPort(address, cfg.TelemetryPort.V, "telemetry_port") != nil {
		at, _ := holderOf(address, cfg.TelemetryPort.V)
		running.hasTelemetryPort = !ours || servesOurMetrics(ctx, at)
	}
	return running
}

// holderOf tells where the program that has a port answers, and its user, or -1 if that is unknown.
func holderOf(address netip.Addr, port uint16) (at netip.AddrPort, uid int) {
	uid = -1
	if listener, found := probe.FindListener(port); found {
		address, uid = listener.Address, listener.UID
	}
	if !address.IsValid() || address.IsUnspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.AddrPortFrom(address, port), uid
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
