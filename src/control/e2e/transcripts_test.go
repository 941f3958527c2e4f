package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// TestTranscripts runs the terminal sessions in testdata. `status N PROGRAM ARGS` is exec with an exact exit status.
func TestTranscripts(t *testing.T) {
	testbed.Long(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(testbed.Server(t))+":"+os.Getenv("PATH"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("EXAMPLES", filepath.Join(testbed.Root(t), "utils/examples"))
			env.Setenv("HOST", filepath.Join(testbed.Root(t), "utils/examples/two-rail-ib.json"))
			env.Setenv("RAILYARD_PORT", strconv.Itoa(testbed.FreePort(t)))
			env.Setenv("RAILYARD_CONTROL_IFACE", "lo")
			env.Setenv("RAILYARD_SOCKET_DIR", shortDir(t))
			env.Setenv("RAILYARD_CONTROL_METADATA_PATH", env.WorkDir)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				err, status := ts.Exec(args[1], args[2:]...), 0
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					status, err = exit.ExitCode(), nil
				}
				if err != nil || strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d, %v", status, err)
				}
			},
		},
	})
}
