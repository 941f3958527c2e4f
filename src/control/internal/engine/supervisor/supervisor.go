// Package supervisor keeps a program running, and sees to it that neither the
// program nor any descendant of it outlives the supervising process.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	defaultReadyTimeout = time.Minute
	defaultGrace        = 10 * time.Second
)

// Program says what to run and how. Its working directory is always "/".
type Program struct {
	// Command is the program, found on the supervisor's own PATH, and its arguments.
	Command []string
	// Env is the whole environment. Only NOTIFY_SOCKET is ever added.
	Env []string

	// CPUs narrows the CPUs that the supervisor itself may use. Empty leaves them all.
	CPUs []int
	// NUMANode is where the program's memory comes from while there is any.
	NUMANode *int

	// NotifySocket is the path on which the program sends READY=1. Without one it is ready once started.
	NotifySocket string
	// ReadyTimeout bounds the wait for READY=1. Zero means a minute.
	ReadyTimeout time.Duration
	// Grace is the time between SIGTERM and SIGKILL. Zero means ten seconds.
	Grace time.Duration
	// Kill, once closed, stops the program at once, even in its grace period.
	Kill <-chan struct{}

	// Log gets the program's output, one entry a line.
	Log *logrus.Entry
	// Secret is redacted from that output.
	Secret string
}

// State is where a program is in its life.
type State string

// Stopped and Failed are final, and mean that no process is left.
const (
	Starting   State = "starting"
	Ready      State = "ready"
	Restarting State = "restarting"
	Stopped    State = "stopped"
	Failed     State = "failed"
)

// Status is reported at every change of state.
type Status struct {
	State    State
	PID      int // while Ready
	Restarts int
	Reason   string // how the last run ended, while Restarting or Failed
}

// Run keeps the program running until ctx ends or Kill is closed, and returns
// nil once it is gone. It gives up on a crash loop and returns the reason.
// The process's main function must have called KeepIfAsked.
func Run(ctx context.Context, p Program, report func(Status)) error {
	crashes := 0
	for restarts := 0; ; restarts++ {
		report(Status{State: Starting, Restarts: restarts})
		var readyAt time.Time
		ended := p.runOnce(ctx, func(pid int) {
			readyAt = time.Now()
			report(Status{State: Ready, PID: pid, Restarts: restarts})
		})
		if !p.pause(ctx, 0) {
			report(Status{State: Stopped, Restarts: restarts})
			return nil
		}

		var served time.Duration
		if !readyAt.IsZero() {
			served = time.Since(readyAt)
		}
		next := afterCrash(crashes, served)
		if crashes = next.crashes; next.giveUp {
			err := fmt.Errorf("gave up after %d failures in a row: %w", crashes, ended)
			report(Status{State: Failed, Restarts: restarts, Reason: err.Error()})
			return err
		}
		report(Status{State: Restarting, Restarts: restarts, Reason: ended.Error()})
		if !p.pause(ctx, next.delay) {
			report(Status{State: Stopped, Restarts: restarts})
			return nil
		}
	}
}

// pause waits for delay, and reports whether the program is still wanted.
func (p Program) pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-p.Kill:
	case <-time.After(delay):
	}
	select {
	case <-p.Kill:
		return false
	default:
		return ctx.Err() == nil
	}
}

// runOnce runs the program until nothing of it is left, and returns why it ended.
func (p Program) runOnce(ctx context.Context, ready func(pid int)) error {
	var notified <-chan struct{}
	if p.NotifySocket != "" {
		// Each run has a new socket, so that it cannot pass for ready on the word of the last.
		socket, err := listenForReady(p.NotifySocket)
		if err != nil {
			return err
		}
		defer socket.close()
		notified = socket.ready
		const variable = "NOTIFY_SOCKET="
		p.Env = slices.DeleteFunc(slices.Clone(p.Env), func(entry string) bool { return strings.HasPrefix(entry, variable) })
		p.Env = append(p.Env, variable+p.NotifySocket)
	}

	k, err := startKeeper(p)
	if err != nil {
		return err
	}
	ended := p.watch(ctx, k, notified, ready)
	if lastLines := k.finish(); len(lastLines) > 0 {
		return fmt.Errorf("%w; last output: %s", ended, strings.Join(lastLines, " | "))
	}
	return ended
}

// watch follows one run until the program has ended or has to be killed.
func (p Program) watch(ctx context.Context, k *keeper, notified <-chan struct{}, ready func(pid int)) error {
	var (
		pid                 int
		stop                = ctx.Done()
		becameReady         <-chan struct{}
		notReady, graceOver <-chan time.Time
	)
	readyTimeout, grace := cmp.Or(p.ReadyTimeout, defaultReadyTimeout), cmp.Or(p.Grace, defaultGrace)
	for {
		select {
		case event, open := <-k.events:
			switch {
			case !open:
				return errors.New("its " + keeperName + " process was killed")
			case event.Ended != "":
				return errors.New(event.Ended)
			case event.Warning != "":
				p.Log.Warn(event.Warning)
			case notified == nil:
				ready(event.PID)
			default:
				pid, becameReady, notReady = event.PID, notified, time.After(readyTimeout)
			}
		case <-becameReady:
			becameReady, notReady = nil, nil
			ready(pid)
		case <-notReady:
			return fmt.Errorf("it sent no READY=1 to NOTIFY_SOCKET within %v", readyTimeout)
		case <-stop:
			stop, graceOver = nil, time.After(grace)
			k.terminate()
		case <-graceOver:
			p.Log.Warnf("still running %v after SIGTERM: killing it", grace)
			return ctx.Err()
		case <-p.Kill:
			return context.Canceled
		}
	}
}
