package ucx

import (
	"context"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/ebitengine/purego"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// Listener holds a port of RDMA-CM as Mercury does. It answers each request with a rejection, which proves the way
// there and back, and leaves no connection through which a caller could crash it.
type Listener struct {
	*worker
	listener uintptr
	port     uint16
}

func newSockaddr(address netip.AddrPort) sockaddr {
	raw := native.EncodeSockaddr(address)
	return sockaddr{&raw[0], uint32(len(raw))}
}

// newConnectingWorker starts UCX for connections by IP address and port.
func newConnectingWorker() (*worker, error) {
	native.SetenvDefault("UCX_CM_REUSEADDR=y") // as Mercury sets it
	// UCX would fall back to a TCP socket, over which Mercury cannot reach RDMA devices, and hide the cause.
	native.SetenvDefault("UCX_SOCKADDR_TLS_PRIORITY=rdmacm")
	return newWorker(featureTag | featureRMA | featureWakeup)
}

// Listen starts UCX and listens at address. The error wraps EADDRINUSE if the port is taken.
func Listen(address netip.AddrPort) (*Listener, error) {
	w, err := newConnectingWorker()
	if err != nil {
		return nil, err
	}
	l := &Listener{worker: w}
	params := listenerParams{
		fieldMask: listenerFieldSockaddr | listenerFieldHandler,
		address:   newSockaddr(address),
		handler:   purego.NewCallback(func(request, _ uintptr) { ucp.Reject(l.listener, request) }),
	}
	s := ucp.CreateListener(w.handle, &params, &l.listener)
	if s == statusBusy {
		return nil, fmt.Errorf("listen on %s: %w", address, syscall.EADDRINUSE)
	}
	if err := s.err(fmt.Sprintf("listen on %s through RDMA-CM", address)); err != nil {
		return nil, w.log.Explain(err)
	}
	attr := listenerAttr{fieldMask: listenerAttrSockaddr}
	if err := ucp.QueryListener(l.listener, &attr).err("get the listener's port"); err != nil {
		return nil, w.log.Explain(err)
	}
	l.port = native.DecodeSockaddr(attr.address[:]).Port()
	return l, nil
}

// Port is the port that l listens on.
func (l *Listener) Port() uint16 { return l.port }

// Serve answers requests until ctx ends, and then frees the port.
func (l *Listener) Serve(ctx context.Context) error {
	defer ucp.DestroyListener(l.listener)
	defer context.AfterFunc(ctx, func() { ucp.Wake(l.handle) })()
	for ctx.Err() == nil {
		if l.progress() == native.Busy {
			continue
		}
		if err := ucp.Sleep(l.handle).err("wait for connections"); err != nil {
			return l.log.Explain(err)
		}
	}
	return nil
}

// Knock asks a listener for a connection, as Mercury does, and succeeds if the listener itself answers.
func Knock(ctx context.Context, from netip.Addr, listener netip.AddrPort) error {
	native.SetenvDefault("UCX_LOG_LEVEL=diag") // at which UCX says why a connection failed
	w, err := newConnectingWorker()
	if err != nil {
		return err
	}
	e := &endpoint{worker: w}
	what := fmt.Sprintf("connect to %s through RDMA-CM", listener)
	s := e.create(endpointParams{
		fieldMask: endpointFieldFlags | endpointFieldSockaddr | endpointFieldLocalSockaddr,
		flags:     endpointClientServer,
		listener:  newSockaddr(listener),
		local:     newSockaddr(netip.AddrPortFrom(from, 0)),
	})
	if err := s.err(what); err != nil {
		return w.log.Explain(err)
	}
	err = native.Poll(ctx, func() (native.Activity, error) {
		activity := e.progress()
		// A closed port gives another status: only a listener's own rejection carries this one.
		if e.lost == statusRejected {
			return native.Done, nil
		}
		return activity, e.lost.err(what)
	})
	return w.log.Explain(err)
}
