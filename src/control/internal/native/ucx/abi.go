package ucx

// These mirror UCX's headers on 64-bit Linux. TestABI checks each of them.

type status int8

const (
	componentFieldName    = 1 << 0
	componentFieldCount   = 1 << 1
	componentFieldDomains = 1 << 2

	deviceTypeNet = 0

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
	name   *byte        `c:"name"`
	prefix *byte        `c:"prefix"`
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
