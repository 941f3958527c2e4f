// Package ucx binds UCX: a probe of the devices that it can use, a connection to one peer, and a listener.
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

// common is what every user of the library calls.
var common struct {
	Version           func() string                                             `c:"ucp_get_version_string"`
	StatusString      func(status) string                                       `c:"ucs_status_string"`
	SetExternalEvents func(events int32)                                        `c:"ucm_set_external_event"`
	PushLogHandler    func(handler uintptr)                                     `c:"ucs_log_push_handler"`
	Format            func(out *byte, size uintptr, format, args uintptr) int32 `c:"vsnprintf"`
	OpenStream        func(text **byte, size *uintptr) uintptr                  `c:"open_memstream"`
	CloseStream       func(stream uintptr) int32                                `c:"fclose"`
	Free              func(unsafe.Pointer)                                      `c:"free"`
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
	// UCX's registration cache needs those hooks, unless the program promises to report each unmapping itself.
	// There is none to report, because what we register stays mapped. Without the cache UCX copies large payloads.
	common.SetExternalEvents(eventMapped | eventUnmapped)
	return native.Load(soname, api)
}

// err returns nil for success, and otherwise UCX's words on what failed.
func (s status) err(what string) error {
	if s == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", what, common.StatusString(s))
}

// onLog passes each message of UCX's log to report, down to its diagnostics. With logContinue UCX also prints it.
func onLog(then uintptr, report func(message string)) {
	common.PushLogHandler(purego.NewCallback(func(_, _, _ uintptr, level int32, _, format, args uintptr) uintptr {
		if level <= logLevelDiagnostic {
			text := make([]byte, 1024)
			common.Format(&text[0], uintptr(len(text)), format, args)
			report(strings.TrimSpace(unix.ByteSliceToString(text)))
		}
		return then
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
