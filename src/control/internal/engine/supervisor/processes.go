package supervisor

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// process is what /proc/PID/stat says of a process.
type process struct {
	pid, parent, group int
	name               string
	started            uint64 // in ticks since boot; with pid, it names one process for good
	ended              bool   // a zombie, which holds nothing but its id
}

// parseStat reads "PID (NAME) STATE PARENT GROUP ...", where NAME may hold anything. See proc_pid_stat(5).
func parseStat(stat []byte) (process, error) {
	open, closing := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	const state, parent, group, threads, started = 0, 1, 2, 17, 19 // among the fields after the name
	fields := strings.Fields(string(stat[closing+1:]))
	if open < 0 || closing < open || len(fields) <= started {
		return process{}, fmt.Errorf("%.80q is not a process's status", stat)
	}
	// The first thread shows as a zombie while the others may still run.
	p := process{name: string(stat[open+1 : closing]), ended: fields[state] == "Z" && fields[threads] == "1"}
	numbers := strings.Join([]string{string(stat[:open]), fields[parent], fields[group], fields[started]}, " ")
	_, err := fmt.Sscan(numbers, &p.pid, &p.parent, &p.group, &p.started)
	return p, err
}

// readProcess reports false if no such process runs.
func readProcess(pid int) (process, bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // empty for one that has just gone
	p, err := parseStat(stat)
	return p, err == nil && !p.ended
}

func allPIDs() []int {
	entries, _ := os.ReadDir("/proc") // without it no keeper could have started
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// withDescendants gives the running processes that match, and all of their descendants.
// It searches all processes, since not every kernel has /proc/PID/task/TID/children.
func withDescendants(match func(process) bool) []process {
	var found []process
	children := map[int][]process{}
	for _, pid := range allPIDs() {
		p, runs := readProcess(pid)
		if runs && match(p) {
			found = append(found, p)
		} else if runs {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

// runs reports whether the process is still there, and not another one under its id.
func (p process) runs() bool {
	now, runs := readProcess(p.pid)
	return runs && now.started == p.started
}

// signal reaches this very process or none: the handle holds on to whichever has the id, and is checked afterwards.
func (p process) signal(sig syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	defer func() { _ = handle.Release() }()
	if p.runs() {
		_ = handle.Signal(sig) // callers watch whether it ends
	}
}
