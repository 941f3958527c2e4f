package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

func (a *app) configCommand() *cobra.Command {
	return cli.Group(&cobra.Command{
		Use: "config", Aliases: []string{"cfg"}, Short: "Check or write a daos_server.yml",
		Example: "  daos_server config generate > daos_server.yml\n  daos_server config validate -o daos_server.yml",
	}, a.validateCommand(), a.generateCommand())
}

func (a *app) validateCommand() *cobra.Command {
	return a.Command(&cobra.Command{
		Use: "validate", Short: "Read the config and report on it, without looking at any host",
		Example: "  daos_server config validate -o daos_server.yml",
	}, func(*cobra.Command) (render.Result, error) {
		cfg, findings, err := a.load(true, nil)
		if err != nil {
			return nil, err
		}
		if cfg.Path == "" {
			return nil, fmt.Errorf("there is no %s; name the file with -o", config.ServerPath)
		}
		findings.Add(plan.Lint(cfg)...)
		if err := findings.Err(); err != nil {
			return render.Findings{List: findings}, err
		}
		summary := fmt.Sprintf("%s is valid, with %s. `daos_server network check` tells whether it fits a host.",
			cfg.Path, text.Count(len(cfg.Engines), "engine"))
		return render.Findings{List: findings, Summary: summary}, nil
	})
}

func (a *app) generateCommand() *cobra.Command {
	var t target
	var flags cli.GenerateFlags
	cmd := a.Command(&cobra.Command{
		Use: "generate", Aliases: []string{"gen"}, Short: "Write a working config for this host",
		Example: "  daos_server config generate -r 'node[1-3]' > /etc/daos/daos_server.yml\n" +
			"  daos_server config generate --stock --snapshot snapshots/",
	}, func(cmd *cobra.Command) (render.Result, error) {
		options, err := flags.Options(config.DefaultPort)
		if err != nil {
			return nil, err
		}
		if t.ignoreConfig {
			a.configPath = ""
		}
		cfg, _, err := a.load(false, nil) // only for the libraries that its env_vars pick
		if err != nil {
			return nil, err
		}
		options.ControlInterface = cfg.ControlIface.V
		hosts, err := t.Survey(cmd.Context(), cfg, t.rescan)
		if err != nil {
			return nil, err
		}
		generated, err := answer.Generate(hosts, options)
		return a.ConfigResult(generated, hosts.Errors, err)
	})
	t.addFlags(cmd)
	flags.Add(cmd)
	return cmd
}
