package main

import (
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
)

// target is the flags that say which host a command looks at: this one, or a capture.
type target struct {
	inspect.Target
	ignoreConfig, rescan bool
}

func (t *target) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&t.Snapshot, "snapshot", "",
		"look at a `FILE` from \"network snapshot\"; check and generate also take a folder of them")
	flags.StringVar(&t.Sysroot, "sysroot", "", "look at a copy of a host's sys and proc/sys in `DIR`")
	flags.BoolVar(&t.ignoreConfig, "ignore-config", false, "read no config file")
	flags.BoolVar(&t.rescan, "rescan", false, "ask the libraries afresh")
	cmd.MarkFlagsMutuallyExclusive("snapshot", "sysroot")
}

// one opens the target of a command that looks at a single host.
func (t *target) one(cfg *config.Server) (inspect.Host, error) {
	if t.IsFolder() {
		return inspect.Host{}, cli.Usagef(
			"--snapshot %s is a folder, and this command looks at one host; name a file in it", t.Snapshot)
	}
	return t.Open(cfg)
}
