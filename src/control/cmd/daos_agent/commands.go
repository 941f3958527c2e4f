package main

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/agent"
	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
)

func (a *app) envCommand() *cobra.Command {
	cmd := a.command(&cobra.Command{
		Use: "env", Short: "Print the system's settings, with this host's devices, as NAME=value lines",
		Example: "  daos_agent env\n  daos_agent env -o daos_agent.yml > client.env",
	}, func(ctx context.Context, client agent.Agent) (render.Result, error) {
		choice, err := client.Plan(ctx)
		if err := cmp.Or(err, choice.Findings.Err()); err != nil {
			return nil, err
		}
		cli.Notify(choice.Findings)
		return render.Environment(choice.Engines[0].Env), nil
	})
	a.addConfigFlag(cmd, "o")
	return cmd
}

func (a *app) execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "exec [flags] -- PROGRAM [ARGS]", Short: "Run a program with those settings on top of its environment",
		Example: "  daos_agent exec -- ./simulation input.dat\n  srun daos_agent exec -- ./simulation input.dat",
	}
	a.command(cmd, func(ctx context.Context, client agent.Agent) (render.Result, error) {
		return nil, client.Exec(ctx, cmd.Flags().Args())
	})
	cmd.ValidArgsFunction = nil
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cli.Usagef("name a program to run")
		}
		return nil
	}
	cmd.Flags().SetInterspersed(false) // the program's flags are its own, with or without --
	a.addConfigFlag(cmd, "o")
	return cmd
}

func (a *app) checkCommand() *cobra.Command {
	var ignored func() []finding.Code
	cmd := a.command(&cobra.Command{
		Use: "check", Short: "Find what would keep this host from reaching the engines, or slow it, each with its fix",
		Example: "  daos_agent check",
	}, func(ctx context.Context, client agent.Agent) (render.Result, error) {
		verdict, err := client.Check(ctx)
		if err != nil {
			return nil, err
		}
		verdict.Ignore(ignored())
		return render.ClientVerdict(verdict), verdict.Findings.Err()
	})
	ignored = cli.IgnoreFlag(cmd)
	a.addConfigFlag(cmd, "o")
	return cmd
}

func (a *app) dumpCommand() *cobra.Command {
	var output string
	cmd := a.command(&cobra.Command{
		Use: "dump-attachinfo", Short: "Print the address of each rank, as CaRT's programs read them",
		Example: "  daos_agent -o daos_agent.yml dump-attachinfo -o daos_server.attach_info_tmp",
	}, func(ctx context.Context, client agent.Agent) (render.Result, error) {
		if slices.Contains([]string{".yml", ".yaml"}, filepath.Ext(output)) {
			return nil, cli.Usagef("this would overwrite %s; to name the config, put -o before dump-attachinfo", output)
		}
		info, err := client.Ask(ctx, true)
		if err != nil {
			return nil, err
		}
		if output == "stdout" || a.JSON {
			return render.AttachInfo(info), nil
		}
		var file bytes.Buffer
		_ = render.Write(&file, render.AttachInfo(info)) // a buffer takes everything
		return nil, os.WriteFile(output, file.Bytes(), 0o666)
	})
	cmd.Flags().StringVarP(&output, "output", "o", "stdout", "write the text to `FILE`; -j always prints")
	a.addConfigFlag(cmd, "")
	return cmd
}

func (a *app) scanCommand() *cobra.Command {
	var request answer.ScanRequest
	cmd := a.Command(&cobra.Command{
		Use: "net-scan", Short: "List each provider on each interface of this host",
		Example: "  daos_agent net-scan -p ucx+all",
	}, func(cmd *cobra.Command) (render.Result, error) {
		noConfig, _ := config.ParseServer(config.Source{})
		scan, err := inspect.Live(noConfig, probe.NewForCommand()).Scan(cmd.Context(), request)
		if err != nil {
			return nil, err
		}
		return render.NetScan{Scan: render.Scan(answer.One("localhost", scan))}, nil
	})
	cli.ScanFlags(cmd, &request)
	cmd.Flags().Lookup("provider").Usage = "list only this provider (default: all)"
	return cmd
}
