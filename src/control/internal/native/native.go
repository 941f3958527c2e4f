// Package native loads C libraries at run time, without cgo. It and the
// packages below it hold the project's only unsafe code.
package native

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// ErrAbsent means that a library is not installed.
var ErrAbsent = errors.New("not installed")

// Library is a loaded library together with those that it depends on.
type Library uintptr

// Func is the address of a C function. Calling it costs a tenth of a bound Go
// func, which counts on the path of a message.
type Func uintptr

// Call passes integers and pointers, and returns the whole result register.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}

// Pointer is the address of a C function of type F, as found in a library's table of functions.
type Pointer[F any] uintptr

// Bind returns the function. Use Func where speed counts.
func (p Pointer[F]) Bind() F {
	var function F
	purego.RegisterFunc(&function, uintptr(p))
	return function
}

// Load opens a library by its soname and binds each field of the struct at api,
// a func or a Func, to the symbol that its tag `c` names.
func Load(soname string, api any) (Library, error) {
	runtime.LockOSThread() // the loader keeps its error for the thread that called
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(soname, purego.RTLD_LAZY)
	if err != nil {
		// A missing dependency gives the same words, but begins with the dependency's name.
		if strings.HasPrefix(err.Error(), soname+": cannot open shared object file: No such file") {
			return 0, fmt.Errorf("%s is %w", soname, ErrAbsent)
		}
		return 0, fmt.Errorf("load %s: %w", soname, err)
	}
	for field, value := range reflect.ValueOf(api).Elem().Fields() {
		address, err := purego.Dlsym(handle, field.Tag.Get("c"))
		if err != nil {
			return 0, fmt.Errorf("%s is too old: %w", soname, err)
		}
		if value.Kind() == reflect.Func {
			purego.RegisterFunc(value.Addr().Interface(), address)
		} else {
			value.SetUint(uint64(address))
		}
	}
	return Library(handle), nil
}

// linkMap is the loader's record of one file.
type linkMap struct {
	base unsafe.Pointer
	name *byte
	_    uintptr
	next *linkMap
}

func (l Library) linkMap() *linkMap {
	var dlinfo func(handle Library, request int32, result unsafe.Pointer) int32
	purego.RegisterLibFunc(&dlinfo, purego.RTLD_DEFAULT, "dlinfo")
	const linkMapRequest = 2 // RTLD_DI_LINKMAP
	record := &linkMap{}
	dlinfo(l, linkMapRequest, unsafe.Pointer(&record)) // fails only for a bad handle
	return record
}

// LoadedFiles names this process's libraries as the loader found them, with no symbolic link resolved.
func LoadedFiles() (files []string) {
	program, err := purego.Dlopen("", purego.RTLD_LAZY)
	if err != nil {
		return nil
	}
	for record := Library(program).linkMap(); record != nil; record = record.next {
		if name := unix.BytePtrToString(record.name); strings.Contains(name, "/") {
			files = append(files, name)
		}
	}
	return files
}

// Path returns the file that the loader chose.
func (l Library) Path() string {
	path := unix.BytePtrToString(l.linkMap().name)
	if file, err := filepath.EvalSymlinks(path); err == nil {
		return file
	}
	return path
}

// Setenv sets NAME=value pairs. purego passes them on to the C environment.
func Setenv(variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // fails only for a malformed name
	}
}

// SetenvDefault is Setenv for the variables that the user has not set.
func SetenvDefault(variables ...string) {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		if _, set := os.LookupEnv(name); !set {
			Setenv(variable)
		}
	}
}

// CString returns s with a final NUL, in Go's memory.
func CString(s string) *byte {
	return &append([]byte(s), 0)[0]
}

// AddressOf returns the address of a buffer, which must lie in memory that never moves: not on a goroutine's stack.
func AddressOf(buffer []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) }

// RegisterMemory names that step in an error, with the usual cause of its failure.
const RegisterMemory = "register memory (is `ulimit -l` unlimited?)"
