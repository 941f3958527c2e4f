package ucx

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"strings"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

var legacy struct {
	DestroyWorker  func(worker uintptr)                                     `c:"ucp_worker_destroy"`
	CloseEndpoint  func(endpoint uintptr, params *requestParams) uintptr    `c:"ucp_ep_close_nbx"`
	Cancel         func(worker, request uintptr)                            `c:"ucp_request_cancel"`
	TakeMessage    func(uintptr, uint64, uint64, int32, *[2]uint64) uintptr `c:"ucp_tag_probe_nb"`
	ReceiveMessage func(_, _, _, _ uintptr, _ *requestParams) uintptr       `c:"ucp_tag_msg_recv_nbx"`
}

// Worker is a UCP worker that talks to one peer at a time. A process has one,
// and one goroutine at a time may use it.
type Worker struct {
	handle        uintptr
	full, netOnly []byte
	params        requestParams
	onFailure     uintptr

	// Before 1.14, a wrong assertion in UCX aborts the process that closes an RDMA
	// endpoint while it still connects. Such endpoints wait here, each with a
	// flush that ends when it has connected. It is nil where there is no need.
	unfinished map[uintptr]uintptr

	endpoint            uintptr
	exchanges           int // calls of Wait that succeeded
	sendTag, receiveTag uintptr
	requests            []uintptr
	err                 error // the first since Connect
}

// Open starts a worker as the environment says. All messages must lie in
// memory, which it registers for good.
func Open(memory []byte) (*Worker, error) {
	if _, err := load(&ucp); err != nil {
		return nil, err
	}
	if _, err := load(&legacy); err != nil {
		return nil, err
	}
	w := &Worker{params: requestParams{fieldMask: requestFieldMemory}}
	w.onFailure = purego.NewCallback(func(_, endpoint uintptr, s status) {
		if endpoint == w.endpoint {
			w.fail(s.err("connection lost"))
		}
	})
	native.SetenvDefault("UCX_MM_ERROR_HANDLING=y") // or an endpoint that is to outlive its peer gets no shared memory
	switch rdma := strings.Contains(os.Getenv("UCX_NET_DEVICES"), ":"); {
	case !rdma:
		native.SetenvDefault("UCX_TCP_CONN_NB=y") // or connecting to a host that drops packets blocks for minutes
	case !(&host.Library{Version: common.Version()}).AtLeast(1, 14):
		w.unfinished = map[uintptr]uintptr{}
		native.SetenvDefault("UCX_UD_TIMEOUT=10000000s") // giving up is the same as closing
	}

	var context uintptr
	if err := ucp.Init(apiMajor, apiMinor, &contextParams{fieldMask: contextFieldFeatures, features: featureTag}, 0, &context).err("start UCX"); err != nil {
		return nil, err
	}
	region := memoryParams{fieldMask: memoryFieldAddress | memoryFieldLength, address: &memory[0], length: uintptr(len(memory))}
	if err := ucp.MapMemory(context, &region, &w.params.memory).err("register memory (is `ulimit -l` unlimited?)"); err != nil {
		return nil, err
	}
	if err := ucp.CreateWorker(context, &workerParams{fieldMask: workerFieldThreadMode, threadMode: threadSerialized}, &w.handle).err("create a UCX worker"); err != nil {
		return nil, err
	}
	w.full, w.netOnly = w.address(0), w.address(addressNetOnly)
	return w, w.err
}

func (w *Worker) address(flags uint32) []byte {
	attr := workerAttr{fieldMask: workerAttrAddress | workerAttrAddressFlags, addressFlags: flags}
	if w.fail(ucp.QueryWorker(w.handle, &attr).err("get the worker's address")); w.err != nil {
		return nil
	}
	defer ucp.ReleaseAddress(w.handle, attr.address)
	return bytes.Clone(unsafe.Slice(attr.address, attr.addressSize))
}

func (w *Worker) fail(err error) { w.err = cmp.Or(w.err, err) }

// Addresses returns the worker's address with and without its shared memory.
func (w *Worker) Addresses() (full, netOnly []byte) { return w.full, w.netOnly }

// Connect makes the endpoint to a peer, which does the same with the same id.
func (w *Worker) Connect(_ context.Context, peer []byte, id uint64, _ bool) error {
	// UCX would pair the endpoint with a call that the peer has given up, and fail or abort. Progress finds that one dead.
	for range 64 {
		ucp.Progress.Call(w.handle)
	}
	w.err, w.exchanges, w.sendTag, w.receiveTag = nil, 0, uintptr(id), uintptr(id)
	return ucp.CreateEndpoint(w.handle, &endpointParams{
		fieldMask: endpointFieldAddress | endpointFieldErrorMode | endpointFieldErrorHandler,
		address:   &peer[0], errorMode: errorModePeer, errorHandler: w.onFailure,
	}, &w.endpoint).err("no transport reaches the peer")
}

// Skip uses up the number of the next endpoint to a peer, and closes what the peer has left under it.
func (w *Worker) Skip(peer []byte) {
	if w.Connect(context.Background(), peer, 0, false) == nil {
		_ = w.Disconnect() // never fails
	}
}

// Send starts to send the next message.
func (w *Worker) Send(message []byte) {
	w.sendTag++
	w.track("send", ucp.Send.Call(w.endpoint, uintptr(unsafe.Pointer(&message[0])), uintptr(len(message)), w.sendTag, uintptr(unsafe.Pointer(&w.params))))
}

// Receive starts to receive the next message.
func (w *Worker) Receive(buffer []byte) {
	w.receiveTag++
	w.track("receive", ucp.Receive.Call(w.handle, uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)), w.receiveTag, ^uintptr(0), uintptr(unsafe.Pointer(&w.params))))
}

// track takes what an operation returned: nothing if it is done, a status, or a request.
func (w *Worker) track(what string, result uintptr) {
	if code := int(result); statusLast <= code && code <= 0 {
		w.fail(status(code).err(what))
	} else {
		w.requests = append(w.requests, result)
	}
}

// poll frees the requests that have ended, and tells whether all have.
func (w *Worker) poll() bool {
	ucp.Progress.Call(w.handle)
	for len(w.requests) > 0 {
		last := len(w.requests) - 1
		s := status(ucp.Status.Call(w.requests[last]))
		if s == statusInProgress {
			return false
		}
		w.fail(s.err("transfer"))
		ucp.Free.Call(w.requests[last])
		w.requests = w.requests[:last]
	}
	return true
}

// Wait returns when every send and receive has ended, or one has failed.
func (w *Worker) Wait(ctx context.Context) error {
	err := native.Spin(ctx, func() (bool, error) {
		done := w.poll()
		return done, w.err
	})
	if err == nil {
		w.exchanges++
	}
	return err
}

// Transports names the lanes that UCX chose for data, as "transport/device".
func (w *Worker) Transports() []string {
	return dataLanes(printed(func(stream uintptr) { ucp.PrintEndpoint(w.endpoint, stream) }))
}

// Disconnect drops the peer and whatever is under way.
func (w *Worker) Disconnect() error {
	if w.endpoint == 0 {
		return nil
	}
	for _, request := range w.requests {
		legacy.Cancel(w.handle, request)
	}
	if w.unfinished != nil && w.exchanges < 2 { // after two, messages have gone both ways
		w.unfinished[w.endpoint] = ucp.FlushEndpoint(w.endpoint, new(requestParams))
	} else {
		w.track("close", closeEndpoint(w.endpoint))
	}
	w.endpoint = 0
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = native.Spin(ctx, func() (bool, error) { return w.poll(), nil })
	// UCX cannot cancel a message of which only a part has come. It frees such a request if the rest ever does.
	for _, request := range w.requests {
		forget(request)
	}
	w.requests = nil
	return nil
}

func closeEndpoint(endpoint uintptr) (result uintptr) {
	return legacy.CloseEndpoint(endpoint, &requestParams{fieldMask: 1 << 4, flags: 1})
}

// forget leaves an operation to end by itself.
func forget(result uintptr) {
	if int(result) > 0 {
		ucp.Free.Call(result)
	}
}

// Tidy lets UCX answer and close connections, and drops messages that nobody expects.
func (w *Worker) Tidy() {
	for endpoint, flush := range w.unfinished {
		if int(flush) <= 0 || status(ucp.Status.Call(flush)) != statusInProgress {
			forget(flush)
			forget(closeEndpoint(endpoint))
			delete(w.unfinished, endpoint)
		}
	}
	for range 1024 { // a flood must not keep us here
		busy := uint32(ucp.Progress.Call(w.handle)) > 0
		if message := legacy.TakeMessage(w.handle, 0, 0, 1, new([2]uint64)); message != 0 {
			forget(legacy.ReceiveMessage(w.handle, 0, 0, message, new(requestParams)))
		} else if !busy {
			return
		}
	}
}

// Close removes the worker's shared memory segments.
func (w *Worker) Close() {
	if len(w.unfinished) == 0 {
		legacy.DestroyWorker(w.handle)
	}
}
