package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of every descendant that loses its own.
func adoptOrphans() error {
	return os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// killChildren kills and reaps the doomed children of this process, and then
// the orphans that this leaves it, until there are none. Only children are
// signalled, because their ids cannot be reused before they are reaped.
func killChildren(doomed func(child) bool) {
	for {
		var killed []int
		for _, c := range children() {
			if doomed(c) && unix.Kill(c.pid, unix.SIGKILL) == nil {
				killed = append(killed, c.pid)
			}
		}
		if len(killed) == 0 {
			return
		}
		for _, pid := range killed {
			_, _ = unix.Wait4(pid, nil, 0, nil) // if this is interrupted, the next round finds it again
		}
	}
}

type child struct{ pid, parent, session int }

// children searches all processes, since not every kernel has /proc/PID/task/TID/children.
func children() []child {
	var found []child
	entries, _ := os.ReadDir("/proc") // without it no keeper could have started
	self := os.Getpid()
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // empty for one that has just gone
		if c, err := parseStat(stat); err == nil && c.parent == self {
			found = append(found, c)
		}
	}
	return found
}

// parseStat reads "PID (NAME) STATE PARENT GROUP SESSION ...", where NAME may hold anything.
func parseStat(stat []byte) (c child, err error) {
	var state, group string
	pid, _, _ := bytes.Cut(stat, []byte("("))
	rest := stat[bytes.LastIndexByte(stat, ')')+1:]
	_, err = fmt.Sscan(string(pid)+string(rest), &c.pid, &state, &c.parent, &group, &c.session)
	return c, err
}
