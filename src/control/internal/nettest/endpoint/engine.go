package endpoint

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strconv"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/transport"
)

// RunEngine is the built-in engine. It opens the provider that the environment names, tells its server where it
// listens, and answers callers until ctx ends.
func RunEngine(ctx context.Context) error {
	p, bad := provider.Parse(os.Getenv("D_PROVIDER"))
	if bad != nil {
		return fmt.Errorf("D_PROVIDER=%q is not a provider; `daos_server start` runs the engine with its environment",
			os.Getenv("D_PROVIDER"))
	}
	var port uint64
	if text := os.Getenv("D_PORT"); text != "" {
		var err error
		if port, err = strconv.ParseUint(text, 10, 16); err != nil {
			return fmt.Errorf("D_PORT=%q is not a port number", text)
		}
	}
	ip, _ := netip.ParseAddr(os.Getenv("RAILYARD_IP")) // RDMA through UCX or EFA works without one
	where := os.Getenv("D_INTERFACE")
	listener, err := transport.Listen(transport.Config{Provider: p, Domain: os.Getenv("D_DOMAIN"), IP: ip}, uint16(port))
	if err != nil {
		return fmt.Errorf("open %s on %s: %w", p.Name, where, err)
	}
	if listener.Port() != 0 {
		where = netip.AddrPortFrom(ip, listener.Port()).String()
	}
	if _, err := daemon.SdNotify(false, fmt.Sprintf("URI=%s://%s\n%s", p.Name, where, daemon.SdNotifyReady)); err != nil {
		return fmt.Errorf("tell the server: %w", err)
	}
	return listener.Serve(ctx)
}
