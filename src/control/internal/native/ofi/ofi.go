// Package ofi binds libfabric: the question which devices it can use, and a
// reliable endpoint that sends tagged messages.
package ofi

import (
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

var fi struct {
	Version    func() uint32                                                                           `c:"fi_version"`
	GetInfo    func(version uint32, node, service *byte, flags uint64, hints *info, list **info) int32 `c:"fi_getinfo"`
	DupInfo    func(*info) *info                                                                       `c:"fi_dupinfo"`
	FreeInfo   func(*info)                                                                             `c:"fi_freeinfo"`
	OpenFabric func(attr *fabricAttr, opened **fabric, context uintptr) int32                          `c:"fi_fabric"`
	GetParams  func(list **param, count *int32) int32                                                  `c:"fi_getparams"`
	Strerror   func(int32) string                                                                      `c:"fi_strerror"`
	Mallopt    func(option, value int32) int32                                                         `c:"mallopt"`
	Strdup     func(string) *byte                                                                      `c:"strdup"`
}

// apiVersion is the newest behaviour that this package was written for.
const apiVersion = 1<<16 | 18

func load() (native.Library, error) {
	// Or the PSM libraries that some builds link take SIGTERM, SIGINT and SIGSEGV.
	native.Setenv("IPATH_NO_BACKTRACE=1")
	return native.Load("libfabric.so.1", &fi)
}

// check returns nil for success, and otherwise libfabric's words on what failed.
func check[Result int32 | uintptr](what string, result Result) error {
	code := int32(result)
	if code >= 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", what, fi.Strerror(-code))
}

// query lists a provider's reliable endpoints that an Endpoint can drive, so
// that a scan offers nothing that an engine cannot open. The caller frees the list.
func query(provider string) (*info, error) {
	hints := fi.DupInfo(nil)
	defer fi.FreeInfo(hints)
	hints.caps, hints.mode = capTagged, modeContext|modeContext2
	hints.endpoint.kind = endpointRDM
	hints.domain.mrMode = mrLocal | mrVirtAddr | mrAllocated | mrProviderKey
	hints.domain.threading = threadDomain
	hints.domain.controlProgress, hints.domain.dataProgress = progressManual, progressManual
	hints.fabric.provider = fi.Strdup(provider)
	var list *info
	if code := fi.GetInfo(min(fi.Version(), apiVersion), nil, nil, 0, hints, &list); code != errNoData {
		return list, check("query "+provider, code)
	}
	return nil, nil
}

func (i *info) all(yield func(*info) bool) {
	for ; i != nil && yield(i); i = i.next {
	}
}

func (i *info) providerName() string { return unix.BytePtrToString(i.fabric.provider) }
func (i *info) domainName() string   { return unix.BytePtrToString(i.domain.name) }

// sourceIP is invalid if the provider has no IP addresses.
func (i *info) sourceIP() netip.Addr {
	switch {
	case i.source == nil:
	case i.addressFormat == formatIPv4:
		return netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(i.source)).Addr)
	case i.addressFormat == formatIPv6:
		return netip.AddrFrom16((*unix.RawSockaddrInet6)(unsafe.Pointer(i.source)).Addr)
	}
	return netip.Addr{}
}
