package ofi

import (
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// unsolicitedWriteRecv asks each EFA device for that capability. Firmware,
// driver and libefa must all have it, so nothing in sysfs tells.
func unsolicitedWriteRecv() map[string]bool {
	var verbs struct {
		Devices func(count *int32) *uintptr                                   `c:"ibv_get_device_list"`
		Name    func(device uintptr) string                                   `c:"ibv_get_device_name"`
		Open    func(device uintptr) uintptr                                  `c:"ibv_open_device"`
		Close   func(context uintptr) int32                                   `c:"ibv_close_device"`
		Query   func(context uintptr, attr *efaDeviceAttr, size uint32) int32 `c:"efadv_query_device"`
	}
	if _, err := native.Load("libefa.so.1", &verbs); err != nil {
		return nil
	}
	var count int32
	list := verbs.Devices(&count)
	if list == nil {
		return nil
	}
	capable := map[string]bool{}
	for _, device := range unsafe.Slice(list, count) {
		name := verbs.Name(device)
		driver, _ := os.Readlink(filepath.Join("/sys/class/infiniband", name, "device/driver"))
		if !strings.HasSuffix(driver, "/efa") {
			continue
		}
		context := verbs.Open(device)
		if context == 0 {
			continue
		}
		var attr efaDeviceAttr
		if verbs.Query(context, &attr, uint32(unsafe.Sizeof(attr))) == 0 {
			capable[name] = attr.caps&efaUnsolicitedWriteRecv != 0
		}
		verbs.Close(context)
	}
	return capable
}
