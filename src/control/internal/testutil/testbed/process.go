package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int // 128 plus the signal's number, if one ended it
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\nstdout:\n%s\nstderr:\n%s", r.Status, r.Stdout, r.Stderr)
}

// Process is a started command.
type Process struct {
	PID int // as its host sees it

	label string
	argv  []string // the command behind "env -i"
	// dir is the working directory. Output goes to files there, which a child
	// that lingers cannot hold open against us as it could a pipe.
	dir    string
	kill   func(pid int, sig syscall.Signal) error
	done   chan struct{}
	status int // set before done is closed
}

func (h *Host) start(t testing.TB, command []string) *Process {
	t.Helper()
	p := &Process{
		label: h.Name + ": " + shellescape.QuoteCommand(command),
		argv:  slices.Concat([]string{"env", "-i"}, h.env, command),
		dir:   t.TempDir(),
		done:  make(chan struct{}),
	}
	h.launch(t, p)
	t.Cleanup(func() {
		if !p.Exited() {
			_ = p.kill(-p.PID, syscall.SIGKILL) // it may just have ended
			p.Wait(t)
		}
	})
	return p
}

func launchLocal(t testing.TB, p *Process) {
	t.Helper()
	stdout, err := os.Create(filepath.Join(p.dir, "stdout"))
	check(t, err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(p.dir, "stderr"))
	check(t, err)
	defer stderr.Close()

	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	check(t, cmd.Start())
	p.PID, p.kill = cmd.Process.Pid, syscall.Kill
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // the status says it all
		status := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if p.status = status.ExitStatus(); status.Signaled() {
			p.status = 128 + int(status.Signal())
		}
	}()
}

func (p *Process) String() string { return p.label }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.read("stderr") }

func (p *Process) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(p.dir, name)) // no file yet is no output yet
	return string(text)
}

// Signal sends a signal to the process alone.
func (p *Process) Signal(t testing.TB, sig syscall.Signal) {
	t.Helper()
	check(t, p.kill(p.PID, sig))
}

// PeakMiB is the most memory that a running process of this machine has held.
func (p *Process) PeakMiB(t testing.TB) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
	check(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(peak, &kib)
	check(t, err)
	return kib / 1024
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		t.Fatalf("%v: still running after %v\nstdout:\n%s\nstderr:\n%s", p, patience, p.Stdout(), p.Stderr())
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Status: p.status}
}

// WaitForOutput waits until the process has written text to either stream.
func (p *Process) WaitForOutput(t testing.TB, text string) {
	t.Helper()
	WaitFor(t, fmt.Sprintf("%q from %v", text, p), func() bool {
		t.Helper()
		exited := p.Exited()
		found := strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text)
		if exited && !found {
			t.Fatalf("%v: ended with status %d before it wrote %q", p, p.status, text)
		}
		return found
	})
}
