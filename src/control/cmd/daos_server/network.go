package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/server"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// network is the commands that look at a host and change nothing.
type network struct {
	*app
	target
	overrides map[string]*pflag.Flag // by the config key that each sets
}

func (a *app) networkCommand() *cobra.Command {
	n := &network{app: a}
	cmd := cli.Group(&cobra.Command{
		Use: "network", Aliases: []string{"net"}, Short: "Look at this host's fabric, or at a captured host's",
		Example: "  daos_server network scan -v\n  daos_server network check --snapshot node7.json",
	}, n.scanCommand(), a.withEngineKind(n.planCommand()), a.withEngineKind(n.checkCommand()), n.snapshotCommand())
	n.addFlags(cmd)
	return cmd
}

// config reads the config, less its note on unused keys. This host's default one says nothing of a capture.
func (n *network) config(needed bool) (*config.Server, finding.List, error) {
	if n.ignoreConfig {
		n.configPath = ""
	}
	n.StoredConfig = !n.ignoreConfig && n.configPath == ""
	cfg, findings, err := n.load(!n.ignoreConfig && (n.Live() || needed), n.overrides)
	return cfg, slices.DeleteFunc(findings, func(f finding.Finding) bool { return f.Code == config.CodeUnused }), err
}

// open is for the commands that need a sound config and one host.
func (n *network) open() (inspect.Host, error) {
	cfg, findings, err := n.config(false)
	if err != nil {
		return inspect.Host{}, err
	}
	if err := findings.Err(); err != nil {
		return inspect.Host{}, err
	}
	return n.one(cfg)
}

func (n *network) scanCommand() *cobra.Command {
	var request answer.ScanRequest
	cmd := n.Command(&cobra.Command{
		Use: "scan", Short: "List each provider on each interface, with its device name",
		Example: "  daos_server network scan -p ucx+all\n  daos_server network scan -p all -v",
	}, func(cmd *cobra.Command) (render.Result, error) {
		h, err := n.open()
		if err != nil {
			return nil, err
		}
		request.Rescan = n.rescan
		scan, err := h.Scan(cmd.Context(), request)
		if err != nil {
			return nil, err
		}
		return render.Scan(answer.One(h.Name, scan)), nil
	})
	cli.ScanFlags(cmd, &request)
	return cmd
}

func (n *network) planCommand() *cobra.Command {
	var engine uint
	var format string
	var multirail bool
	cmd := n.Command(&cobra.Command{
		Use: "plan", Short: "Show each engine's devices and environment, with the origin of every value",
		Example: "  daos_server network plan -o daos_server.yml\n" +
			"  daos_server network plan --engine 0 --format env > engine0.env\n" +
			"  daos_server network plan --format stock --multirail",
	}, func(cmd *cobra.Command) (render.Result, error) {
		oneEngine := cmd.Flags().Changed("engine")
		if !slices.Contains([]string{"table", "env", "stock"}, format) {
			return nil, cli.Usagef("--format is table, env or stock, not %q", format)
		}
		if multirail && format != "stock" {
			return nil, cli.Usagef("--multirail goes with --format stock; for Railyard's engines, fabric.multirail decides")
		}
		cfg, findings, err := n.config(true)
		if err != nil {
			return nil, err
		}
		h, err := n.one(cfg)
		if err != nil {
			return nil, err
		}
		h, findings = n.Configure(h, findings)
		switch engines := len(h.Config.Engines); {
		case findings.Err() != nil:
		case engines == 0:
			return nil, errors.New(
				"no engines are configured; name a config with -o, or write one with `daos_server config generate`")
		case engine >= uint(engines):
			return nil, cli.Usagef("there is no engine %d: the config has %s, counted from 0",
				engine, text.Count(engines, "engine"))
		case format == "env" && !oneEngine && engines > 1:
			return nil, cli.Usagef("--format env is one engine's environment; name it with --engine")
		}
		p, err := h.Plan(cmd.Context(), n.rescan)
		if err != nil {
			return nil, err
		}
		if oneEngine {
			p.Engines = slices.DeleteFunc(p.Engines, func(e plan.Engine) bool { return e.Index != int(engine) })
		}
		if format == "stock" {
			return stockEnv(p, findings, multirail)
		}
		findings.Add(p.Findings...)
		if format == "env" {
			return n.environment(p, findings)
		}
		result := render.Plans{Findings: findings}
		if findings.Err() == nil {
			result.Set = answer.One(h.Name, answer.ShowPlan(p))
		}
		return result, findings.Err()
	})
	cmd.Flags().UintVar(&engine, "engine", 0, "show only engine `N`, counted from 0")
	cmd.Flags().StringVar(&format, "format", "table",
		"table; env for NAME=value lines that a shell and systemd read; stock for env_vars to add to stock DAOS's config")
	cmd.Flags().BoolVar(&multirail, "multirail", false, "with --format stock, give each engine all rails")
	return cmd
}

func stockEnv(p plan.Plan, findings finding.List, multirail bool) (render.Result, error) {
	findings.Add(p.StockFindings(multirail)...)
	if err := findings.Err(); err != nil {
		return nil, err
	}
	cli.Notify(findings)
	var result render.StockEnv
	for _, e := range p.Engines {
		result.Add(e, e.StockEnv(multirail))
	}
	return result, nil
}

// environment is the only output that holds the auth key, and then only as text.
func (n *network) environment(p plan.Plan, findings finding.List) (render.Result, error) {
	if err := findings.Err(); err != nil {
		return nil, err
	}
	cli.Notify(findings)
	return render.Environment(p.Engines[0].Env), nil
}

func (n *network) checkCommand() *cobra.Command {
	var ignored func() []finding.Code
	cmd := n.Command(&cobra.Command{
		Use: "check", Short: "Find what would hang or slow the engines, each with its fix",
		Example: "  daos_server network check\n  daos_server network check -o daos_server.yml --snapshot snapshots/",
	}, func(cmd *cobra.Command) (render.Result, error) {
		cfg, findings, err := n.config(false)
		if err != nil {
			return nil, err
		}
		if findings.Err() != nil && len(cfg.Engines) == 0 {
			return render.Findings{List: findings}, findings.Err()
		}
		if n.Live() && findings.Err() == nil {
			findings.Add(server.Preflight(cmd.Context(), cfg)...)
		}
		verdict, err := n.Check(cmd.Context(), cfg, findings, n.rescan)
		if err != nil {
			return nil, err
		}
		verdict.Ignore(ignored())
		if unread := len(verdict.Errors); unread > 0 {
			return render.Verdict(verdict), fmt.Errorf("%s could not be read", text.Count(unread, "file"))
		}
		return render.Verdict(verdict), verdict.Err()
	})
	ignored = cli.IgnoreFlag(cmd)
	cmd.Flags().BoolP("insecure", "i", false, "judge a server that is started with -i, and so needs no certificates")
	n.overrides = map[string]*pflag.Flag{"transport_config.allow_insecure": cmd.Flags().Lookup("insecure")}
	return cmd
}

func (n *network) snapshotCommand() *cobra.Command {
	return n.Command(&cobra.Command{
		Use: "snapshot", Short: "Write this host's facts as one JSON document, for --snapshot",
		Example: "  daos_server network snapshot > $(hostname).json",
	}, func(cmd *cobra.Command) (render.Result, error) {
		h, err := n.open()
		if err != nil {
			return nil, err
		}
		facts, err := h.Snapshot(cmd.Context(), n.rescan)
		if err != nil {
			return nil, err
		}
		return render.Snapshot(facts.Snapshot()), nil
	})
}
