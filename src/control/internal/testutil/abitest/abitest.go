// Package abitest has a C compiler check Go's picture of a library's structs
// and constants against the library's own headers.
package abitest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// ABI is what a binding assumes.
type ABI struct {
	Headers []string
	// Whole are structs that C reads or writes whole, or in arrays, by their C
	// type. Prefixes may be longer in C: a field mask or the library's own
	// allocation covers the rest. A field's tag `c` is its name in C, and a last
	// field of a type named room must hold all that C has beyond the others.
	Whole, Prefixes map[string]any
	Constants       map[string]int64
	// Newer are constants that only the current headers have.
	Newer map[string]int64
}

// Check compiles the assumptions against the headers of each library pair.
func (a ABI) Check(t *testing.T) {
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		include := filepath.Join(cmp.Or(libs.Prefix, "/usr"), "include")
		has := func(folder string) bool {
			_, err := os.Stat(filepath.Join(folder, a.Headers[0]))
			return err == nil
		}
		// conda-forge's libfabric comes without headers, so they may be taken from that release's source.
		switch source := os.Getenv("RAILYARD_TEST_HEADERS"); {
		case has(include):
		case !libs.Current():
			testbed.Skip(t, "needs the header %s", a.Headers[0])
		case source != "" && has(source):
			include = source
		default:
			t.Skipf("this pair ships no %s; name a folder that has it in RAILYARD_TEST_HEADERS", a.Headers[0])
		}
		cc := exec.CommandContext(t.Context(), testbed.NeedTool(t, "cc"), "-fsyntax-only", "-I", include, "-xc", "-")
		cc.Stdin = strings.NewReader(a.program(libs.Current()))
		if output, err := cc.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
	})
}

func (a ABI) program(current bool) string {
	var c strings.Builder
	assert := func(format string, args ...any) {
		fmt.Fprintf(&c, "_Static_assert(%s, %[1]q);\n", fmt.Sprintf(format, args...))
	}
	for _, header := range append([]string{"stddef.h"}, a.Headers...) {
		fmt.Fprintf(&c, "#include <%s>\n", header)
	}
	for relation, structs := range map[string]map[string]any{"==": a.Whole, ">=": a.Prefixes} {
		for name, mirror := range structs {
			size := reflect.TypeOf(mirror).Size()
			for field := range reflect.TypeOf(mirror).Fields() {
				if field.Type.Name() == "room" {
					assert("sizeof(%s) <= %d", name, size)
					size = field.Offset
				} else if field.Name != "_" {
					assert("offsetof(%s, %s) == %d", name, field.Tag.Get("c"), field.Offset)
					assert("sizeof(((%s *)0)->%s) == %d", name, field.Tag.Get("c"), field.Type.Size())
				}
			}
			assert("sizeof(%s) %s %d", name, relation, size)
		}
	}
	constants := map[string]int64{}
	maps.Copy(constants, a.Constants)
	if current {
		maps.Copy(constants, a.Newer)
	}
	for name, value := range constants {
		assert("(long long)(%s) == %dLL", name, value)
	}
	return c.String()
}
