package main

import (
	"errors"

	"github.com/spf13/cobra"
)

var errNoDaemon = errors.New("this is Railyard's agent, which is not a daemon and needs no service: " +
	"run programs with `daos_agent exec -- PROGRAM`")

// startCommand answers a script that starts stock DAOS's daemon by name.
func startCommand() *cobra.Command {
	return &cobra.Command{
		Use: "start", Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error { return errNoDaemon },
	}
}

// refuseDaemon answers stock's service file, which gives no command, and perhaps flags that only the daemon has.
func refuseDaemon(root *cobra.Command) {
	for name, shorthand := range map[string]string{"runtime_dir": "s", "logfile": "l"} {
		root.Flags().StringP(name, shorthand, "", "")
		root.Flags().Lookup(name).Hidden = true
	}
	mistyped := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errNoDaemon
		}
		return mistyped(cmd, args)
	}
}
