package supervisor

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A mark tells the processes of one program from all others, even after their keeper and its supervisor were killed.
//
// It is kept as the soft RLIMIT_LOCKS, which Linux has not enforced since 2.4.25. Every descendant inherits it, and
// unlike a variable, a session or a descriptor it survives `env -i`, setsid and a daemon's closing of its files.
// A cgroup would do the same, but needs privileges.
type mark uint64

// ErrStuck is in the error of a run that leaves a process behind, or finds one, that SIGKILL does not end.
var ErrStuck = errors.New("a process is stuck")

func markOf(id string) mark {
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return mark(hash.Sum64()>>2 | 1<<62) // far from any limit that a person would set, and from "unlimited"
}

// putOnSelf marks this process and those that it starts from now on.
func (m mark) putOnSelf() error {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_LOCKS, &limit)
	if err == nil {
		err = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: uint64(m), Max: limit.Max})
	}
	if err != nil {
		return fmt.Errorf("its processes cannot be marked (%w), so some could outlive a killed %s: "+
			"lift the server's hard limit on file locks (ulimit -x)", err, keeperName)
	}
	return nil
}

// markOn gives the mark of a process, or 0 if this user may not ask.
func markOn(pid int) mark {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil {
		return 0
	}
	return mark(limit.Cur)
}

// killMarked kills the processes that have one of the marks, and their descendants. It waits until they have ended,
// and returns how many there were.
func killMarked(timeout time.Duration, marks ...mark) (int, error) {
	isMarked := func(pid int) bool { return slices.Contains(marks, markOn(pid)) && isRunning(pid) }
	killed := map[int]process{}
	deadline := time.Now().Add(timeout)
	// They need not be our children, so there is nothing to wait on.
	for delay := time.Millisecond; ; delay = min(2*delay, 100*time.Millisecond) {
		anyMarked := slices.ContainsFunc(allPIDs(), isMarked) // far cheaper than reading every process's status
		if anyMarked {
			for _, p := range withDescendants(func(p process) bool { return isMarked(p.pid) }) {
				p.signal(unix.SIGKILL)
				killed[p.pid] = p
			}
		}
		all := slices.Collect(maps.Values(killed))
		left := slices.IndexFunc(all, process.runs)
		if left < 0 && !anyMarked {
			return len(all), nil
		}
		if left >= 0 && time.Now().After(deadline) {
			return len(all), fmt.Errorf("%w: %d (%q) is still there %v after SIGKILL; /proc/%[2]d/stack shows "+
				"the driver or file system that holds it", ErrStuck, all[left].pid, all[left].name, timeout)
		}
		time.Sleep(delay)
	}
}

func isRunning(pid int) bool {
	_, runs := readProcess(pid)
	return runs
}

// KillLeftovers sends SIGKILL to what is left of earlier runs of the programs with these IDs, none of which may be
// running, and returns how many processes that was. It does not wait for them: a program's next run does.
func KillLeftovers(ids ...string) int {
	var marks []mark
	for _, id := range ids {
		marks = append(marks, markOf(id))
	}
	killed, _ := killMarked(0, marks...)
	return killed
}
