package cli

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
)

// capture sends one of the standard streams to a file until the test ends, and gives a reader of that file.
func capture(t *testing.T, stream **os.File) func() string {
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	original := *stream
	*stream = file
	t.Cleanup(func() {
		*stream = original
		file.Close()
	})
	return func() string {
		data, _ := os.ReadFile(file.Name())
		return string(data)
	}
}

func TestEachOutcomeHasItsStatusAndOneJSONDocument(t *testing.T) {
	fault := finding.New(finding.Error, "fault", "eth0 is down")
	for name, c := range map[string]struct {
		arguments string
		err       error
		status    int
		stderr    string
	}{
		"success":                {"network scan", nil, statusOK, ""},
		"an error":               {"network scan", errors.New("no \x1b[2Janswer"), statusFailed, "answer"},
		"a finding":              {"network scan", fault, statusFailed, "eth0 is down"},
		"a late usage error":     {"network scan", Usagef("name a host"), statusUsage, "dmg network scan --help"},
		"a mistyped command":     {"network scna", nil, statusUsage, "did you mean scan?"},
		"a group alone":          {"network", nil, statusUsage, "name a command: scan"},
		"a flag taken as a name": {"network scan -p -v", nil, statusUsage, "--provider needs a value"},
	} {
		t.Run(name, func(t *testing.T) {
			app := &App{JSON: true}
			scan := app.Command(&cobra.Command{Use: "scan"}, func(*cobra.Command) (render.Result, error) { return nil, c.err })
			scan.Flags().StringP("provider", "p", "", "")
			root := &cobra.Command{Use: "dmg", SilenceErrors: true, SilenceUsage: true}
			Group(root, Group(&cobra.Command{Use: "network"}, scan)).SetArgs(strings.Fields(c.arguments))
			stdout, stderr := capture(t, &os.Stdout), capture(t, &os.Stderr)

			status := app.finish(root.ExecuteC())
			var document struct{ Status int }
			if err := json.Unmarshal([]byte(stdout()), &document); err != nil {
				t.Fatalf("%v in %q", err, stdout())
			}
			if status != c.status || document.Status != c.status {
				t.Errorf("the status is %d, and %d in the document, want %d", status, document.Status, c.status)
			}
			if !strings.Contains(stderr(), c.stderr) || strings.Contains(stderr(), "\x1b") {
				t.Errorf("stderr is %q, want printable text with %q", stderr(), c.stderr)
			}
		})
	}
}
