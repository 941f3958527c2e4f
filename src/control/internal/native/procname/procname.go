// Package procname lets Railyard's programs run beside stock DAOS's, which have the same names.
//
// Stock daos_server and daos_agent refuse to run while another process has their name as the first word of its
// /proc/PID/cmdline. Importing this package turns the underscore of that name into a hyphen, so ps shows
// "daos-server". It is done in init, in a package with few imports, so that it happens as early as Go allows.
package procname

import (
	"os"
	"strings"
	"unsafe"
)

func init() {
	if len(os.Args) == 0 {
		return
	}
	// On Linux, the strings of os.Args point at the memory that the kernel shows as the command line.
	shown := os.Args[0]
	name := shown[strings.LastIndexByte(shown, '/')+1:]
	if name == "daos_server" || name == "daos_agent" {
		os.Args[0] = strings.Clone(shown)
		unsafe.Slice(unsafe.StringData(name), len(name))[len("daos")] = '-'
	}
}
