package ucx

// These mirror UCX's headers on 64-bit Linux. TestABI checks each of them.

type status int8

const (
	componentFieldName    = 1 << 0
	componentFieldCount   = 1 << 1
	componentFieldDomains = 1 << 2

	deviceTypeNet = 0

	eventMapped   = 1 << 16
	eventUnmapped = 1 << 17

	logLevelDiagnostic = 3
	logStop            = 0
	logContinue        = 1

	printConfig = 1 << 0
	printDoc    = 1 << 2
	printHidden = 1 << 3
)

type componentAttr struct {
	fieldMask uint64      `c:"field_mask"`
	name      [16]byte    `c:"name"`
	count     uint32      `c:"md_resource_count"`
	domains   *domainName `c:"md_resources"`
}

type domainName struct {
	name [16]byte `c:"md_name"`
}

type resource struct {
	transport  [10]byte `c:"tl_name"`
	device     [32]byte `c:"dev_name"`
	deviceType int32    `c:"dev_type"`
	_          uint8
}

type listLink struct {
	prev *listLink `c:"prev"`
	next *listLink `c:"next"`
}

type configTable struct {
	name   *byte `c:"name"`
	_      *byte
	fields *configField `c:"table"`
	size   uintptr      `c:"size"`
	link   listLink     `c:"list"`
}

type configField struct {
	name         *byte `c:"name"`
	defaultValue *byte `c:"dfl_value"`
	_            [2]uintptr
	read         uintptr `c:"parser.read"`
	_            [2]uintptr
	release      uintptr `c:"parser.release"`
}

const (
	apiMajor, apiMinor = 1, 12

	statusInProgress = 1
	statusBusy       = -15
	statusRejected   = -23
	statusLast       = -100

	contextFieldFeatures = 1 << 0
	featureTag           = 1 << 0
	featureRMA           = 1 << 1
	featureWakeup        = 1 << 4

	workerFieldThreadMode = 1 << 0
	threadSerialized      = 1

	workerAttrAddress      = 1 << 1
	workerAttrAddressFlags = 1 << 2
	addressNetOnly         = 1 << 0

	memoryFieldAddress = 1 << 0
	memoryFieldLength  = 1 << 1

	endpointFieldAddress       = 1 << 0
	endpointFieldErrorMode     = 1 << 1
	endpointFieldErrorHandler  = 1 << 2
	endpointFieldSockaddr      = 1 << 4
	endpointFieldFlags         = 1 << 5
	endpointFieldLocalSockaddr = 1 << 8
	endpointClientServer       = 1 << 0
	errorModePeer              = 1

	listenerFieldSockaddr = 1 << 0
	listenerFieldHandler  = 1 << 2
	listenerAttrSockaddr  = 1 << 0

	requestFieldMemory = 1 << 8
)

// room is for the fields of later releases. UCX copies some structs whole, whatever their field mask says.
type room [32]uintptr

type contextParams struct {
	fieldMask uint64 `c:"field_mask"`
	features  uint64 `c:"features"`
	_         room
}

type workerParams struct {
	fieldMask  uint64 `c:"field_mask"`
	threadMode int32  `c:"thread_mode"`
	_          room
}

type workerAttr struct {
	fieldMask    uint64 `c:"field_mask"`
	_            int32
	addressFlags uint32  `c:"address_flags"`
	address      *byte   `c:"address"`
	addressSize  uintptr `c:"address_length"`
	_            room
}

type memoryParams struct {
	fieldMask uint64  `c:"field_mask"`
	address   *byte   `c:"address"`
	length    uintptr `c:"length"`
	_         room
}

type endpointParams struct {
	fieldMask    uint64  `c:"field_mask"`
	address      *byte   `c:"address"`
	errorMode    int32   `c:"err_mode"`
	errorHandler uintptr `c:"err_handler.cb"`
	_            [2]uintptr
	flags        uint32   `c:"flags"`
	listener     sockaddr `c:"sockaddr"`
	_            [2]uintptr
	local        sockaddr `c:"local_sockaddr"`
	_            room
}

type sockaddr struct {
	bytes *byte  `c:"addr"`
	size  uint32 `c:"addrlen"`
}

type listenerParams struct {
	fieldMask uint64   `c:"field_mask"`
	address   sockaddr `c:"sockaddr"`
	_         [2]uintptr
	handler   uintptr `c:"conn_handler.cb"`
	_         room
}

type listenerAttr struct {
	fieldMask uint64    `c:"field_mask"`
	address   [128]byte `c:"sockaddr"`
	_         room
}

type requestParams struct {
	fieldMask uint32 `c:"op_attr_mask"`
	flags     uint32 `c:"flags"`
	_         [7]uintptr
	memory    uintptr `c:"memh"`
	_         room
}
