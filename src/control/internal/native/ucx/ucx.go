// Package ucx binds UCX: the question which devices it can use, and a worker
// that sends tagged messages.
package ucx

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

const soname = "libucp.so.0" // it brings libuct and libucs

// common is what both the probe and a worker call.
var common struct {
	Version        func() string                                             `c:"ucp_get_version_string"`
	StatusString   func(status) string                                       `c:"ucs_status_string"`
	WeReportEvents func(events int32)                                        `c:"ucm_set_external_event"`
	PushLogHandler func(handler uintptr)                                     `c:"ucs_log_push_handler"`
	Format         func(out *byte, size uintptr, format, args uintptr) int32 `c:"vsnprintf"`
	OpenStream     func(text **byte, size *uintptr) uintptr                  `c:"open_memstream"`
	CloseStream    func(stream uintptr) int32                                `c:"fclose"`
	Free           func(unsafe.Pointer)                                      `c:"free"`
}

// load binds api and common, keeping UCX away from what Go's runtime needs.
func load(api any) (native.Library, error) {
	native.Setenv(
		"UCX_DEBUG_SIGNO=0",           // or it takes SIGHUP
		"UCX_HANDLE_ERRORS=none",      // or it takes SIGSEGV
		"UCX_MEM_MMAP_HOOK_MODE=none", // or it patches mmap, which takes 400 ms
		"UCX_MEM_MALLOC_HOOKS=no", "UCX_MEM_MALLOC_RELOC=no",
	)
	if _, err := native.Load(soname, &common); err != nil {
		return 0, err
	}
	// Told that we would report each unmapping, UCX keeps its registration cache
	// without those hooks. There is none to report: what we register stays mapped.
	// Without the cache it would shun RDMA reads, and with them all rails but one.
	common.WeReportEvents(eventMapped | eventUnmapped)
	return native.Load(soname, api)
}

// err returns nil for success, and otherwise UCX's words on what failed.
func (s status) err(what string) error {
	if s == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", what, common.StatusString(s))
}

// onLog takes over UCX's log and passes on its warnings and errors.
func onLog(report func(message string)) {
	common.PushLogHandler(purego.NewCallback(func(_, _, _ uintptr, level int32, _, format, args uintptr) uintptr {
		if level <= logLevelWarn {
			text := make([]byte, 1024)
			common.Format(&text[0], uintptr(len(text)), format, args)
			report(strings.TrimSpace(unix.ByteSliceToString(text)))
		}
		return logStop
	}))
}

// printed returns what write prints to a FILE.
func printed(write func(stream uintptr)) string {
	var text *byte
	var size uintptr
	stream := common.OpenStream(&text, &size)
	write(stream)
	common.CloseStream(stream)
	defer common.Free(unsafe.Pointer(text))
	return string(unsafe.Slice(text, size))
}
