package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
)

func (a *app) networkCommand() *cobra.Command {
	return cli.Group(&cobra.Command{
		Use:     "network",
		Aliases: []string{"net"},
		Short:   "Look at the fabric of many hosts",
		Example: "  dmg -l 'node[01-16]' network scan\n  dmg network check",
	}, a.scanCommand(), a.planCommand(), a.checkCommand(), a.snapshotCommand(), a.testCommand())
}

func (a *app) scanCommand() *cobra.Command {
	var request answer.ScanRequest
	cmd := a.anyHostCommand(&cobra.Command{
		Use:     "scan",
		Short:   "List each host's providers, interfaces and device names; stock DAOS servers answer too",
		Example: "  dmg -l 'node[01-16]' network scan -p ucx+all",
	}, a.orAll(func(ctx context.Context, c cluster) (render.Result, error) {
		scans, err := c.Scan(ctx, c.Hosts, request)
		if err != nil {
			return nil, err
		}
		return render.Scan(scans), scans.Err()
	}))
	a.addAllFlag(cmd)
	cli.ScanFlags(cmd, &request)
	cmd.Flags().BoolVar(&request.Rescan, "rescan", false, "have the servers ask their libraries afresh")
	return cmd
}

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan",
		Short:   "Show what each host's engines were given, and where hosts differ",
		Example: "  dmg -l 'node[01-16]' network plan",
	}
	a.addEngineFlags(cmd)
	index := cmd.Flags().Int("engine", 0, "show only engine `N`, counted from 0")
	a.addAllFlag(cmd)
	return a.anyHostCommand(cmd, a.orAll(func(ctx context.Context, c cluster) (render.Result, error) {
		var engine *int
		if cmd.Flags().Changed("engine") {
			engine = index
		}
		plans := c.Plans(ctx, c.Hosts, engine)
		return render.Plans(plans), plans.Err()
	}))
}

func (a *app) checkCommand() *cobra.Command {
	var ignored func() []finding.Code
	cmd := a.anyHostCommand(&cobra.Command{
		Use:     "check",
		Short:   "Find what would hang or slow the engines, and the hosts that are the odd ones out",
		Example: "  dmg -l 'node[01-16]' network check\n  dmg network check  # with no host list, the whole system",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		// Without the leader, what the hosts that were named say is still the best lead on why.
		var partial error
		if a.all || a.hostLists == nil && !c.HostsGiven {
			members, closeLeader, err := c.throughLeader(ctx)
			if err == nil {
				defer closeLeader()
				c = members
			} else {
				partial = fmt.Errorf("only %s was checked: %s", hostlist.FoldHosts(c.Hosts), err.Error())
			}
		}
		verdict := c.Check(ctx, c.Hosts)
		if len(verdict.Groups) == 0 {
			partial = nil // the rows say it all
		}
		verdict.Ignore(ignored())
		return render.Verdict(verdict), cmp.Or(partial, verdict.Err())
	})
	a.addEngineFlags(cmd)
	a.addAllFlag(cmd)
	ignored = cli.IgnoreFlag(cmd)
	return cmd
}

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Write each host's facts and fabric settings to a file, for daos_server's --snapshot",
		Example: "  dmg --ssh -l 'node[01-16]' network snapshot --dir snapshots\n" +
			"  daos_server network check --snapshot snapshots",
	}
	a.addEngineFlags(cmd)
	dir := cmd.Flags().String("dir", "", "the `DIR` to write them in")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *dir == "" {
			return cli.Usagef("name the folder with --dir")
		}
		return nil
	}
	a.addAllFlag(cmd)
	return a.anyHostCommand(cmd, a.orAll(func(ctx context.Context, c cluster) (render.Result, error) {
		files, err := c.SaveSnapshots(ctx, c.Hosts, *dir, render.WriteSnapshot)
		if err != nil {
			return nil, err
		}
		return render.HostFiles(files), files.Err()
	}))
}
