package ucx

import (
	"github.com/ebitengine/purego"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// listInterfacesOnce gives UCX one list of the interfaces for the rest of this process. Left
// alone it has the kernel list them all for each one, which takes half a minute with 2,000.
func listInterfacesOnce() error {
	var libc struct {
		List func(list *uintptr) int32 `c:"getifaddrs"`
	}
	ucs, err := native.Load("libucs.so.0", &libc)
	var list uintptr
	if err != nil || libc.List(&list) != 0 {
		return err
	}
	return ucs.Redirect(map[string]uintptr{
		"getifaddrs": purego.NewCallback(func(out *uintptr) uintptr {
			*out = list
			return 0
		}),
		"freeifaddrs": purego.NewCallback(func(uintptr) uintptr { return 0 }),
	})
}
