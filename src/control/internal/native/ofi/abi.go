package ofi

// These mirror libfabric's headers on 64-bit Linux. TestABI checks each of
// them. libfabric only ever appends to a struct.

const (
	capMessage    = 1 << 1
	capRMA        = 1 << 2
	capTagged     = 1 << 3
	modeContext   = 1 << 59
	modeContext2  = 1 << 52
	providersOnly = 1 << 54

	mrLocal       = 1 << 2
	mrVirtAddr    = 1 << 4
	mrAllocated   = 1 << 5
	mrProviderKey = 1 << 6

	endpointConnected = 1
	endpointRDM       = 3

	formatIPv4 = 2
	formatIPv6 = 3

	threadDomain         = 3
	progressManual       = 2
	queueFormatContext   = 1
	commandEnable        = 6
	accessRead           = 1 << 8
	accessWrite          = 1 << 9
	accessRemoteRead     = 1 << 12
	accessRemoteWrite    = 1 << 13
	flagCompletion       = 1 << 24
	flagDeliveryComplete = 1 << 28
	accessReceive        = 1 << 10
	accessSend           = 1 << 11
	anyPeer              = ^uintptr(0)

	errAgain     = -11
	errNoData    = -61
	errAvailable = -259

	waitAny      = 1
	eventNotify  = 0
	eventRequest = 1
	classLog     = 26

	mallocMmapThreshold = -3

	efaUnsolicitedWriteRecv = 1 << 4
)

type info struct {
	next            *info   `c:"next"`
	caps            uint64  `c:"caps"`
	mode            uint64  `c:"mode"`
	addressFormat   uint32  `c:"addr_format"`
	sourceSize      uintptr `c:"src_addrlen"`
	destinationSize uintptr `c:"dest_addrlen"`
	source          *byte   `c:"src_addr"`
	destination     *byte   `c:"dest_addr"`
	request         *object `c:"handle"`
	_               [2]uintptr
	endpoint        *endpointAttr `c:"ep_attr"`
	domain          *domainAttr   `c:"domain_attr"`
	fabric          *fabricAttr   `c:"fabric_attr"`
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
	_            [7]uintptr
	code         int32   `c:"err"`
	providerCode int32   `c:"prov_errno"`
	data         uintptr `c:"err_data"`
	_            room
}

type eventQueueAttr struct {
	_     uintptr
	flags uint64 `c:"flags"`
	wait  int32  `c:"wait_obj"`
	_     int32
	_     uintptr
}

type connectionEvent struct {
	_    uintptr
	info *info `c:"info"`
	_    room  // for what the caller sent along
}

type eventError struct {
	_        [3]uintptr
	code     int32 `c:"err"`
	_        int32
	data     *byte   `c:"err_data"`
	dataSize uintptr `c:"err_data_size"`
}

type localRange struct {
	start uintptr `c:"iov_base"`
	size  uintptr `c:"iov_len"`
}

type remoteRange struct {
	start uint64  `c:"addr"`
	size  uintptr `c:"len"`
	key   uint64  `c:"key"`
}

type rmaMessage struct {
	local       *localRange  `c:"msg_iov"`
	descriptor  *uintptr     `c:"desc"`
	localCount  uintptr      `c:"iov_count"`
	peer        uintptr      `c:"addr"`
	remote      *remoteRange `c:"rma_iov"`
	remoteCount uintptr      `c:"rma_iov_count"`
	scratch     *scratch     `c:"context"`
	_           uint64
}

// room is for the fields of later releases.
type room [32]uintptr

// scratch is memory that the provider may use for as long as an operation lasts.
type scratch struct {
	_ [8]uintptr
}
