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

	logLevelWarn = 2
	logStop      = 0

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
	statusLast       = -100

	contextFieldFeatures = 1 << 0
	featureTag           = 1 << 0

	workerFieldThreadMode = 1 << 0
	threadSerialized      = 1

	workerAttrAddress      = 1 << 1
	workerAttrAddressFlags = 1 << 2
	addressNetOnly         = 1 << 0

	memoryFieldAddress = 1 << 0
	memoryFieldLength  = 1 << 1

	endpointFieldAddress      = 1 << 0
	endpointFieldErrorMode    = 1 << 1
	endpointFieldErrorHandler = 1 << 2
	errorModePeer             = 1
	closeForce                = 1 << 0

	requestFieldFlags  = 1 << 4
	requestFieldMemory = 1 << 8
)

// UCX copies some of these whole, whatever the field mask says, so each is
// followed by room for the fields of later releases.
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
	_            room
}

type requestParams struct {
	fieldMask uint32 `c:"op_attr_mask"`
	flags     uint32 `c:"flags"`
	_         [7]uintptr
	memory    uintptr `c:"memh"`
	_         room
}

type tagInfo struct {
	_ [2]uint64
}
