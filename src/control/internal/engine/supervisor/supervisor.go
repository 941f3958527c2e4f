// Package supervisor runs a program and restarts it when it ends. It sees to it that neither the
// program nor any descendant of it outlives the supervising process.
//
// The supervising process's main function must call KeepIfAsked.
package supervisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	defaultReadyTimeout = time.Minute
	defaultGrace        = 10 * time.Second
	defaultKillTimeout  = 30 * time.Second // freeing hundreds of gigabytes of pinned memory takes a while

	// StopTimeout is the longest that a program with the default timeouts takes to stop, or to be found stuck.
	StopTimeout = defaultGrace + defaultKillTimeout + 2*keeperTimeout
)

// Program says what to run and how. Its working directory is always "/".
type Program struct {
	// Command is the program, found on the supervisor's own PATH, and its arguments.
	Command []string
	// Env is the whole environment. Only NOTIFY_SOCKET is ever added.
	Env []string
	// ID names the program on this host, across restarts of the supervising process. A run first kills all that is
	// left of earlier runs with its ID, so two must never run at once. Without an ID there are no earlier runs.
	ID string

	// CPUs narrows the CPUs that the supervisor itself may use. Empty leaves them all.
	CPUs []int
	// NUMANode is where the program's memory comes from while there is any.
	NUMANode *int

	// NotifySocket is the path on which the program sends READY=1.
	NotifySocket string
	// Listen prepares another kind of handshake, before each run. With neither, a program is ready once started.
	Listen func() (Handshake, error)
	// ReadyTimeout bounds the wait for the handshake. Zero means a minute.
	ReadyTimeout time.Duration
	// Grace is the time between SIGTERM and SIGKILL. Zero means ten seconds.
	Grace time.Duration
	// KillTimeout is the time after SIGKILL until a process counts as stuck. Zero means 30 seconds.
	KillTimeout time.Duration
	// Kill, once closed, stops the program at once, even in its grace period.
	Kill <-chan struct{}

	// Log gets the program's output, one entry a line.
	Log *logrus.Entry
	// Secrets are redacted from that output, and from the reason of an exit.
	Secrets []string
}

// Address is where a program says that its peers reach it.
type Address struct {
	URI       string
	RunNumber uint64 // the program's own number for this run, if its peers need one
}

// Handshake is the supervisor's end of the protocol by which one run of a program says that it is ready.
type Handshake interface {
	// NotReady says what has not happened, for the error once the time is up.
	NotReady() string
	// Serve talks to the program until ctx ends, and calls ready at most once. If it returns before that,
	// the program is killed, and the error is the reason.
	Serve(ctx context.Context, ready func(Address)) error
	// Close is called when the program is gone.
	Close()
}

// runOnce runs the program until nothing of it is left. It returns why the program ended,
// or nil if that was because ctx ended or Kill was closed. The ready function must not block.
func runOnce(ctx context.Context, p Program, ready func(pid int, address Address)) error {
	m, killTimeout := markOf(cmp.Or(p.ID, rand.Text())), cmp.Or(p.KillTimeout, defaultKillTimeout)
	if p.ID != "" {
		killed, err := killMarked(killTimeout, m)
		if err != nil {
			return fmt.Errorf("its previous run has not ended: %w", err)
		}
		if killed > 0 {
			p.Log.WithField("processes", killed).Warn("killed what was left of its previous run")
		}
	}
	// Each run has a handshake of its own, so that it cannot pass for ready on the word of the last.
	handshake, err := p.listen()
	if err != nil {
		return err
	}
	if handshake != nil {
		defer handshake.Close()
	}
	k, err := startKeeper(p, m)
	if err != nil {
		return errors.New(p.Redact(err.Error()))
	}
	reason := p.Redact(p.watch(ctx, k, handshake, ready))
	stuck := k.killAll(killTimeout)
	if summary := k.outputSummary(); summary != "" {
		reason += "; " + summary
	}
	switch wanted := p.wanted(ctx); {
	case !wanted:
		return stuck
	case stuck != nil:
		return fmt.Errorf("%s; %w", reason, stuck)
	}
	return errors.New(reason)
}

// listen opens the program's handshake, if it has one.
func (p *Program) listen() (Handshake, error) {
	switch {
	case p.Listen != nil:
		return p.Listen()
	case p.NotifySocket == "":
		return nil, nil
	}
	return listenForNotify(p.NotifySocket)
}

// Environ is the environment that the program gets.
func (p *Program) Environ() []string {
	if p.NotifySocket == "" {
		return p.Env
	}
	const variable = "NOTIFY_SOCKET="
	env := slices.DeleteFunc(slices.Clone(p.Env), func(entry string) bool { return strings.HasPrefix(entry, variable) })
	return append(env, variable+p.NotifySocket)
}

// Redact removes the program's secrets from a text.
func (p *Program) Redact(text string) string { return newRedactor(p.Secrets).Replace(text) }

// wanted reports whether nobody has asked the program to stop.
func (p *Program) wanted(ctx context.Context) bool {
	select {
	case <-p.Kill:
		return false
	default:
		return ctx.Err() == nil
	}
}

// watch follows one run until the program has ended or has to be killed, and returns why.
func (p *Program) watch(ctx context.Context, k *keeper, handshake Handshake, ready func(int, Address)) string {
	var server sync.WaitGroup
	defer server.Wait()
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx)) // a program may talk while it stops
	defer stopServing()
	var (
		pid                 int
		stop                = ctx.Done()
		addresses           = make(chan Address, 1)
		failed              = make(chan error, 1)
		notReady, graceOver <-chan time.Time
	)
	readyTimeout, grace := cmp.Or(p.ReadyTimeout, defaultReadyTimeout), cmp.Or(p.Grace, defaultGrace)
	for {
		select {
		case event, open := <-k.events:
			switch {
			case !open:
				return "its " + keeperName + " process was killed"
			case event.Ended != "":
				return event.Ended
			case event.Warning != "":
				p.Log.Warn(event.Warning)
			case handshake == nil:
				ready(event.PID, Address{})
			default:
				pid, notReady = event.PID, time.After(readyTimeout)
				server.Go(func() { failed <- handshake.Serve(serving, func(a Address) { addresses <- a }) })
			}
		case address := <-addresses:
			notReady = nil
			ready(pid, address)
		case err := <-failed:
			if ctx.Err() == nil { // one that is stopping keeps its grace period
				return fmt.Sprint(err)
			}
		case <-notReady:
			if ctx.Err() == nil {
				return fmt.Sprintf("%s within %v", handshake.NotReady(), readyTimeout)
			}
		case <-stop:
			stop, graceOver = nil, time.After(grace)
			k.terminate()
		case <-graceOver:
			p.Log.Warnf("still running %v after SIGTERM: killing it", grace)
			return "killed after its grace period"
		case <-p.Kill:
			return "killed on request"
		}
	}
}
