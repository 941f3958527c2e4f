package ofi

import (
	"unsafe"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// Most of libfabric's API is inline functions, which call through tables in its objects. These types mirror the
// objects and the tables, and TestABI checks each of them.

type object struct {
	class uintptr `c:"fclass"`
	_     uintptr
	ops   *objectOps `c:"ops"`
}

type objectOps struct {
	_       uintptr
	close   native.Pointer[func(*object) int32]                                    `c:"close"`
	bind    native.Pointer[func(o, other *object, flags uint64) int32]             `c:"bind"`
	control native.Pointer[func(o *object, command int32, argument uintptr) int32] `c:"control"`
}

func (o *object) handle() uintptr { return uintptr(unsafe.Pointer(o)) }

func (o *object) close() { o.ops.close.Bind()(o) }

func (o *object) bind(what string, other *object, flags uint64) error {
	return check("bind the "+what, o.ops.bind.Bind()(o, other, flags))
}

type fabric struct {
	object `c:"fid"`  //nolint:unused // only C reads it
	ops    *fabricOps `c:"ops"`
}

type fabricOps struct {
	_           uintptr
	openDomain  native.Pointer[func(*fabric, *info, **domain, uintptr) int32]               `c:"domain"`
	openPassive native.Pointer[func(*fabric, *info, **passiveEndpoint, uintptr) int32]      `c:"passive_ep"`
	openEvents  native.Pointer[func(*fabric, *eventQueueAttr, **eventQueue, uintptr) int32] `c:"eq_open"`
}

type domain struct {
	object `c:"fid"`  //nolint:unused // only C reads it
	ops    *domainOps `c:"ops"`
	memory *memoryOps `c:"mr"`
}

type domainOps struct {
	_            uintptr
	openVector   native.Pointer[func(*domain, *vectorAttr, **vector, uintptr) int32] `c:"av_open"`
	openQueue    native.Pointer[func(*domain, *queueAttr, **queue, uintptr) int32]   `c:"cq_open"`
	openEndpoint native.Pointer[func(*domain, *info, **endpoint, uintptr) int32]     `c:"endpoint"`
}

type registerFunc func(d *domain, start *byte, size int, access, offset, key, flags uint64, r **region, _ uintptr) int32

type memoryOps struct {
	_        uintptr
	register native.Pointer[registerFunc] `c:"reg"`
}

type region struct {
	_          object
	descriptor uintptr `c:"mem_desc"`
	key        uint64  `c:"key"`
}

type vector struct {
	object `c:"fid"`
	ops    *vectorOps `c:"ops"`
}

type vectorOps struct {
	_      uintptr
	insert native.Pointer[func(v *vector, address *byte, count int, peer *uintptr, flags, _ uintptr) int32] `c:"insert"`
}

type queue struct {
	object `c:"fid"`
	ops    *queueOps `c:"ops"`
}

type queueOps struct {
	_         uintptr
	read      native.Func `c:"read"`
	_         uintptr
	readError native.Pointer[func(q *queue, entry *errorEntry, flags uint64) int] `c:"readerr"`
	_         [3]uintptr
	describe  native.Pointer[func(q *queue, code int32, data uintptr, text *byte, size int) string] `c:"strerror"`
}

type eventQueue struct {
	object `c:"fid"`
	ops    *eventOps `c:"ops"`
}

type awaitFunc func(q *eventQueue, kind *uint32, event *connectionEvent, size uintptr, timeoutMs int32, _ uint64) int

type eventOps struct {
	_         [2]uintptr
	readError native.Pointer[func(q *eventQueue, entry *eventError, flags uint64) int]                  `c:"readerr"`
	write     native.Pointer[func(q *eventQueue, kind uint32, event *byte, size int, flags uint64) int] `c:"write"`
	await     native.Pointer[awaitFunc]                                                                 `c:"sread"`
}

type endpoint struct {
	object     `c:"fid"`
	_          uintptr
	connection *connectionOps `c:"cm"`
	_          uintptr
	rma        *rmaOps    `c:"rma"`
	tagged     *taggedOps `c:"tagged"`
}

type passiveEndpoint struct {
	object     `c:"fid"`
	_          uintptr
	connection *connectionOps `c:"cm"`
}

type connectionOps struct {
	_       [2]uintptr
	name    native.Pointer[func(o *object, address *byte, size *uintptr) int32] `c:"getname"`
	_       uintptr
	connect native.Pointer[func(e *endpoint, address, data *byte, size int) int32] `c:"connect"`
	listen  native.Pointer[func(*passiveEndpoint) int32]                           `c:"listen"`
	_       uintptr
	reject  native.Pointer[func(e *passiveEndpoint, request *object, data string, size int) int32] `c:"reject"`
}

type rmaOps struct {
	_     [3]uintptr
	read  native.Func `c:"readmsg"`
	_     [2]uintptr
	write native.Func `c:"writemsg"`
}

type taggedOps struct {
	_       uintptr
	receive native.Func `c:"recv"`
	_       [2]uintptr
	send    native.Func `c:"send"`
}

type logger struct {
	object `c:"fid"`
	ops    *loggerOps `c:"ops"`
}

type loggerOps struct {
	size uintptr `c:"size"`
	_    [2]uintptr
	log  uintptr `c:"log"`
}
