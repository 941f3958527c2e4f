// Package testbed gives tests real things to run on: the built programs, the
// transport libraries, hosts made of namespaces, and guests with Soft-RoCE.
// Only tests import it. Whatever it starts ends with the test that asked.
package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// patience bounds every wait. It is long, because it only has to tell a hang from a busy machine.
const patience = 90 * time.Second

// Skip skips a test that this machine cannot run, or fails it under RAILYARD_TEST_STRICT=1.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("RAILYARD_TEST_STRICT") == "1" {
		t.Fatalf("RAILYARD_TEST_STRICT forbids skipping: "+format, args...)
	}
	t.Skipf(format, args...)
}

// NeedRoot skips the test for an ordinary user.
func NeedRoot(t testing.TB) {
	t.Helper()
	Long(t)
	if os.Geteuid() != 0 {
		Skip(t, "needs root")
	}
}

// NeedTool returns the path of a program on PATH, or skips the test.
func NeedTool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Skip(t, "needs %s on PATH", name)
	}
	return path
}

// Samples returns a path in the folder of real configs and host captures, or skips the test.
// They are not part of the repository, so even a strict run may skip.
func Samples(t testing.TB, elem ...string) string {
	t.Helper()
	dir := os.Getenv("RAILYARD_TEST_SAMPLES")
	if dir == "" {
		t.Skip("needs RAILYARD_TEST_SAMPLES, a folder of real configs and host captures")
	}
	return filepath.Join(dir, filepath.Join(elem...))
}

// WaitFor polls until done is true. What completes the phrase "waiting for".
func WaitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s after %v", what, patience)
		}
		time.Sleep(pause)
	}
}

// WriteFile writes a file into a new temporary folder and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Long skips the test under -short. A test that takes more than about a second calls it.
// So does whatever gives a test root, a guest, a library or the built programs.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too long for -short")
	}
}
