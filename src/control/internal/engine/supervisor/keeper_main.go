package supervisor

import (
	"bufio"
	"encoding/gob"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// KeepIfAsked does a keeper's job and exits, if Run started this process as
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

	events := gob.NewEncoder(os.Stdout)
	send := func(e event) { _ = events.Encode(e) } // a supervisor that died shows on stdin
	if err := keep(bufio.NewReader(os.Stdin), send); err != nil {
		send(event{Ended: err.Error()})
	}
	killChildren(func(child) bool { return true })
	unix.Exit(0) // os.Exit lingers for a second under the race detector
}

// keep runs the ordered program and returns how it ended, or nil if the supervisor let go first.
func keep(orders *bufio.Reader, send func(event)) error {
	var o order
	if err := gob.NewDecoder(orders).Decode(&o); err != nil {
		return fmt.Errorf("reading what to run: %w", err)
	}
	if err := adoptOrphans(); err != nil {
		return err
	}
	for _, err := range []error{bindCPUs(o.CPUs), preferMemory(o.NUMANodes)} {
		if err != nil {
			send(event{Warning: err.Error()})
		}
	}
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, unix.SIGCHLD)
	pid, err := o.start()
	if err != nil {
		return fmt.Errorf("starting %s: %w", o.Path, err)
	}
	send(event{PID: pid})

	terminate := make(chan struct{})
	go func() {
		defer close(terminate)
		for _, err := orders.ReadByte(); err == nil; _, err = orders.ReadByte() {
			terminate <- struct{}{}
		}
	}()
	// One loop both reaps and signals, so no signal can go to a reused process id.
	for {
		select {
		case _, open := <-terminate:
			if !open {
				return nil
			}
			_ = unix.Kill(-pid, unix.SIGTERM) // if it fails, the grace period runs out
			_ = unix.Kill(-pid, unix.SIGCONT) // a stopped program has to run to handle it
		case <-childEnded:
			if err := reap(pid); err != nil {
				return err
			}
		}
	}
}

func (o order) start() (pid int, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	// Descriptors that the server inherited stop here, from Linux 5.11 on.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	return syscall.ForkExec(o.Path, o.Command, &syscall.ProcAttr{
		Env:   o.Env,
		Files: []uintptr{null.Fd(), os.Stderr.Fd(), os.Stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	})
}

// reap collects the children that have ended. If program is one, it returns how.
func reap(program int) error {
	for {
		var status unix.WaitStatus
		pid, _ := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		switch {
		case pid <= 0:
			return nil
		case pid == program && status.Signaled():
			return fmt.Errorf("killed by signal %d (%v)", status.Signal(), status.Signal())
		case pid == program:
			return fmt.Errorf("exit status %d", status.ExitStatus())
		}
	}
}
