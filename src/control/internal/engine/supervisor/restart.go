package supervisor

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// maxCrashes in a row make a crash loop.
	maxCrashes = 5
	firstDelay = 200 * time.Millisecond
	// A program that was ready for steadyAfter has shown that it can run, and starts with a clean record.
	steadyAfter = 10 * time.Second
)

// State is where a program is in its life.
type State string

// Stopped and Failed are final.
const (
	Starting   State = "starting"
	Ready      State = "ready"
	Restarting State = "restarting"
	Stopped    State = "stopped" // and no process is left
	Failed     State = "failed"
)

// Status is reported at every change of state.
type Status struct {
	State    State
	PID      int     // while Ready
	Address  Address // while Ready, if the program told it
	Restarts int
	Reason   string // how the last run ended, while Restarting or Failed
}

// Run keeps the program running until ctx ends or Kill is closed, and returns nil once it is gone.
// It fails on a crash loop, and if a process cannot be killed. The report function must not block.
func Run(ctx context.Context, p Program, report func(Status)) error {
	crashes := 0
	for restarts := 0; ; restarts++ {
		report(Status{State: Starting, Restarts: restarts})
		var readyAt time.Time
		err := runOnce(ctx, p, func(pid int, address Address) {
			readyAt = time.Now()
			report(Status{State: Ready, PID: pid, Address: address, Restarts: restarts})
		})
		var served time.Duration
		if !readyAt.IsZero() {
			served = time.Since(readyAt)
		}
		next := afterCrash(crashes, served)
		crashes = next.crashes

		switch {
		case err == nil:
			report(Status{State: Stopped, Restarts: restarts})
			return nil
		case errors.Is(err, ErrStuck):
			report(Status{State: Failed, Restarts: restarts, Reason: err.Error()})
			return err
		case next.giveUp:
			err = fmt.Errorf("gave up after %d failures in a row: %w", crashes, err)
			report(Status{State: Failed, Restarts: restarts, Reason: err.Error()})
			return err
		}
		report(Status{State: Restarting, Restarts: restarts, Reason: err.Error()})
		select {
		case <-ctx.Done():
		case <-p.Kill:
		case <-time.After(next.delay):
		}
		if !p.wanted(ctx) {
			report(Status{State: Stopped, Restarts: restarts})
			return nil
		}
	}
}

// decision is what to do about a program that ended unasked, whatever its exit status.
type decision struct {
	crashes int // in a row, this one included
	giveUp  bool
	delay   time.Duration
}

// afterCrash is the restart policy. Served is how long the program had been ready.
func afterCrash(earlierCrashes int, served time.Duration) decision {
	crashes := earlierCrashes + 1
	if served >= steadyAfter {
		crashes = 1
	}
	if crashes >= maxCrashes {
		return decision{crashes: crashes, giveUp: true}
	}
	return decision{crashes: crashes, delay: firstDelay << (crashes - 1)}
}
