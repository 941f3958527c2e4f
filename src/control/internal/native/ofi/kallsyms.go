package ofi

import (
	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

// skipKernelSymbols shows libfabric an empty /proc/kallsyms. Its verbs provider searches that file for GPU support even
// where only tcp is used, which is over half of an endpoint's start-up.
func skipKernelSymbols() error {
	var libc struct {
		Open func(path, mode *byte) uintptr `c:"fopen"`
	}
	library, err := native.Load(soname, &libc)
	if err != nil {
		return err
	}
	return library.Redirect(map[string]uintptr{
		"fopen": purego.NewCallback(func(path, mode *byte) uintptr {
			if unix.BytePtrToString(path) == "/proc/kallsyms" {
				path = native.CString("/dev/null")
			}
			return libc.Open(path, mode)
		}),
	})
}
