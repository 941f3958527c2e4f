package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

func (a *app) replicasCommand() *cobra.Command {
	return cli.Group(&cobra.Command{
		Use: "replicas", Short: "Change which servers hold the system record, with no outage",
		Example: "  dmg system replicas add node04",
	}, a.changeReplicasCommand(state.ReplicaChange{}, &cobra.Command{
		Use: "add HOST", Short: "Make a running server of the system a replica",
		Example: "  dmg system replicas add node04",
	}), a.changeReplicasCommand(state.ReplicaChange{Remove: true}, &cobra.Command{
		Use: "remove HOST", Short: "Make a replica a plain member again, or forget one that is gone",
		Example: "  dmg system replicas remove node01",
	}))
}

func (a *app) changeReplicasCommand(change state.ReplicaChange, cmd *cobra.Command) *cobra.Command {
	a.command(cmd, func(ctx context.Context, c cluster) (render.Result, error) {
		change.Host = cmd.Flags().Arg(0)
		set, err := c.system().ChangeReplicas(ctx, change, changeWait(cmd, c))
		if err != nil {
			return nil, err
		}
		return render.Replicas{ReplicaSet: set}, nil
	})
	cmd.Args = func(_ *cobra.Command, args []string) error {
		hosts, err := hostlist.Expand(args, 1)
		if err == nil && (len(hosts) != 1 || len(args) != 1) {
			return cli.Usagef("name one host; replicas are changed one at a time")
		}
		return err
	}
	return cmd
}
