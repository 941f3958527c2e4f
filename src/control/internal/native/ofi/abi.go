package ofi

import "unsafe"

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

	errNoData = -61

	efaUnsolicitedWriteRecv = 1 << 4
)

type info struct {
	next          *info   `c:"next"`
	caps          uint64  `c:"caps"`
	mode          uint64  `c:"mode"`
	addressFormat uint32  `c:"addr_format"`
	sourceSize    uintptr `c:"src_addrlen"`
	_             uintptr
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
	_      unsafe.Pointer
	name   *byte `c:"name"`
	_      [5]int32
	mrMode int32 `c:"mr_mode"`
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
