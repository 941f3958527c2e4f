package testbed

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
)

// Host is a place to run commands: this machine, a set of namespaces or a guest.
// A command gets PATH, HOME and what With added, and nothing else of the test's environment.
type Host struct {
	Name   string
	env    []string
	launch func(testing.TB, *Process)
}

// Local returns this machine itself.
func Local(t testing.TB) *Host { return newHost(t, "localhost", launchLocal) }

func newHost(t testing.TB, name string, launch func(testing.TB, *Process)) *Host {
	return &Host{Name: name, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}, launch: launch}
}

// With returns the same host with more NAME=value entries for its commands.
func (h *Host) With(env ...string) *Host {
	return &Host{Name: h.Name, env: slices.Concat(h.env, env), launch: h.launch}
}

// Start starts a command. When the test ends, its process group is killed and,
// if the test failed, its output is logged.
func (h *Host) Start(t testing.TB, command ...string) *Process {
	t.Helper()
	p := h.start(t, command)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%v\nstdout:\n%s\nstderr:\n%s", p, p.Stdout(), p.Stderr())
		}
	})
	return p
}

// Run runs a command to its end, whatever its exit status.
func (h *Host) Run(t testing.TB, command ...string) Result {
	t.Helper()
	return h.start(t, command).Wait(t)
}

// Must runs a command that has to succeed, and returns its standard output.
func (h *Host) Must(t testing.TB, command ...string) string {
	t.Helper()
	p := h.start(t, command)
	result := p.Wait(t)
	if result.Status != 0 {
		t.Fatalf("%v: %v", p, result)
	}
	return result.Stdout
}

// Sh is Must for a shell script, which stops at its first failure.
func (h *Host) Sh(t testing.TB, script string) string {
	t.Helper()
	return h.Must(t, "sh", "-ec", script)
}

// WaitForPort waits until something on the host listens on a TCP port, without connecting to it.
func (h *Host) WaitForPort(t testing.TB, port int) {
	t.Helper()
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, port))
	WaitFor(t, fmt.Sprintf("port %d of %s", port, h.Name), func() bool {
		return listening.MatchString(h.Run(t, "cat", "/proc/net/tcp", "/proc/net/tcp6").Stdout)
	})
}
