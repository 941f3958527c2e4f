// Command daos_agent gives a compute node the transport settings that match a system.
package main

import (
	"context"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/src/control/internal/agent"
	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
)

type app struct {
	cli.App
	configPath string
	timeout    time.Duration
}

// The parent-death signal that a launcher may have set belongs to the first thread, so exec must run there.
func init() { runtime.LockOSThread() }

func main() {
	probe.AnswerIfAsked()

	a := &app{}
	root := cli.Group(&cobra.Command{
		Use:     "daos_agent",
		Short:   "Give a program on this host the transport settings that match a system",
		Example: "  daos_agent check\n  daos_agent exec -- ./simulation input.dat",
		// As in stock DAOS, -o names the config before dump-attachinfo, and the output after it.
		TraverseChildren: true,
	}, a.envCommand(), a.execCommand(), a.checkCommand(), a.dumpCommand(), a.scanCommand(), startCommand())
	a.addConfigFlag(root, "o")
	flags := root.PersistentFlags()
	flags.BoolP("insecure", "i", false, "connect without TLS")
	flags.BoolVarP(&a.Debug, "debug", "d", false, "log at debug level")
	flags.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to wait for the system's answer")
	refuseDaemon(root)
	a.Main(root)
}

func (a *app) addConfigFlag(cmd *cobra.Command, shorthand string) {
	cmd.Flags().StringVarP(&a.configPath, "config-path", shorthand, "",
		"the config file (default "+config.AgentPath+", if it exists)")
}

// command completes cmd with work that needs the config.
func (a *app) command(
	cmd *cobra.Command, action func(context.Context, agent.Agent) (render.Result, error),
) *cobra.Command {
	return a.Command(cmd, func(cmd *cobra.Command) (render.Result, error) {
		if a.timeout <= 0 {
			return nil, cli.Usagef("--timeout must be a time such as 30s")
		}
		source, err := config.Open(a.configPath, config.AgentPath)
		if err != nil {
			return nil, err
		}
		flagsByKey := map[string]*pflag.Flag{"transport_config.allow_insecure": cmd.Flags().Lookup("insecure")}
		if source.Overrides, err = config.ReadOverrides(flagsByKey); err != nil {
			return nil, err
		}
		cfg, findings := config.ParseAgent(source)
		if err := findings.Err(); err != nil {
			return nil, err
		}
		return action(cmd.Context(), agent.Agent{Config: cfg, Timeout: a.timeout, Log: a.Log})
	})
}
