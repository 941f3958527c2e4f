package supervisor

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// KeepIfAsked does a keeper's job and exits, if this process was started as
// one. Otherwise it returns at once. Call it first in main.
func KeepIfAsked() {
	if os.Args[0] != keeperName {
		return
	}
	// The program inherits this thread's binding, and dies with this thread.
	runtime.LockOSThread()
	// A service manager signals all processes at once, but the keeper must go
	// last. Signals are caught, not ignored, which the program would inherit.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE)
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0) // only for ps to show
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, unix.SIGCHLD)

	events := gob.NewEncoder(os.Stdout)
	send := func(e event) { _ = events.Encode(e) } // a supervisor that died shows on stdin
	if err := runProgram(bufio.NewReader(os.Stdin), childEnded, send); err != nil {
		send(event{Ended: err.Error()})
	}
	killDescendants(childEnded)
	unix.Exit(0) // os.Exit lingers for a second under the race detector
}

// runProgram returns how the program ended, or nil if the supervisor closed the pipe first.
func runProgram(input *bufio.Reader, childEnded <-chan os.Signal, send func(event)) error {
	var j job
	if err := gob.NewDecoder(input).Decode(&j); err != nil {
		return fmt.Errorf("reading what to run: %w", err)
	}
	// This makes the keeper the parent of every descendant that loses its own.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", err)
	}
	for _, err := range []error{j.Mark.putOnSelf(), bindCPUs(j.CPUs), preferMemory(j.NUMANodes)} {
		if err != nil {
			send(event{Warning: err.Error()})
		}
	}
	pid, err := j.start()
	if err != nil {
		return fmt.Errorf("starting %s: %w", j.Path, err)
	}
	send(event{PID: pid})

	terminate, released := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(released)
		if _, err := input.ReadByte(); err == nil {
			terminate <- struct{}{}
			_, _ = input.ReadByte() // returns when the pipe closes
		}
	}()
	// One loop both reaps and signals, so the program's id cannot have been reused when its group is signalled.
	var outcome error
	for stopping := false; ; {
		select {
		case <-released:
			return nil
		case <-terminate:
			stopping = true
			terminateAll(pid)
		case <-childEnded:
			statuses, othersLeft := reap()
			if status, ended := statuses[pid]; ended && outcome == nil {
				outcome = describeExit(status)
			}
			// A shell wrapper ends at once on SIGTERM. The grace period is for the processes behind it too.
			if outcome != nil && (!stopping || !othersLeft) {
				return outcome
			}
		}
	}
}

func (j job) start() (pid int, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	// Descriptors that the server inherited stop here, from Linux 5.11 on.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	return syscall.ForkExec(j.Path, j.Command, &syscall.ProcAttr{
		Env:   j.Env,
		Files: []uintptr{null.Fd(), os.Stderr.Fd(), os.Stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	})
}

func descendants() []process {
	self := os.Getpid()
	return withDescendants(func(p process) bool { return p.parent == self })
}

// terminateAll sends one SIGTERM to every descendant, and SIGCONT, since a suspended one has to run to handle it.
func terminateAll(group int) {
	// The list is made first, so that it lacks what the handlers of SIGTERM start in order to clean up.
	all := descendants()
	for _, sig := range []syscall.Signal{unix.SIGTERM, unix.SIGCONT} {
		_ = unix.Kill(-group, sig) // if it fails, the grace period runs out
		for _, p := range all {
			if p.group != group {
				p.signal(sig)
			}
		}
	}
}

// killDescendants returns once this process has no child left.
func killDescendants(childEnded <-chan os.Signal) {
	for {
		if _, othersLeft := reap(); !othersLeft {
			return
		}
		for _, p := range descendants() {
			p.signal(unix.SIGKILL)
		}
		select {
		case <-childEnded:
		case <-time.After(100 * time.Millisecond): // an orphan comes to us without a signal
		}
	}
}

// reap collects the children that have ended.
func reap() (statuses map[int]unix.WaitStatus, othersLeft bool) {
	statuses = map[int]unix.WaitStatus{}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 {
			return statuses, !errors.Is(err, unix.ECHILD)
		}
		statuses[pid] = status
	}
}

func describeExit(status unix.WaitStatus) error {
	if status.Signaled() {
		return fmt.Errorf("killed by signal %d (%v)", status.Signal(), status.Signal())
	}
	return fmt.Errorf("exit status %d", status.ExitStatus())
}
