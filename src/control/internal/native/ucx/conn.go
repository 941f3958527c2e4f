package ucx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unsafe"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// Conn carries messages, puts and gets to one peer. A process has one, and only one goroutine may use it.
type Conn struct {
	endpoint
	full, netOnly []byte
	params        requestParams // names the registered memory
	own, remote   native.RemoteMemory
	remoteKey     uintptr

	sent, received uintptr // each message's tag is its number
	unflushed      bool    // whether there was a put since the last Wait
}

// OpenConn starts UCX as the environment says, and registers the memory in which all buffers must lie.
// Over tcp it listens on a port from first to last, or on any if they are 0.
func OpenConn(memory []byte, first, last uint16) (*Conn, error) {
	if first != 0 && !OnRDMA() {
		native.Setenv(fmt.Sprintf("UCX_TCP_PORT_RANGE=%d-%d", first, last))
	}
	w, err := newWorker(featureTag | featureRMA)
	if err != nil {
		return nil, err
	}
	c := &Conn{endpoint: endpoint{worker: w}}
	c.full = c.address(0)
	c.netOnly = c.address(addressNetOnly)
	c.fail(c.register(memory))
	if err := c.log.Explain(c.err); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Conn) address(flags uint32) []byte {
	attr := workerAttr{fieldMask: workerAttrAddress | workerAttrAddressFlags, addressFlags: flags}
	if err := ucp.QueryWorker(c.handle, &attr).err("get the worker's address"); err != nil {
		c.fail(err)
		return nil
	}
	defer ucp.ReleaseAddress(c.handle, attr.address)
	return bytes.Clone(unsafe.Slice(attr.address, attr.addressSize))
}

func (c *Conn) register(memory []byte) error {
	region := memoryParams{
		fieldMask: memoryFieldAddress | memoryFieldLength,
		address:   &memory[0],
		length:    uintptr(len(memory)),
	}
	c.params.fieldMask = requestFieldMemory
	if err := ucp.MapMemory(c.context, &region, &c.params.memory).err(native.RegisterMemory); err != nil {
		return err
	}
	var key *byte
	var size uintptr
	if err := ucp.PackKey(c.context, c.params.memory, &key, &size).err("get the memory's key"); err != nil {
		return err
	}
	defer ucp.ReleaseKey(key)
	c.own = native.RemoteMemory{
		Base: uint64(native.AddressOf(memory)),
		Size: uint64(len(memory)),
		Key:  append(bytes.Clone(unsafe.Slice(key, size)), 0), // never empty, which it may be over tcp
	}
	return nil
}

// Addresses returns the worker's address with and without its shared memory.
func (c *Conn) Addresses() (full, netOnly []byte) { return c.full, c.netOnly }

// Connect names the peer, which does the same. The first message makes the connection.
func (c *Conn) Connect(_ context.Context, peer []byte, _ bool) error {
	if len(peer) == 0 {
		return errors.New("the peer has no address")
	}
	s := c.create(endpointParams{fieldMask: endpointFieldAddress, address: &peer[0]})
	return c.log.Explain(s.err("no transport reaches the peer"))
}

// Send starts to send the next message.
func (c *Conn) Send(message []byte) {
	c.sent++
	c.track("send", ucp.Send.Call(c.peer, native.AddressOf(message), uintptr(len(message)), c.sent, c.options()))
}

// Receive starts to receive the next message.
func (c *Conn) Receive(buffer []byte) {
	const wholeTag = ^uintptr(0)
	c.received++
	start, size := native.AddressOf(buffer), uintptr(len(buffer))
	c.track("receive", ucp.Receive.Call(c.handle, start, size, c.received, wholeTag, c.options()))
}

func (c *Conn) options() uintptr { return uintptr(unsafe.Pointer(&c.params)) }

// MemoryKey is what the peer needs to reach the registered memory.
func (c *Conn) MemoryKey() []byte { return c.own.Encode() }

// UsePeerKey takes the peer's MemoryKey. It follows a first exchange of messages.
func (c *Conn) UsePeerKey(key []byte) error {
	remote, err := native.DecodeRemoteMemory(key)
	if err != nil {
		return err
	}
	if err := ucp.UnpackKey(c.peer, &remote.Key[0], &c.remoteKey).err("use the peer's memory key"); err != nil {
		return c.log.Explain(err)
	}
	c.remote = remote
	return nil
}

// Put starts to copy local to an offset in the peer's memory.
func (c *Conn) Put(local []byte, offset int) {
	c.unflushed = true
	c.transfer("put", ucp.Put, local, offset)
}

// Get starts to fill local from an offset in the peer's memory.
func (c *Conn) Get(local []byte, offset int) { c.transfer("get", ucp.Get, local, offset) }

func (c *Conn) transfer(what string, call native.Func, local []byte, offset int) {
	remote, err := c.remote.Address(offset, len(local))
	if err != nil {
		c.fail(err)
		return
	}
	start, size := native.AddressOf(local), uintptr(len(local))
	c.track(what, call.Call(c.peer, start, size, uintptr(remote), c.remoteKey, c.options()))
}

// Wait returns when every operation has ended and the peer has the data of every put, or when one has failed.
func (c *Conn) Wait(ctx context.Context) error {
	if c.unflushed {
		// A put ends as soon as its buffer may be used again.
		c.unflushed = false
		c.track("put", ucp.FlushEndpoint(c.peer, new(requestParams)))
	}
	if err := native.Poll(ctx, c.poll); err != nil {
		return c.log.Explain(err)
	}
	return nil
}

// Lanes names the lanes that UCX chose for data, as "transport/device".
func (c *Conn) Lanes() []string {
	if c.peer == 0 {
		return nil
	}
	return dataLanes(printed(func(stream uintptr) { ucp.PrintEndpoint(c.peer, stream) }))
}

// dataLanes reads lines such as
//
//	# lane[1]: 2:rc_verbs/rxe1:1.0 md[3] -> md[3]/ib/sysdev[255] rma_bw#1
//
// and leaves out lanes that only connect or watch the others.
func dataLanes(text string) []string {
	lane := regexp.MustCompile(`lane\[\d+\]: +\d+:(\S+)\.\d+ .*-> .* (?:am|am_bw#\d+|rma(?:_bw)?#\d+|tag_offload)\b`)
	var lanes []string
	for _, match := range lane.FindAllStringSubmatch(text, -1) {
		lanes = append(lanes, match[1])
	}
	slices.Sort(lanes)
	return slices.Compact(lanes)
}
