package ofi

import "github.com/railyard-hpc/railyard/src/control/internal/native"

// These mirror libfabric's headers on 64-bit Linux. TestABI checks each of
// them. libfabric only ever appends to a struct.

const (
	capTagged     = 1 << 3
	modeContext   = 1 << 59
	modeContext2  = 1 << 52
	providersOnly = 1 << 54

	mrLocal       = 1 << 2
	mrVirtAddr    = 1 << 4
	mrAllocated   = 1 << 5
	mrProviderKey = 1 << 6

	endpointRDM = 3

	formatIPv4 = 2
	formatIPv6 = 3

	threadDomain       = 3
	progressManual     = 2
	queueFormatContext = 1
	commandEnable      = 6
	accessReceive      = 1 << 10
	accessSend         = 1 << 11
	anyPeer            = ^uintptr(0)

	errAgain     = -11
	errNoData    = -61
	errAvailable = -259

	mallocMmapThreshold = -3

	efaUnsolicitedWriteRecv = 1 << 4
)

type info struct {
	next          *info  `c:"next"`
	caps          uint64 `c:"caps"`
	mode          uint64 `c:"mode"`
	addressFormat uint32 `c:"addr_format"`
	_             [2]uintptr
	source        *byte `c:"src_addr"`
	_             [4]uintptr
	endpoint      *endpointAttr `c:"ep_attr"`
	domain        *domainAttr   `c:"domain_attr"`
	fabric        *fabricAttr   `c:"fabric_attr"`
}

type endpointAttr struct {
	kind int32 `c:"type"`
}

type domainAttr struct {
	_               uintptr
	name            *byte `c:"name"`
	threading       int32 `c:"threading"`
	controlProgress int32 `c:"control_progress"`
	dataProgress    int32 `c:"data_progress"`
	_               [2]int32
	mrMode          int32 `c:"mr_mode"`
}

type fabricAttr struct {
	_        [2]uintptr
	provider *byte `c:"prov_name"`
}

type param struct {
	name *byte `c:"name"`
	_    [3]uintptr
}

type efaDeviceAttr struct {
	_    [24]byte
	caps uint32 `c:"device_caps"`
	_    uint32
}

type vectorAttr struct {
	_ [6]uintptr
}

type queueAttr struct {
	_      [2]uint64
	format int32 `c:"format"`
	_      [3]int32
	_      uintptr
}

type errorEntry struct {
	_    [7]uintptr
	code int32 `c:"err"`
	_    room
}

// room is for the fields of later releases.
type room [8]uintptr

// scratch is the provider's, for as long as an operation lasts.
type scratch struct {
	_ [8]uintptr
}

// Most of libfabric's API is inline functions, which call through tables in its objects.

type object struct {
	_   [2]uintptr
	ops *objectOps `c:"ops"`
}

type objectOps struct {
	_       uintptr
	close   native.Func `c:"close"`
	bind    native.Func `c:"bind"`
	control native.Func `c:"control"`
}

type fabric struct {
	object `c:"fid"`
	ops    *fabricOps `c:"ops"`
}

type fabricOps struct {
	_          uintptr
	openDomain native.Func `c:"domain"`
}

type domain struct {
	object `c:"fid"`
	ops    *domainOps `c:"ops"`
	memory *memoryOps `c:"mr"`
}

type domainOps struct {
	_            uintptr
	openVector   native.Func `c:"av_open"`
	openQueue    native.Func `c:"cq_open"`
	openEndpoint native.Func `c:"endpoint"`
}

type memoryOps struct {
	_        uintptr
	register native.Func `c:"reg"`
}

type region struct {
	_          object
	descriptor uintptr `c:"mem_desc"`
}

type vector struct {
	object `c:"fid"`
	ops    *vectorOps `c:"ops"`
}

type vectorOps struct {
	_      uintptr
	insert native.Func `c:"insert"`
	_      [2]uintptr
	remove native.Func `c:"remove"`
}

type queue struct {
	object `c:"fid"`
	ops    *queueOps `c:"ops"`
}

type queueOps struct {
	_         uintptr
	read      native.Func `c:"read"`
	_         uintptr
	readError native.Func `c:"readerr"`
}

type endpoint struct {
	object     `c:"fid"`
	_          uintptr
	connection *connectionOps `c:"cm"`
	_          [2]uintptr
	tagged     *taggedOps `c:"tagged"`
}

type connectionOps struct {
	_    [2]uintptr
	name native.Func `c:"getname"`
}

type taggedOps struct {
	_       uintptr
	receive native.Func `c:"recv"`
	_       [2]uintptr
	send    native.Func `c:"send"`
}
