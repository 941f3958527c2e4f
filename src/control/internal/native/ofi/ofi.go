// Package ofi binds libfabric: a probe of the devices that it can use, a connection to one peer, and a listener.
package ofi

import (
	"fmt"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

const soname = "libfabric.so.1"

var fi struct {
	Version func() uint32 `c:"fi_version"`

	GetInfo func(version uint32, node, service *byte, flags uint64, hints *info, list **info) int32 `c:"fi_getinfo"`

	DupInfo    func(*info) *info                                              `c:"fi_dupinfo"`
	FreeInfo   func(*info)                                                    `c:"fi_freeinfo"`
	OpenFabric func(attr *fabricAttr, opened **fabric, context uintptr) int32 `c:"fi_fabric"`
	GetParams  func(list **param, count *int32) int32                         `c:"fi_getparams"`
	Strerror   func(int32) string                                             `c:"fi_strerror"`
	Mallopt    func(option, value int32) int32                                `c:"mallopt"`
	Strdup     func(string) *byte                                             `c:"strdup"`
}

// apiVersion is the newest behaviour that this package was written for.
const apiVersion = 1<<16 | 18

func load() (native.Library, error) {
	// Without this, the PSM libraries that some builds link take SIGTERM, SIGINT and SIGSEGV.
	native.Setenv("IPATH_NO_BACKTRACE=1")
	return native.Load(soname, &fi)
}

// errorCode is one of libfabric's error numbers. The lower ones are errno's, and match them in errors.Is.
type errorCode int32

func (e errorCode) Error() string { return fi.Strerror(int32(e)) }
func (e errorCode) Unwrap() error { return syscall.Errno(e) }

// check returns nil for success, and otherwise libfabric's words on what failed.
func check[Result int32 | int | uintptr](what string, result Result) error {
	code := int32(result)
	if code >= 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", what, errorCode(-code))
}

// query lists a provider's endpoints of one kind that this package can drive, so that a scan offers nothing that
// cannot be opened. The caller owns the list.
func query(provider string, kind int32, caps uint64) (*info, error) {
	hints := fi.DupInfo(nil)
	defer fi.FreeInfo(hints)
	hints.caps = caps
	hints.mode = modeContext | modeContext2
	hints.endpoint.kind = kind
	hints.domain.mrMode = mrLocal | mrVirtAddr | mrAllocated | mrProviderKey
	hints.domain.threading = threadDomain
	hints.domain.controlProgress = progressManual
	hints.domain.dataProgress = progressManual
	hints.fabric.provider = fi.Strdup(provider)
	var list *info
	if code := fi.GetInfo(min(fi.Version(), apiVersion), nil, nil, 0, hints, &list); code != errNoData {
		return list, check("query "+provider, code)
	}
	return nil, nil
}

func (i *info) all(yield func(*info) bool) {
	for i != nil && yield(i) {
		i = i.next
	}
}

func (i *info) providerName() string { return unix.BytePtrToString(i.fabric.provider) }
func (i *info) domainName() string   { return unix.BytePtrToString(i.domain.name) }

// sourceIP is invalid if the provider has no IP addresses.
func (i *info) sourceIP() netip.Addr {
	if i.source == nil || i.addressFormat != formatIPv4 && i.addressFormat != formatIPv6 {
		return netip.Addr{}
	}
	return native.DecodeSockaddr(unsafe.Slice(i.source, i.sourceSize)).Addr()
}

// setPort chooses the port of the next endpoint that is opened from i, if the provider has ports.
func (i *info) setPort(port uint16) {
	if ip := i.sourceIP(); ip.IsValid() {
		const familyAndPort = 4
		copy(unsafe.Slice(i.source, familyAndPort), native.EncodeSockaddr(netip.AddrPortFrom(ip, port)))
	}
}
