package transport

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/railyard-hpc/railyard/src/control/internal/native/ofi"
	"github.com/railyard-hpc/railyard/src/control/internal/native/ucx"
)

func openUCX(c Config, memory []byte) (Transport, error) {
	if c.Ports.First != 0 && !ucx.OnRDMA() {
		// UCX would search a range with no free port for ever.
		trial, err := listenInRange(c)
		if err != nil {
			return nil, err
		}
		trial.Close()
	}
	conn, err := ucx.OpenConn(memory, c.Ports.First, c.Ports.Last)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func listenUCX(c Config, port uint16) (Listener, error) {
	if !c.hasListener() {
		return openWithoutPort(c, openUCX)
	}
	if ucx.OnRDMA() {
		return asListener(ucx.Listen(netip.AddrPortFrom(c.IP, port)))
	}
	// Over tcp, UCX's listener is a plain socket. Ours stands in for it, because that of 1.13 aborts the process when
	// a stranger sends it a few bytes.
	if _, err := openWithoutPort(c, openUCX); err != nil {
		return nil, err
	}
	return listenSockets(c, port)
}

func knockUCX(ctx context.Context, c Config, listener netip.AddrPort) error {
	if !c.hasListener() {
		return ErrNoListener
	}
	if ucx.OnRDMA() {
		return ucx.Knock(ctx, c.IP, listener)
	}
	return knockSockets(ctx, c, listener)
}

func (c Config) libfabricDevice() ofi.Device {
	return ofi.Device{Provider: c.Provider.Selector(), Domain: c.Domain, IP: c.IP}
}

func openLibfabric(c Config, memory []byte) (Transport, error) {
	conn, err := ofi.OpenConn(c.libfabricDevice(), memory, c.Ports.First, c.Ports.Last)
	if err != nil {
		return nil, markPortInUse(err)
	}
	if !conn.HasRMA() {
		return struct{ Transport }{conn}, nil // which is no OneSided
	}
	return conn, nil
}

func listenLibfabric(c Config, port uint16) (Listener, error) {
	if !c.hasListener() {
		return openWithoutPort(c, openLibfabric)
	}
	return asListener(ofi.Listen(c.libfabricDevice(), port))
}

func knockLibfabric(ctx context.Context, c Config, listener netip.AddrPort) error {
	if !c.hasListener() {
		return ErrNoListener
	}
	return ofi.Knock(ctx, c.libfabricDevice(), listener)
}

// hasListener is false on EFA, which has no RDMA-CM, and on InfiniBand without IPoIB.
func (c Config) hasListener() bool {
	return c.IP.IsValid() && !c.Provider.EFAOnly
}

func asListener(listener Listener, err error) (Listener, error) {
	if err != nil {
		return nil, markPortInUse(err)
	}
	return listener, nil
}

func markPortInUse(err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w: %w", ErrPortInUse, err)
	}
	return err
}

// withoutPort stands in for the Listener of a provider that has none. It shows only that the provider opens.
type withoutPort struct{}

// idleMemory stays registered with a provider that is opened and never used.
var idleMemory [4096]byte

func openWithoutPort(c Config, open func(Config, []byte) (Transport, error)) (Listener, error) {
	_, err := open(c, idleMemory[:])
	return asListener(withoutPort{}, err)
}

func (withoutPort) Port() uint16 { return 0 }

func (withoutPort) Serve(ctx context.Context) error {
	<-ctx.Done()
	return nil
}
