package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

func (a *app) systemCommand() *cobra.Command {
	return cli.Group(&cobra.Command{
		Use: "system", Aliases: []string{"sys"}, Short: "Show, start and stop the system's engines",
		Example: "  dmg system query\n  dmg system stop --rank-hosts node07",
	}, a.queryCommand(), a.startCommand(), a.stopCommand(), a.excludeCommand(), a.clearExcludeCommand(),
		a.removeCommand(), a.adoptCommand(), a.leaderCommand(), a.replicasCommand())
}

func (c cluster) system() client.System {
	return client.System{Client: c.Client, Name: c.Name, Hosts: c.Hosts}
}

// changeWait is how long a command that changes the system waits for the outcome.
func changeWait(cmd *cobra.Command, c cluster) time.Duration {
	if cmd.Flags().Changed("timeout") {
		return c.Timeout
	}
	return 2 * time.Minute
}

// rankFlags adds --ranks and --rank-hosts.
func rankFlags(cmd *cobra.Command, ranks, hosts *string) {
	cmd.Flags().StringVarP(ranks, "ranks", "r", "", "only these `RANKS`, such as 0-3,7")
	cmd.Flags().StringVar(hosts, "rank-hosts", "", "only the ranks on these `HOSTS`, such as node[01-04]")
	cmd.MarkFlagsMutuallyExclusive("ranks", "rank-hosts")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return checkSelection(cmd, *ranks, *hosts) }
}

// checkSelection also refuses an empty value: from an unset shell variable, it would mean all ranks.
func checkSelection(cmd *cobra.Command, ranks, hosts string) error {
	set, err := state.ParseRanks(ranks)
	if err != nil {
		return err
	}
	names, err := hostlist.Expand([]string{hosts}, 1)
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("ranks") && len(set) == 0 || cmd.Flags().Changed("rank-hosts") && len(names) == 0 {
		return cli.Usagef("--ranks and --rank-hosts cannot be empty")
	}
	return nil
}

func (a *app) queryCommand() *cobra.Command {
	var query state.Query
	var verbose, notOK bool
	var states []string
	cmd := a.command(&cobra.Command{
		Use: "query", Short: "Show the state of each rank, and why a host was refused",
		Example: "  dmg system query\n  dmg system query -v --not-ok",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		if notOK {
			query.StateMask = ^state.Joined.Mask()
		}
		for _, name := range states {
			mask := state.State(strings.ToLower(strings.TrimSpace(name))).Mask()
			if mask == 0 {
				return nil, cli.Usagef("%q is no state; there are starting, joined, stopping, stopped, errored, "+
					"unresponsive, excluded and adminexcluded", name)
			}
			query.StateMask |= mask
		}
		result, err := c.system().Query(ctx, query)
		if err != nil {
			return nil, err
		}
		return render.SystemQuery{QueryResult: result, Verbose: verbose}, result.Err(notOK)
	})
	rankFlags(cmd, &query.Ranks, &query.Hosts)
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false,
		"list each rank with its UUID, control address, interface, server version and reason")
	cmd.Flags().BoolVar(&notOK, "not-ok", false, "only the ranks that are not joined; exit 1 if there are any")
	cmd.Flags().StringSliceVar(&states, "with-states", nil, "only the ranks in these `STATES`, such as stopped,errored")
	cmd.MarkFlagsMutuallyExclusive("not-ok", "with-states")
	return cmd
}

// actionCommand completes a command that does something to ranks.
func (a *app) actionCommand(action *state.Action, cmd *cobra.Command) *cobra.Command {
	rankFlags(cmd, &action.Ranks, &action.Hosts)
	if action.Kind == state.KindStart || action.Kind == state.KindStop {
		cmd.Flags().BoolVar(&action.SkipExcluded, "ignore-admin-excluded", false,
			"pass over excluded ranks among those named")
	} else {
		cmd.MarkFlagsOneRequired("ranks", "rank-hosts")
	}
	return a.command(cmd, func(ctx context.Context, c cluster) (render.Result, error) {
		result, err := c.system().Act(ctx, *action, changeWait(cmd, c))
		if err != nil {
			return nil, err
		}
		shown := render.RankResults{ActionResult: result}
		if action.Kind == state.KindExclude || action.Kind == state.KindClearExclude {
			return render.Exclusion{RankResults: shown}, result.Err()
		}
		return shown, result.Err()
	})
}

func (a *app) startCommand() *cobra.Command {
	return a.actionCommand(&state.Action{Kind: state.KindStart}, &cobra.Command{
		Use: "start", Short: "Start stopped engines, and wait up to 2 minutes or --timeout until they have joined",
		Example: "  dmg system start\n  dmg system start --ranks 0-3",
	})
}

func (a *app) stopCommand() *cobra.Command {
	action := &state.Action{Kind: state.KindStop}
	cmd := a.actionCommand(action, &cobra.Command{
		Use:     "stop",
		Short:   "Stop engines, and wait up to 2 minutes or --timeout until they are gone; the servers stay up",
		Example: "  dmg system stop\n  dmg system stop --rank-hosts 'node[01-04]'",
	})
	cmd.Flags().BoolVar(&action.Force, "force", false, "kill the engines, without a grace period")
	return cmd
}

func (a *app) excludeCommand() *cobra.Command {
	return a.actionCommand(&state.Action{Kind: state.KindExclude}, &cobra.Command{
		Use: "exclude", Short: "Take ranks out of the system, as when their host is gone",
		Example: "  dmg system exclude --rank-hosts node07",
	})
}

func (a *app) clearExcludeCommand() *cobra.Command {
	return a.actionCommand(&state.Action{Kind: state.KindClearExclude}, &cobra.Command{
		Use: "clear-exclude", Short: "Let excluded ranks be started again",
		Example: "  dmg system clear-exclude --rank-hosts node07",
	})
}

func (a *app) removeCommand() *cobra.Command {
	return a.actionCommand(&state.Action{Kind: state.KindRemove}, &cobra.Command{
		Use: "remove", Short: "Forget stopped or excluded ranks; their numbers are never given again",
		Example: "  dmg system remove --rank-hosts node07",
	})
}

func (a *app) adoptCommand() *cobra.Command {
	var hosts string
	cmd := &cobra.Command{
		Use: "adopt", Short: "Let servers that belong to another system join this one, with new ranks",
		Example: "  dmg system adopt\n  dmg system adopt --rank-hosts node07",
		PreRunE: func(cmd *cobra.Command, _ []string) error { return checkSelection(cmd, "", hosts) },
	}
	cmd.Flags().StringVar(&hosts, "rank-hosts", "", "only the servers on these `HOSTS`, such as node[01-04]")
	return a.command(cmd, func(ctx context.Context, c cluster) (render.Result, error) {
		result, err := c.system().Adopt(ctx, hosts, changeWait(cmd, c))
		if err != nil {
			return nil, err
		}
		return render.Adoption{Adoption: result}, result.Err()
	})
}

func (a *app) leaderCommand() *cobra.Command {
	var onlyDown bool
	cmd := a.command(&cobra.Command{
		Use: "leader-query", Short: "Show the replicas of the system record, and which one leads",
		Example: "  dmg system leader-query",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		set, err := c.system().Replicas(ctx)
		if err != nil {
			return nil, err
		}
		return render.Replicas{ReplicaSet: set, OnlyDown: onlyDown}, nil
	})
	cmd.Flags().BoolVarP(&onlyDown, "down-replicas", "N", false, "show only the replicas that do not answer")
	return cmd
}

func (a *app) serverVersionCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "server-version", Short: "Print the version of the system's leading server", Example: "  dmg server-version",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		version, err := c.system().Version(ctx)
		if err != nil {
			return nil, err
		}
		return render.ServerVersion{Name: "daos_server", Version: version}, nil
	})
}
