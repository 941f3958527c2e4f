package native

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// Activity is what one poll of a library did.
type Activity int

// The outcomes of a poll.
const (
	Idle Activity = iota // nothing had arrived
	Busy                 // data moved, and more is expected
	Done                 // everything that was awaited has ended
)

const (
	// spinTime is longer than a round trip over RDMA.
	spinTime = 5 * time.Microsecond
	// sleepAfter is long enough that one sleep changes the measured time of a transfer by only a few percent.
	sleepAfter = 2 * time.Millisecond
	sleepTime  = 20 * time.Microsecond // the kernel adds its timer slack, 50 µs by default
)

// Poll calls poll until it is done or fails, or until ctx ends. Both libraries move data only while they are polled.
//
// While nothing arrives it first spins, then yields to a peer that may need the same core, and then sleeps. Sleeping
// keeps the wait for a slow link from looking like a wait for a CPU.
func Poll(ctx context.Context, poll func() (Activity, error)) error {
	start := time.Now()
	var idleSince time.Duration
	for {
		activity, err := poll()
		if activity == Done || err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		waited := time.Since(start)
		switch {
		case activity == Busy:
			idleSince = waited
		case waited-idleSince < spinTime:
		case waited < sleepAfter:
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // never fails
			idleSince = time.Since(start)
		default:
			pause := unix.NsecToTimespec(sleepTime.Nanoseconds())
			_ = unix.Nanosleep(&pause, nil) // a signal only shortens it
		}
	}
}
