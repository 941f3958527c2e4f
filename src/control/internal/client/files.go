package client

import (
	"fmt"
	"math"
	"syscall"
)

const (
	// spareFiles are for the standard streams and the runtime.
	spareFiles = 16
	// ConnectingFiles is the most that a connection takes beside its own while it is made. These are the other ends of
	// a child's pipes and the pipe that reports its start, or the sockets that look up a name.
	ConnectingFiles = 5
)

// fileLimit is the hard limit on open files, to which Go has raised the soft one.
func fileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// RoomForFiles is how many hosts fit in the limit on open files, if each takes perHost of them. It is at least 1.
func RoomForFiles(perHost int) int { return max((fileLimit()-spareFiles)/perHost, 1) }

// CheckFiles refuses to hold more connections than the limit on open files allows. Otherwise the last hosts would
// seem to be at fault.
func CheckFiles(hosts, perHost int) error {
	needed := hosts*perHost + min(hosts, wave)*ConnectingFiles + spareFiles
	if limit := fileLimit(); needed > limit {
		return fmt.Errorf("connections to %d hosts at once need %d open files, but the limit here is %d; "+
			"raise `ulimit -n`, or name fewer hosts", hosts, needed, limit)
	}
	return nil
}
