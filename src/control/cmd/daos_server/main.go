// Command daos_server scans this host's fabric, plans its engines' transport settings and runs the engines.
package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/endpoint"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/server"
)

type app struct {
	cli.App
	configPath string
	engineKind string
}

func main() {
	supervisor.KeepIfAsked()
	probe.AnswerIfAsked()
	endpoint.RunIfAsked()

	a := &app{}
	root := cli.Group(&cobra.Command{
		Use:   "daos_server",
		Short: "Scan this host's fabric, plan its engines' transport settings and run them",
		Example: "  daos_server network scan\n  daos_server config generate > daos_server.yml\n" +
			"  daos_server start -o daos_server.yml",
	}, a.startCommand(), a.networkCommand(), a.configCommand(), a.certsCommand(), a.msCommand(), a.stdioCommand(),
		a.engineCommand())
	root.PersistentFlags().StringVarP(&a.configPath, "config", "o", "",
		"the config file (default "+config.ServerPath+", if it exists)")
	root.PersistentFlags().BoolVarP(&a.Debug, "debug", "b", false, "log at debug level")
	a.Main(root)
}

// load reads the config that -o names or, with useDefault, the one in the stock place.
func (a *app) load(useDefault bool, flags map[string]*pflag.Flag) (*config.Server, finding.List, error) {
	var defaults []string
	if useDefault {
		defaults = []string{config.ServerPath}
	}
	source, err := config.Open(a.configPath, defaults...)
	if err != nil {
		return nil, nil, err
	}
	if source.Overrides, err = config.ReadOverrides(flags); err != nil {
		return nil, nil, err
	}
	if a.engineKind != "" {
		source.EngineKind.At.Source = "--engine-kind"
		if source.EngineKind.V, err = config.ParseKind(a.engineKind); err != nil {
			return nil, nil, cli.Usagef("--engine-kind is %v, not %q", err, a.engineKind)
		}
	}
	cfg, findings := config.ParseServer(source)
	a.Log.WithField("path", cfg.Path).Debug("read the config")
	return cfg, findings, nil
}

func (a *app) startCommand() *cobra.Command {
	cmd := a.Command(&cobra.Command{
		Use:   "start",
		Short: "Plan, join the system, and start and supervise the engines",
		Long: "Plan, join the system, and start and supervise the engines.\n" +
			"With no engines configured, the server only answers dmg.",
		Example: "  daos_server start -o /etc/daos/daos_server.yml",
	}, func(cmd *cobra.Command) (render.Result, error) {
		flag := cmd.Flags().Lookup
		cfg, findings, err := a.load(true, map[string]*pflag.Flag{
			"port": flag("port"), "socket_dir": flag("socket_dir"), "transport_config.allow_insecure": flag("insecure"),
		})
		if err != nil {
			return nil, err
		}
		return nil, server.Run(cmd.Context(), cfg, findings, a.Log, cli.Version())
	})
	cmd.Flags().Uint16P("port", "p", config.DefaultPort, "the control port")
	cmd.Flags().StringP("socket_dir", "d", config.DefaultSocketDir, "where the engines' sockets go")
	cmd.Flags().BoolP("insecure", "i", false, "serve without TLS")
	return a.withEngineKind(cmd)
}

func (a *app) withEngineKind(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.engineKind, "engine-kind", "",
		"give every engine this `KIND`: daos runs stock daos_engine, on a scratch folder")
	return cmd
}

// engineCommand is how the server runs the built-in engine.
func (a *app) engineCommand() *cobra.Command {
	const example = "  daos_server start  # runs it with the planned environment"
	return a.Command(&cobra.Command{Use: "engine", Hidden: true, Example: example},
		func(cmd *cobra.Command) (render.Result, error) { return nil, endpoint.RunEngine(cmd.Context()) })
}
