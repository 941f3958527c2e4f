package agent

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"syscall"
)

// stockServerRuns looks for stock DAOS's daos_server in this network namespace. Our own processes have other names.
func stockServerRuns() bool {
	if _, err := os.Stat("/proc/1"); err != nil { // hidepid hides other users' processes, but not the server's socket
		_, err := os.Stat("/var/run/daos_server/daos_server.sock")
		return !errors.Is(err, fs.ErrNotExist)
	}
	entries, _ := os.ReadDir("/proc") // without it no endpoint could start
	// Anyone may look at this file of any process, and each network namespace has its own.
	ours, _ := os.Stat("/proc/self/net/dev")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err != nil || pid == os.Getpid() {
			continue
		}
		command, _ := os.ReadFile(path.Join("/proc", entry.Name(), "cmdline")) // empty for one that has just gone
		program, _, _ := bytes.Cut(command, []byte{0})
		if path.Base(string(program)) != "daos_server" {
			continue
		}
		theirs, err := os.Stat(path.Join("/proc", entry.Name(), "net/dev"))
		if err != nil || ours == nil || inode(theirs) == inode(ours) {
			return true
		}
	}
	return false
}

func inode(info os.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }
