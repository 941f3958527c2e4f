package ofi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// Endpoint is a reliable, unconnected endpoint that talks to one peer at a
// time. One goroutine at a time may use it.
type Endpoint struct {
	info       *info
	domain     *domain
	descriptor uintptr
	address    []byte

	vector   *vector
	queue    *queue
	endpoint *endpoint

	peer                uintptr
	sendTag, receiveTag uintptr
	operations          []oldOperation // since all had last ended
	started, ended      int
	scratch             [maxOperations]scratch
	completions         [maxOperations]uintptr
}

const (
	maxOperations = 128 // between two calls of Wait
	tagMask       = 1<<48 - 1
	// connectionStep is how often rxm looks at its connections while it is polled.
	connectionStep = time.Millisecond
)

type oldOperation struct {
	buffer []byte
	tag    uintptr
	send   bool
}

// Open starts a provider's endpoint on a domain, at source if the provider has
// IP addresses. All messages must lie in memory, which it registers for good.
func Open(provider, domainName string, source netip.AddrPort, memory []byte) (*Endpoint, error) {
	// The cache would patch mmap to watch for what never happens to our one region.
	native.SetenvDefault("FI_MR_CACHE_MONITOR=disabled", "FI_MR_CACHE_MAX_COUNT=0")
	native.SetenvDefault(fmt.Sprint("FI_OFI_RXM_CM_PROGRESS_INTERVAL=", connectionStep.Microseconds()))
	if _, err := load(); err != nil {
		return nil, err
	}
	// Or malloc would learn to keep the large pools of each closed endpoint, once for each thread.
	fi.Mallopt(mallocMmapThreshold, 128<<10)
	list, err := query(provider, endpointRDM, capTagged)
	if err != nil {
		return nil, err
	}
	e := new(Endpoint)
	for i := range list.all {
		if ip := i.sourceIP(); i.providerName() == provider && i.domainName() == domainName && (!ip.IsValid() || ip == source.Addr()) {
			e.info = i
			break
		}
	}
	if e.info == nil {
		return nil, fmt.Errorf("libfabric does not offer %s on %s: `daos_server network scan -v` says why", provider, domainName)
	}
	if e.hasPort() {
		*e.port() = [2]byte{byte(source.Port() >> 8), byte(source.Port())}
	}

	var f *fabric
	if err := check("open the fabric", fi.OpenFabric(e.info.fabric, &f, 0)); err != nil {
		return nil, err
	}
	if err := check("open "+domainName, native.Func(f.ops.openDomain).Call(uintptr(unsafe.Pointer(f)), uintptr(unsafe.Pointer(e.info)), uintptr(unsafe.Pointer(&e.domain)), 0)); err != nil {
		return nil, err
	}
	var r *region
	if err := check("register memory (is `ulimit -l` unlimited?)", native.Func(e.domain.memory.register).Call(e.domain.handle(),
		uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), accessSend|accessReceive, 0, 0, 0, uintptr(unsafe.Pointer(&r)), 0)); err != nil {
		return nil, err
	}
	e.descriptor = r.descriptor
	if e.address, err = e.open(); err != nil {
		return nil, err
	}
	if e.hasPort() {
		*e.port() = [2]byte(e.address[2:]) // the one that the kernel chose is ours from now on
	}
	return e, nil
}

func (e *Endpoint) hasPort() bool { return e.info.sourceIP().IsValid() }

// port is at the same place in the socket addresses of both families.
func (e *Endpoint) port() *[2]byte { return (*[2]byte)(unsafe.Add(unsafe.Pointer(e.info.source), 2)) }

// Port is 0 if the provider has no IP addresses.
func (e *Endpoint) Port() uint16 {
	if !e.hasPort() {
		return 0
	}
	return uint16(e.port()[0])<<8 | uint16(e.port()[1])
}

func (e *Endpoint) open() (address []byte, err error) {
	d := e.domain
	if err := cmp.Or(
		check("open an address vector", native.Func(d.ops.openVector).Call(d.handle(), uintptr(unsafe.Pointer(new(vectorAttr))), uintptr(unsafe.Pointer(&e.vector)), 0)),
		check("open a completion queue", native.Func(d.ops.openQueue).Call(d.handle(), uintptr(unsafe.Pointer(&queueAttr{format: queueFormatContext})), uintptr(unsafe.Pointer(&e.queue)), 0)),
		check("open an endpoint", native.Func(d.ops.openEndpoint).Call(d.handle(), uintptr(unsafe.Pointer(e.info)), uintptr(unsafe.Pointer(&e.endpoint)), 0)),
	); err != nil {
		return nil, err
	}
	ep := e.endpoint
	if err := cmp.Or(
		check("bind the address vector", native.Func(ep.ops.bind).Call(ep.handle(), e.vector.handle(), 0)),
		check("bind the completion queue", native.Func(ep.ops.bind).Call(ep.handle(), e.queue.handle(), accessSend|accessReceive)),
		check("listen", native.Func(ep.ops.control).Call(ep.handle(), commandEnable, 0)),
	); err != nil {
		return nil, err
	}
	address = make([]byte, 256)
	size := uintptr(len(address))
	if err := check("get the endpoint's address", native.Func(ep.connection.name).Call(ep.handle(), uintptr(unsafe.Pointer(&address[0])), uintptr(unsafe.Pointer(&size)))); err != nil {
		return nil, err
	}
	return address[:size], nil
}

// Addresses returns the endpoint's one address twice.
func (e *Endpoint) Addresses() (full, netOnly []byte) { return e.address, e.address }

// Connect names the peer, which does the same with the same id.
func (e *Endpoint) Connect(_ context.Context, peer []byte, id uint64, _ bool) error {
	e.peer, e.sendTag, e.receiveTag = anyPeer, uintptr(id), uintptr(id)
	if len(peer) != len(e.address) ||
		int32(native.Func(e.vector.ops.insert).Call(e.vector.handle(), uintptr(unsafe.Pointer(&peer[0])), 1, uintptr(unsafe.Pointer(&e.peer)), 0, 0)) != 1 {
		return errors.New("the peer's address is of another kind than this engine's")
	}
	// The provider would send through a call that the peer has given up. It takes some steps to find that one dead.
	for range 4 {
		time.Sleep(connectionStep)
		for range 32 { // a poll takes one call
			e.Tidy()
		}
	}
	return nil
}

// Skip does nothing: libfabric does not count connections.
func (e *Endpoint) Skip([]byte) {}

// Send queues the next message.
func (e *Endpoint) Send(message []byte) {
	e.sendTag++
	e.operations = append(e.operations, oldOperation{message, e.sendTag & tagMask, true})
}

// Receive queues the buffer for the next message.
func (e *Endpoint) Receive(buffer []byte) {
	e.receiveTag++
	e.operations = append(e.operations, oldOperation{buffer, e.receiveTag & tagMask, false})
}

func (e *Endpoint) start(op oldOperation) int32 {
	buffer, scratch := uintptr(unsafe.Pointer(&op.buffer[0])), uintptr(unsafe.Pointer(&e.scratch[e.started]))
	if op.send {
		return int32(e.endpoint.tagged.send.Call(e.endpoint.handle(), buffer, uintptr(len(op.buffer)), e.descriptor, e.peer, op.tag, scratch))
	}
	return int32(e.endpoint.tagged.receive.Call(e.endpoint.handle(), buffer, uintptr(len(op.buffer)), e.descriptor, anyPeer, op.tag, 0, scratch))
}

func (e *Endpoint) poll() (done bool, err error) {
	for e.started < len(e.operations) {
		code := e.start(e.operations[e.started])
		if code == errAgain { // as it is until the connection stands
			break
		} else if code < 0 {
			return false, check("transfer", code)
		}
		e.started++
	}
	switch count := int32(e.queue.ops.read.Call(e.queue.handle(), uintptr(unsafe.Pointer(&e.completions)), maxOperations)); {
	case count == errAvailable:
		var entry errorEntry
		native.Func(e.queue.ops.readError).Call(e.queue.handle(), uintptr(unsafe.Pointer(&entry)), 0)
		return false, fmt.Errorf("transfer: %s", fi.Strerror(max(entry.code, -entry.code)))
	case count >= 0:
		e.ended += int(count)
	case count != errAgain:
		return false, check("transfer", count)
	}
	if e.ended < len(e.operations) {
		return false, nil
	}
	e.forget()
	return true, nil
}

func (e *Endpoint) forget() { e.operations, e.started, e.ended = e.operations[:0], 0, 0 }

// Wait starts what is queued, and returns when all has ended or one has failed.
func (e *Endpoint) Wait(ctx context.Context) error { return native.Spin(ctx, e.poll) }

// Transports names the provider and its domain.
func (e *Endpoint) Transports() []string {
	return []string{e.info.providerName() + "/" + e.info.domainName()}
}

// Disconnect drops the peer and whatever is under way. After an error the
// endpoint is of no more use.
//
// Only closing an endpoint ends its connections and its sends, so it is opened
// anew. Without a port (EFA) that changes its address, and is the last resort.
func (e *Endpoint) Disconnect() error {
	e.Close()
	e.forget()
	address, err := e.open()
	if err == nil && !bytes.Equal(address, e.address) {
		return errors.New("the endpoint's address changed as it dropped a stuck transfer")
	}
	return err
}

// Tidy lets the provider answer and close connections.
func (e *Endpoint) Tidy() {
	_, _ = e.poll() // with nothing under way, an error is a stranger's
}

// Close ends the endpoint and its connections.
func (e *Endpoint) Close() {
	// rxm frees a connection before it looks at that one's last completions, and may then answer one through it.
	// They do not show in our queue, so work off more of them than the longest burst can leave.
	e.started = len(e.operations)
	for range 4 * maxOperations {
		_, _ = e.poll()
	}
	for _, o := range []*object{&e.endpoint.object, &e.queue.object, &e.vector.object} {
		native.Func(o.ops.close).Call(o.handle())
	}
}
