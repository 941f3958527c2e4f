package ofi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"unsafe"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// answer travels with a Listener's rejection, and tells it from the refusal of a closed port.
const answer = "railyard"

// Listener holds a port as a reliable endpoint of Mercury's does: through RDMA-CM for verbs, and as a socket for tcp.
// It answers each request with a rejection, which proves the way there and back, and leaves no connection through
// which a caller could crash it.
type Listener struct {
	endpoint *passiveEndpoint
	events   *eventQueue
	port     uint16
}

// connecting is a core provider, opened for connections by IP address and port.
type connecting struct {
	info   *info
	fabric *fabric
	events *eventQueue
}

func (d Device) openConnecting() (connecting, error) {
	d.Provider, _, _ = strings.Cut(d.Provider, ";") // rxm connects through the provider below it
	native.Setenv("FI_PROVIDER=" + d.Provider)      // the plan's value names both, and hides that one alone
	var c connecting
	var err error
	if c.info, err = d.find(endpointConnected, capMessage); err != nil {
		return c, err
	}
	if c.fabric, err = c.info.openFabric(); err != nil {
		return c, err
	}
	attr := eventQueueAttr{flags: accessWrite, wait: waitAny}
	err = check("open an event queue", c.fabric.ops.openEvents.Bind()(c.fabric, &attr, &c.events, 0))
	return c, err
}

// Listen opens d and listens on a port. The error wraps EADDRINUSE if the port is taken.
func Listen(d Device, port uint16) (*Listener, error) {
	l := new(Listener)
	if err := log.Explain(l.listen(d, port)); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Listener) listen(d Device, port uint16) error {
	c, err := d.openConnecting()
	if err != nil {
		return err
	}
	l.events = c.events
	c.info.setPort(port)
	what := fmt.Sprint("listen on ", netip.AddrPortFrom(d.IP, port))
	if err := check(what, c.fabric.ops.openPassive.Bind()(c.fabric, c.info, &l.endpoint, 0)); err != nil {
		return err
	}
	if err := l.endpoint.bind("event queue", &l.events.object, 0); err != nil {
		return err
	}
	if err := check(what, l.endpoint.connection.listen.Bind()(l.endpoint)); err != nil {
		return err
	}
	address, err := l.endpoint.connection.addressOf(&l.endpoint.object)
	l.port = native.DecodeSockaddr(address).Port()
	return err
}

// Port is the port that l listens on.
func (l *Listener) Port() uint16 { return l.port }

// Serve answers requests until ctx ends, and then frees the port.
func (l *Listener) Serve(ctx context.Context) error {
	defer l.endpoint.close()
	reject := l.endpoint.connection.reject.Bind()
	for {
		kind, event, err := l.events.next(ctx)
		_, callersFault := errors.AsType[connectionError](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case callersFault:
		case err != nil:
			return log.Explain(err)
		case kind == eventRequest:
			reject(l.endpoint, event.info.request, answer, len(answer)) // it fails only if the caller has gone
			fi.FreeInfo(event.info)
		}
	}
}

// Knock asks a listener for a connection, and succeeds if the listener itself answers.
func Knock(ctx context.Context, d Device, listener netip.AddrPort) error {
	err := knock(ctx, d, listener)
	if refusal, ok := errors.AsType[connectionError](err); ok && bytes.HasPrefix(refusal.data, []byte(answer)) {
		return nil
	}
	if err != nil {
		return log.Explain(fmt.Errorf("connect to %s: %w", listener, err))
	}
	return nil
}

func knock(ctx context.Context, d Device, listener netip.AddrPort) error {
	c, err := d.openConnecting()
	if err != nil {
		return err
	}
	domain, err := c.fabric.openDomain(c.info)
	if err != nil {
		return err
	}
	q, err := domain.openQueue()
	if err != nil {
		return err
	}
	address := native.EncodeSockaddr(listener)
	c.info.destination, c.info.destinationSize = &address[0], uintptr(len(address))
	e, err := domain.openEndpoint(c.info, q, &c.events.object)
	if err != nil {
		return err
	}
	if err := check("send the request", e.connection.connect.Bind()(e, &address[0], nil, 0)); err != nil {
		return err
	}
	_, _, err = c.events.next(ctx) // the only event that can come first is that the listener has accepted
	return err
}

// connectionError is a connection that failed, with what the peer sent along.
type connectionError struct {
	errorCode
	data []byte
}

// next sleeps until an event arrives or ctx ends.
func (q *eventQueue) next(ctx context.Context) (uint32, *connectionEvent, error) {
	defer context.AfterFunc(ctx, q.wake)()
	const timeoutMs = 1000 // only for a provider that cannot be woken
	await := q.ops.await.Bind()
	var kind uint32
	event := new(connectionEvent)
	for ctx.Err() == nil {
		size := await(q, &kind, event, unsafe.Sizeof(*event), timeoutMs, 0)
		switch {
		case size == errAvailable:
			return 0, nil, q.readError()
		case size == errAgain, size == -int(syscall.EINTR), size == -int(syscall.ETIMEDOUT):
		case size < 0:
			return 0, nil, check("wait for connections", size)
		case kind != eventNotify:
			return kind, event, nil
		}
	}
	return 0, nil, context.Cause(ctx)
}

func (q *eventQueue) wake() {
	var event [24]byte // a struct fi_eq_entry
	q.ops.write.Bind()(q, eventNotify, &event[0], len(event), 0)
}

func (q *eventQueue) readError() error {
	data := make([]byte, 256)
	entry := eventError{data: &data[0], dataSize: uintptr(len(data))}
	q.ops.readError.Bind()(q, &entry, 0)
	failure := connectionError{errorCode: errorCode(max(entry.code, -entry.code))}
	if entry.data != nil {
		failure.data = bytes.Clone(unsafe.Slice(entry.data, entry.dataSize))
	}
	return failure
}
