// Command dmg asks and controls many servers at once.
package main

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
)

type app struct {
	cli.App
	routeFlags
}

func main() {
	tuneCollector()
	a := &app{}
	root := cli.Group(&cobra.Command{
		Use:   "dmg",
		Short: "Ask and control many servers at once",
		Example: "  dmg --ssh -l 'node[01-16]' network test\n" +
			"  dmg -l 'node[01-16]' network scan -p ucx+all\n" +
			"  dmg network check",
	}, a.networkCommand(), a.systemCommand(), a.configCommand(), a.serverVersionCommand())
	a.addRouteFlags(root.PersistentFlags())
	root.PersistentFlags().BoolVarP(&a.Debug, "debug", "d", false, "log at debug level")
	a.Main(root)
}

// tuneCollector trades memory for CPU: connections leave much garbage and little else. With 4,096 hosts
// this saves a fifth of a scan's CPU. The limit keeps large replies from costing five times their size.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(256 << 20)
	}
}
