package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// Exec replaces this process with the command, so that the launcher's signals, limits, binding and open files are the
// program's own, and so is the exit status. It returns only if nothing was run.
func (a Agent) Exec(ctx context.Context, command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // the caller's PATH is obeyed as a shell would
		return fmt.Errorf("cannot run %s: %w", command[0], errors.Unwrap(err))
	}
	choice, err := a.Plan(ctx)
	if err != nil {
		return err
	}
	if err := choice.Findings.Err(); err != nil {
		return err
	}
	planned := choice.Engines[0]
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return planned.Lookup(name) != ""
	})
	signal.Reset() // a SIGINT that the caller ignored is ignored again
	if err := ctx.Err(); err != nil {
		return err
	}
	err = syscall.Exec(path, command, append(inherited, planned.Environ()...))
	return fmt.Errorf("cannot run %s: %w", path, err)
}
