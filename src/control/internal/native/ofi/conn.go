package ofi

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"
	"unsafe"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// Conn carries messages, puts and gets to one peer, over a reliable endpoint. Only one goroutine may use it.
type Conn struct {
	info       *info
	domain     *domain
	vector     *vector
	queue      *queue
	endpoint   *endpoint
	address    []byte
	descriptor uintptr // of the registered memory

	peer           uintptr
	own, remote    native.RemoteMemory
	sent, received uintptr // each message's tag is its number

	operations             []*operation // kept for reuse; the first `queued` are in use
	queued, started, ended int
	completions            [64]uintptr
	err                    error // the first failure
}

type operationKind string

const (
	send    operationKind = "send"
	receive operationKind = "receive"
	put     operationKind = "put"
	get     operationKind = "get"
)

type operation struct {
	scratch scratch
	kind    operationKind
	tag     uintptr
	local   localRange
	remote  remoteRange
	message rmaMessage
}

// busyPoll is longer than a poll that finds nothing. The library does not say whether a poll has moved data, and the
// target of a put or get sees no completion, so a poll's duration has to tell.
const busyPoll = 10 * time.Microsecond

// OpenConn opens d, and registers the memory in which all buffers must lie. If the provider has ports it listens on
// one from first to last, or on any if they are 0.
func OpenConn(d Device, memory []byte, first, last uint16) (*Conn, error) {
	i, err := d.find(endpointRDM, capTagged|capRMA)
	if err != nil {
		i, err = d.find(endpointRDM, capTagged)
	}
	if err != nil {
		return nil, err
	}
	c := &Conn{info: i}
	if err := log.Explain(c.open(memory, first, last)); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Conn) open(memory []byte, first, last uint16) error {
	f, err := c.info.openFabric()
	if err != nil {
		return err
	}
	if c.domain, err = f.openDomain(c.info); err != nil {
		return err
	}
	if err := c.register(memory); err != nil {
		return err
	}
	if c.queue, err = c.domain.openQueue(); err != nil {
		return err
	}
	code := c.domain.ops.openVector.Bind()(c.domain, new(vectorAttr), &c.vector, 0)
	if err := check("open an address vector", code); err != nil {
		return err
	}
	for port := first; ; port++ {
		c.info.setPort(port)
		c.endpoint, err = c.domain.openEndpoint(c.info, c.queue, &c.vector.object)
		if !errors.Is(err, syscall.EADDRINUSE) || port >= last {
			break
		}
	}
	if err != nil {
		return err
	}
	c.address, err = c.endpoint.connection.addressOf(&c.endpoint.object)
	return err
}

func (c *Conn) register(memory []byte) error {
	var access uint64 = accessSend | accessReceive
	if c.HasRMA() {
		access |= accessRead | accessWrite | accessRemoteRead | accessRemoteWrite
	}
	var r *region
	key := uint64(rand.Uint32()) // for a provider that lets us choose, so that a stranger's put is refused
	code := c.domain.memory.register.Bind()(c.domain, &memory[0], len(memory), access, 0, key, 0, &r, 0)
	if err := check(native.RegisterMemory, code); err != nil {
		return err
	}
	c.descriptor = r.descriptor
	c.own = native.RemoteMemory{Size: uint64(len(memory)), Key: binary.BigEndian.AppendUint64(nil, r.key)}
	if c.info.domain.mrMode&mrVirtAddr != 0 { // other providers count from the start of the region
		c.own.Base = uint64(native.AddressOf(memory))
	}
	return nil
}

// HasRMA reports whether the provider has puts and gets.
func (c *Conn) HasRMA() bool { return c.info.caps&capRMA != 0 }

// Addresses returns the endpoint's one address twice.
func (c *Conn) Addresses() (full, netOnly []byte) { return c.address, c.address }

// Lanes names the provider and its domain.
func (c *Conn) Lanes() []string { return []string{c.info.providerName() + "/" + c.info.domainName()} }

// Connect names the peer, which does the same. The first message makes the connection.
func (c *Conn) Connect(_ context.Context, peer []byte, _ bool) error {
	if len(peer) != len(c.address) || c.vector.ops.insert.Bind()(c.vector, &peer[0], 1, &c.peer, 0, 0) != 1 {
		return log.Explain(errors.New("the peer's address is of another provider or address family"))
	}
	return nil
}

// MemoryKey is what the peer needs to reach the registered memory.
func (c *Conn) MemoryKey() []byte { return c.own.Encode() }

// UsePeerKey takes the peer's MemoryKey.
func (c *Conn) UsePeerKey(key []byte) error {
	remote, err := native.DecodeRemoteMemory(key)
	if err != nil || len(remote.Key) != len(c.own.Key) {
		return native.ErrForeignKey
	}
	c.remote = remote
	return nil
}

// Send queues the next message.
func (c *Conn) Send(message []byte) {
	c.sent++
	c.add(send, message).tag = c.sent
}

// Receive queues the buffer for the next message.
func (c *Conn) Receive(buffer []byte) {
	c.received++
	c.add(receive, buffer).tag = c.received
}

// Put queues a copy of local to an offset in the peer's memory.
func (c *Conn) Put(local []byte, offset int) { c.addTransfer(put, local, offset) }

// Get queues the filling of local from an offset in the peer's memory.
func (c *Conn) Get(local []byte, offset int) { c.addTransfer(get, local, offset) }

func (c *Conn) add(kind operationKind, local []byte) *operation {
	if c.queued == len(c.operations) {
		c.operations = append(c.operations, new(operation))
	}
	op := c.operations[c.queued]
	c.queued++
	op.kind = kind
	op.local = localRange{native.AddressOf(local), uintptr(len(local))}
	return op
}

func (c *Conn) addTransfer(kind operationKind, local []byte, offset int) {
	remote, err := c.remote.Address(offset, len(local))
	if err != nil {
		c.err = cmp.Or(c.err, err)
		return
	}
	op := c.add(kind, local)
	op.remote = remoteRange{remote, op.local.size, binary.BigEndian.Uint64(c.remote.Key)}
	op.message = rmaMessage{
		local: &op.local, descriptor: &c.descriptor, localCount: 1,
		peer: c.peer, remote: &op.remote, remoteCount: 1, scratch: &op.scratch,
	}
}

func (c *Conn) start(op *operation) uintptr {
	e := c.endpoint
	scratch, message := uintptr(unsafe.Pointer(&op.scratch)), uintptr(unsafe.Pointer(&op.message))
	switch op.kind {
	case send:
		return e.tagged.send.Call(e.handle(), op.local.start, op.local.size, c.descriptor, c.peer, op.tag, scratch)
	case receive:
		return e.tagged.receive.Call(e.handle(), op.local.start, op.local.size, c.descriptor, anyPeer, op.tag, 0, scratch)
	case put:
		// As in Mercury, a put ends only when the peer has the data. EFA does not keep it in order with a message.
		return e.rma.write.Call(e.handle(), message, flagCompletion|flagDeliveryComplete)
	default:
		return e.rma.read.Call(e.handle(), message, flagCompletion)
	}
}

// startQueued starts as many operations as the provider takes. It takes no send until the connection stands.
func (c *Conn) startQueued() error {
	for c.started < c.queued {
		op := c.operations[c.started]
		code := int32(c.start(op))
		if code == errAgain {
			return nil
		}
		if err := check(string(op.kind), code); err != nil {
			return err
		}
		c.started++
	}
	return nil
}

func (c *Conn) poll() (native.Activity, error) {
	begin := time.Now()
	if err := c.startQueued(); err != nil {
		return native.Idle, err
	}
	q := c.queue
	count := int32(q.ops.read.Call(q.handle(), uintptr(unsafe.Pointer(&c.completions)), uintptr(len(c.completions))))
	switch {
	case count == errAvailable:
		return native.Idle, q.readError()
	case count > 0:
		c.ended += int(count)
	case count != errAgain && count < 0:
		return native.Idle, check("transfer", count)
	}
	if c.ended == c.queued {
		c.queued, c.started, c.ended = 0, 0, 0
		return native.Done, nil
	}
	if count > 0 || time.Since(begin) > busyPoll {
		return native.Busy, nil
	}
	return native.Idle, nil
}

// readError returns why an operation failed. The provider's own code says more, such as that retries ran out.
func (q *queue) readError() error {
	var entry errorEntry
	q.ops.readError.Bind()(q, &entry, 0)
	err := errorCode(max(entry.code, -entry.code))
	if entry.providerCode == 0 {
		return fmt.Errorf("transfer: %w", err)
	}
	text := make([]byte, 256)
	detail := q.ops.describe.Bind()(q, entry.providerCode, entry.data, &text[0], len(text))
	return fmt.Errorf("transfer: %w: %s", err, detail)
}

// Wait starts what is queued, and returns when all of it has ended or one operation has failed.
func (c *Conn) Wait(ctx context.Context) error {
	if c.err != nil {
		return c.err
	}
	if err := native.Poll(ctx, c.poll); err != nil {
		return log.Explain(err)
	}
	return nil
}
