package native

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// Spin calls poll until it is done, fails or ctx ends. Both libraries move data
// only while they are polled. The longer it waits, the more of its core it gives
// up: first to a peer that may need that very core, then to anyone.
func Spin(ctx context.Context, poll func() (done bool, err error)) error {
	const (
		eager = 5 * time.Microsecond // longer than a round trip over RDMA
		stuck = 200 * time.Millisecond
	)
	for start, pause := time.Now(), eager; ; {
		if done, err := poll(); done || err != nil {
			return err
		}
		switch waited := time.Since(start); {
		case waited < pause:
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case waited < stuck:
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
			pause = time.Since(start) + eager
		default:
			time.Sleep(100 * time.Microsecond)
		}
	}
}
