// Package scale tests and times the built programs where things are many, large, slow or broken.
package scale

import (
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// limited is a command line that runs command under a limit of the shell's ulimit.
func limited(limit string, command ...string) []string {
	return append([]string{"sh", "-ec", "ulimit " + limit + `; exec "$@"`, "sh"}, command...)
}

// memoryCap is 512 MiB of data: a cap on address space would stop any Go program from
// starting. Each thread's stack counts in full, so on many cores they have to be small.
const memoryCap = "-d 524288; ulimit -s 512"

// expect checks a command's exit status, and that it wrote each text.
func expect(t testing.TB, result testbed.Result, status int, texts ...string) {
	t.Helper()
	shown := fmt.Sprintf("exit status %d\nstdout:\n%.3000s\nstderr:\n%.3000s", result.Status, result.Stdout, result.Stderr)
	if result.Status != status || strings.Contains(result.Stderr, "goroutine ") {
		t.Fatalf("want exit status %d and no crash, got %s", status, shown)
	}
	for _, text := range texts {
		if !strings.Contains(result.Stdout, text) && !strings.Contains(result.Stderr, text) {
			t.Errorf("want %q, got %s", text, shown)
		}
	}
}

// repeat joins n lines or list items, each made from its number.
func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}
