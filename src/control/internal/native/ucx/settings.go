package ucx

import (
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/native"
)

const prefix = "UCX_"

// readSettings fills Variables, Configured and Rejected for the environment env.
func (p *probe) readSettings(env []string) {
	// UCX leaves out a whole table if one of its values is malformed.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, prefix) {
			_ = os.Unsetenv(name)
		}
	}
	p.Variables = variableNames(printed(func(stream uintptr) {
		uct.PrintSettings(stream, prefix, printConfig|printDoc|printHidden, uct.SettingTables, 0)
	}))
	p.drainLog()

	native.Setenv(env...)
	printed(func(stream uintptr) { uct.PrintSettings(stream, prefix, 0, uct.SettingTables, 0) })
	p.Rejected = p.drainLog()
	p.Configured = configured(p.Variables)
}

// variableNames reads the text of `ucx_info -caf`. The general form of a name,
// such as UCX_IB_TRAFFIC_CLASS, stands only on the lines that say what inherits from it.
func variableNames(text string) []string {
	name := regexp.MustCompile(prefix + `\w+`)
	var names []string
	for line := range strings.Lines(text) {
		switch {
		case strings.HasPrefix(line, prefix):
			names = append(names, name.FindAllString(line, 1)...)
		case strings.HasPrefix(line, "# inherits:"):
			names = append(names, name.FindAllString(line, -1)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// configured has UCX's parser look up each name, as only UCX knows which files
// and sections apply. Its own listing will not do: it shows neither the general
// names nor the text as written.
//
// Each name gets a table of one field, whose layout is then the same in all
// releases. The parser reads first the default, which is the name, and then
// the value if one is set.
func configured(names []string) map[string]string {
	values := map[string]string{}
	defaults := map[*byte]string{}
	var current string
	read := purego.NewCallback(func(text *byte) uintptr {
		if name, isDefault := defaults[text]; isDefault {
			current = name
		} else {
			values[current] = unix.BytePtrToString(text)
		}
		return 1
	})

	tables := make([]struct {
		configTable
		_     uint64 // flags, in newer releases
		field configField
		_     [24]uintptr // the rest of the field, and an empty one that ends the table
	}, len(names))
	head := new(listLink)
	last := head
	for i, name := range names {
		table, short := &tables[i], native.CString(strings.TrimPrefix(name, prefix))
		defaults[short] = name
		table.field = configField{name: short, defaultValue: short, read: read, release: uct.ReleaseNothing}
		table.configTable = configTable{name: short, fields: &table.field, size: 1, link: listLink{prev: last}}
		last.next, last = &table.link, &table.link
	}
	last.next, head.prev = head, last

	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(head)
	printed(func(stream uintptr) { uct.PrintSettings(stream, prefix, 0, uintptr(unsafe.Pointer(head)), 0) })
	return values
}
