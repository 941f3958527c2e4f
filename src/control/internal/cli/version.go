package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/render"
)

// version is set by the Makefile. `go install` records the module's version instead.
var version string

// Version names this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "unknown")
	}
	return cmp.Or(version, "unknown")
}

type versionResult struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Go      string `json:"go"`
}

func (v versionResult) Text(p *render.Page) {
	p.Line("%s version %s (Railyard, %s)", v.Name, v.Version, v.Go)
}

func (a *App) versionCommand(program string) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this program's version", Example: "  " + program + " version"}
	return a.Command(cmd, func(*cobra.Command) (render.Result, error) {
		return versionResult{program, Version(), runtime.Version()}, nil
	})
}
