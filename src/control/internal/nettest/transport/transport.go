// Package transport opens a provider for the network test and the built-in engine: UCX, libfabric or plain sockets.
//
// A process opens one transport, talks to one peer and then exits. So nothing is ever disconnected or reused.
package transport

import (
	"context"
	"errors"
	"net/netip"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// Config says what to open. The libraries read the rest from the environment.
type Config struct {
	Provider provider.Provider
	Domain   string            // libfabric's domain. UCX reads UCX_NET_DEVICES instead.
	IP       netip.Addr        // invalid for a port that has none
	Ports    nettest.PortRange // the TCP ports that Open may listen on; the zero value is any
}

// Transport carries messages to and from one peer, each way in order. Only one goroutine uses it, and all its work
// happens on that goroutine. A buffer lies in the memory given to Open, and is the transport's until Wait returns.
type Transport interface {
	// Addresses returns what a peer on this host needs, and what one on another host needs.
	Addresses() (full, netOnly []byte)
	// Connect is called by both peers at about the same time. One of them leads.
	Connect(ctx context.Context, peer []byte, leads bool) error
	Send(message []byte)
	Receive(buffer []byte)
	// Wait returns when all that was started has ended, one operation has failed, or ctx has ended.
	Wait(ctx context.Context) error
	// Lanes names what the library chose for data, as "transport/device".
	Lanes() []string
}

// OneSided is a Transport that has puts and gets. The peer is in Wait while they run.
type OneSided interface {
	Transport
	// MemoryKey is what the peer needs to reach this end's memory.
	MemoryKey() []byte
	// UsePeerKey follows Connect and a first exchange of messages.
	UsePeerKey(key []byte) error
	// Put starts to copy local to an offset in the peer's memory. A message sent after Wait arrives after the data.
	Put(local []byte, offset int)
	// Get starts to fill local from an offset in the peer's memory.
	Get(local []byte, offset int)
}

// Listener holds an engine's port the way that Mercury does. Nothing that a caller does can end its process.
type Listener interface {
	// Port is 0 for a provider that has no ports.
	Port() uint16
	// Serve answers each Knock until ctx ends. It sleeps while nobody calls.
	Serve(ctx context.Context) error
}

var (
	// ErrPortInUse is wrapped by Listen if another program holds the port.
	ErrPortInUse = errors.New("the port is in use")
	// ErrNoListener is wrapped by Knock if the provider does not connect by IP address and port, as on EFA.
	ErrNoListener = errors.New("the provider has no listener")
)

// library is one implementation of the three functions below.
type library struct {
	open   func(c Config, memory []byte) (Transport, error)
	listen func(c Config, port uint16) (Listener, error)
	knock  func(ctx context.Context, c Config, listener netip.AddrPort) error
}

var libraries = map[provider.Library]library{
	provider.Builtin:   {openSockets, listenSockets, knockSockets},
	provider.UCX:       {openUCX, listenUCX, knockUCX},
	provider.Libfabric: {openLibfabric, listenLibfabric, knockLibfabric},
}

// Open starts a transport, and registers memory with it.
func Open(c Config, memory []byte) (Transport, error) {
	return libraries[c.Provider.Library()].open(c, memory)
}

// Listen opens the provider and listens on a port of c.IP, or on any for port 0.
func Listen(c Config, port uint16) (Listener, error) {
	return libraries[c.Provider.Library()].listen(c, port)
}

// Knock connects to a Listener as a client would, through RDMA-CM where the fabric is RDMA. It succeeds if the
// listener answers.
func Knock(ctx context.Context, c Config, listener netip.AddrPort) error {
	return libraries[c.Provider.Library()].knock(ctx, c, listener)
}
