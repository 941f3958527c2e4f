package ucx

import (
	"cmp"
	"os"
	"regexp"
	"strings"

	"github.com/ebitengine/purego"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

var ucp struct {
	Init func(major, minor uint32, params *contextParams, config uintptr, context *uintptr) status `c:"ucp_init_version"`

	MapMemory  func(context uintptr, params *memoryParams, memory *uintptr) status `c:"ucp_mem_map"`
	PackKey    func(context, memory uintptr, key **byte, size *uintptr) status     `c:"ucp_rkey_pack"`
	ReleaseKey func(key *byte)                                                     `c:"ucp_rkey_buffer_release"`
	UnpackKey  func(endpoint uintptr, packed *byte, key *uintptr) status           `c:"ucp_ep_rkey_unpack"`

	CreateWorker   func(context uintptr, params *workerParams, worker *uintptr) status `c:"ucp_worker_create"`
	QueryWorker    func(worker uintptr, attr *workerAttr) status                       `c:"ucp_worker_query"`
	ReleaseAddress func(worker uintptr, address *byte)                                 `c:"ucp_worker_release_address"`
	Sleep          func(worker uintptr) status                                         `c:"ucp_worker_wait"`
	Wake           func(worker uintptr) status                                         `c:"ucp_worker_signal"`

	CreateEndpoint func(worker uintptr, params *endpointParams, endpoint *uintptr) status `c:"ucp_ep_create"`
	PrintEndpoint  func(endpoint, stream uintptr)                                         `c:"ucp_ep_print_info"`
	FlushEndpoint  func(endpoint uintptr, params *requestParams) uintptr                  `c:"ucp_ep_flush_nbx"`

	CreateListener  func(worker uintptr, params *listenerParams, listener *uintptr) status `c:"ucp_listener_create"`
	QueryListener   func(listener uintptr, attr *listenerAttr) status                      `c:"ucp_listener_query"`
	Reject          func(listener, request uintptr) status                                 `c:"ucp_listener_reject"`
	DestroyListener func(listener uintptr)                                                 `c:"ucp_listener_destroy"`

	Send     native.Func `c:"ucp_tag_send_nbx"`
	Receive  native.Func `c:"ucp_tag_recv_nbx"`
	Put      native.Func `c:"ucp_put_nbx"`
	Get      native.Func `c:"ucp_get_nbx"`
	Progress native.Func `c:"ucp_worker_progress"`
	Status   native.Func `c:"ucp_request_check_status"`
	Free     native.Func `c:"ucp_request_free"`
}

// worker is a UCP context with its one worker. It lasts until the process exits.
type worker struct {
	context, handle uintptr
	log             native.Log
}

// devices returns the names in UCX_NET_DEVICES.
func devices() []string { return strings.Split(os.Getenv("UCX_NET_DEVICES"), ",") }

// OnRDMA reports whether UCX_NET_DEVICES names RDMA ports, such as mlx5_0:1, and not network interfaces.
func OnRDMA() bool { return strings.Contains(devices()[0], ":") }

// newWorker starts UCX as the environment says.
func newWorker(features uint64) (*worker, error) {
	native.SetenvDefault("UCX_LOG_FILE=stderr") // its default is stdout
	if _, err := load(&ucp); err != nil {
		return nil, err
	}
	w := new(worker)
	onLog(logContinue, w.log.Add)
	setDefaults(&host.Library{Version: common.Version()})

	params := contextParams{fieldMask: contextFieldFeatures, features: features}
	if err := ucp.Init(apiMajor, apiMinor, &params, 0, &w.context).err("start UCX"); err != nil {
		return nil, w.log.Explain(err)
	}
	mode := workerParams{fieldMask: workerFieldThreadMode, threadMode: threadSerialized}
	return w, w.log.Explain(ucp.CreateWorker(w.context, &mode, &w.handle).err("create a UCX worker"))
}

// sharedMemory matches a UCX_TLS that is empty, leaves some transports out, or names shared memory.
var sharedMemory = regexp.MustCompile(`^$|^\^|\b(all|sm|shm|mm|posix|sysv|xpmem)\b`)

func setDefaults(library *host.Library) {
	if sharedMemory.MatchString(os.Getenv("UCX_TLS")) { // or UCX would warn of an unused variable
		// Without this, an endpoint that reports its peer's failure gets no shared memory.
		native.SetenvDefault("UCX_MM_ERROR_HANDLING=y")
	}
	if !OnRDMA() {
		// Without this, connecting to a host that drops packets blocks for minutes.
		native.SetenvDefault("UCX_TCP_CONN_NB=y")
		// With rendezvous enabled, an endpoint that reports its peer's failure gets only emulated puts over tcp.
		// Those are five times slower, and would measure the CPU and not the link. Our messages are too small for it.
		native.SetenvDefault("UCX_RNDV_THRESH=inf")
		return
	}
	if !library.AtLeast(1, 14) {
		// These releases abort the process when they give up on an endpoint that is still connecting.
		native.SetenvDefault("UCX_UD_TIMEOUT=10000000s")
	}
	if library.AtLeast(1, 16) && len(devices()) > 1 {
		// CaRT's servers run without the cache, and UCX then spreads a transfer over the rails only if the plan makes
		// it. With the cache we would see every rail in use where a real engine uses one.
		native.SetenvDefault("UCX_RCACHE_ENABLE=n")
	}
}

func (w *worker) progress() native.Activity {
	if uint32(ucp.Progress.Call(w.handle)) > 0 {
		return native.Busy
	}
	return native.Idle
}

// endpoint is a worker's way to one peer, with the operations that are under way.
type endpoint struct {
	*worker
	peer     uintptr
	requests []request
	lost     status // why UCX gave up on the peer
	err      error  // the first failure
}

type request struct {
	what   string
	handle uintptr
}

// create makes the endpoint. Like Mercury it asks to be told when the peer fails, which decides the lanes it gets.
func (e *endpoint) create(params endpointParams) status {
	params.fieldMask |= endpointFieldErrorMode | endpointFieldErrorHandler
	params.errorMode = errorModePeer
	params.errorHandler = purego.NewCallback(func(_, _ uintptr, s status) { e.lost = s })
	return ucp.CreateEndpoint(e.handle, &params, &e.peer)
}

func (e *endpoint) fail(err error) { e.err = cmp.Or(e.err, err) }

// track takes what an operation returned: nothing if it is done, a status, or a request.
func (e *endpoint) track(what string, result uintptr) {
	code := int(result)
	if statusLast <= code && code <= 0 {
		e.fail(status(code).err(what))
		return
	}
	e.requests = append(e.requests, request{what, result})
}

// poll frees the requests that have ended. It looks at the newest first, which is the last to end.
func (e *endpoint) poll() (native.Activity, error) {
	activity := e.progress()
	for len(e.requests) > 0 {
		last := e.requests[len(e.requests)-1]
		s := status(ucp.Status.Call(last.handle))
		if s == statusInProgress {
			// A receive belongs to the worker, so losing the peer does not end it.
			return activity, cmp.Or(e.err, e.lost.err("connection lost"))
		}
		e.fail(s.err(last.what))
		ucp.Free.Call(last.handle)
		e.requests = e.requests[:len(e.requests)-1]
	}
	return native.Done, e.err
}
