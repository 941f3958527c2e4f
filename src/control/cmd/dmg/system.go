package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// engineWait is how long start and stop wait for engines without --timeout.
const engineWait = 2 * time.Minute

func (a *app) systemCommand() *cobra.Command {
	return cli.Group(&cobra.Command{
		Use: "system", Aliases: []string{"sys"}, Short: "Show, start and stop the system's engines",
		Example: "  dmg system query\n  dmg system stop --rank-hosts node07",
	}, a.queryCommand(), a.startCommand(), a.stopCommand(), a.excludeCommand(false), a.excludeCommand(true), a.leaderCommand())
}

// mgmtCall is a method of the management service.
type mgmtCall[Req, Resp any] func(mgmtpb.MgmtSvcClient, context.Context, Req, ...grpc.CallOption) (Resp, error)

// askAny puts a question about the system to the first host that can answer it.
func askAny[Req, Resp any](ctx context.Context, c cluster, call mgmtCall[Req, Resp], request Req) (reply Resp, host string, err error) {
	return client.First(ctx, c.Client, c.Hosts, func(ctx context.Context, conn grpc.ClientConnInterface) (Resp, error) {
		return call(mgmtpb.NewMgmtSvcClient(conn), ctx, request)
	})
}

// steer gives an order through one host only, which a query has shown to be in touch with the leader.
func steer[Req any](ctx context.Context, c cluster, cmd *cobra.Command, call mgmtCall[Req, *mgmtpb.SystemResults], request Req) (render.Result, error) {
	_, host, err := askAny(ctx, c, mgmtpb.MgmtSvcClient.SystemQuery, &mgmtpb.SystemQueryReq{Sys: c.Name, Ranks: "0"})
	if err != nil {
		return nil, err
	}
	if !cmd.Flags().Changed("timeout") {
		c.Timeout = engineWait
	}
	var reply *mgmtpb.SystemResults
	if err := c.Call(ctx, host, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		reply, err = call(mgmtpb.NewMgmtSvcClient(conn), ctx, request)
		return err
	}); err != nil {
		return nil, err
	}
	results := render.NewRankResults(reply)
	return results, results.Err()
}

// rankFlags adds --ranks and --rank-hosts. An empty value is refused: from an unset shell variable, it would mean all ranks.
func rankFlags(cmd *cobra.Command, ranks, hosts *string) {
	cmd.Flags().StringVarP(ranks, "ranks", "r", "", "only these `RANKS`, such as 0-3,7")
	cmd.Flags().StringVar(hosts, "rank-hosts", "", "only the ranks on these `HOSTS`, such as node[01-04]")
	cmd.MarkFlagsMutuallyExclusive("ranks", "rank-hosts")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		set, err := state.ParseRanks(*ranks)
		if err != nil {
			return err
		}
		names, err := hostlist.Expand([]string{*hosts}, 1)
		if err == nil && (cmd.Flags().Changed("ranks") && len(set) == 0 || cmd.Flags().Changed("rank-hosts") && len(names) == 0) {
			return cli.Usagef("--ranks and --rank-hosts cannot be empty")
		}
		return err
	}
}

func (a *app) queryCommand() *cobra.Command {
	var request mgmtpb.SystemQueryReq
	var verbose, notOK bool
	var states []string
	cmd := a.command(&cobra.Command{
		Use: "query", Short: "Show the state of each rank, and why a host was refused",
		Example: "  dmg system query\n  dmg system query -v --not-ok",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		if request.Sys = c.Name; notOK {
			request.StateMask = ^state.Joined.Mask()
		}
		for _, name := range states {
			mask := state.State(strings.ToLower(strings.TrimSpace(name))).Mask()
			if mask == 0 {
				return nil, cli.Usagef("%q is no state; there are starting, joined, stopping, stopped, errored, unresponsive, excluded and adminexcluded", name)
			}
			request.StateMask |= mask
		}
		reply, _, err := askAny(ctx, c, mgmtpb.MgmtSvcClient.SystemQuery, &request)
		if err != nil {
			return nil, err
		}
		result := render.NewSystemQuery(reply, verbose)
		return result, result.Err()
	})
	rankFlags(cmd, &request.Ranks, &request.Hosts)
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "list each rank with its UUID, control address and reason")
	cmd.Flags().BoolVar(&notOK, "not-ok", false, "only the ranks that are not joined")
	cmd.Flags().StringSliceVar(&states, "with-states", nil, "only the ranks in these `STATES`, such as stopped,errored")
	cmd.MarkFlagsMutuallyExclusive("not-ok", "with-states")
	return cmd
}

func (a *app) startCommand() *cobra.Command {
	var request mgmtpb.SystemStartReq
	cmd := &cobra.Command{
		Use: "start", Short: "Start stopped engines, and wait up to 2 minutes or --timeout until they have joined",
		Example: "  dmg system start\n  dmg system start --ranks 0-3",
	}
	rankFlags(cmd, &request.Ranks, &request.Hosts)
	cmd.Flags().BoolVar(&request.IgnoreAdminExcluded, "ignore-admin-excluded", false, "pass over excluded ranks among those named")
	return a.command(cmd, func(ctx context.Context, c cluster) (render.Result, error) {
		request.Sys = c.Name
		return steer(ctx, c, cmd, mgmtpb.MgmtSvcClient.SystemStart, &request)
	})
}

func (a *app) stopCommand() *cobra.Command {
	var request mgmtpb.SystemStopReq
	cmd := &cobra.Command{
		Use: "stop", Short: "Stop engines, and wait up to 2 minutes or --timeout until they are gone; the servers stay up",
		Example: "  dmg system stop\n  dmg system stop --rank-hosts 'node[01-04]'",
	}
	rankFlags(cmd, &request.Ranks, &request.Hosts)
	cmd.Flags().BoolVar(&request.IgnoreAdminExcluded, "ignore-admin-excluded", false, "pass over excluded ranks among those named")
	cmd.Flags().BoolVar(&request.NoGrace, "force", false, "kill the engines, without a grace period")
	return a.command(cmd, func(ctx context.Context, c cluster) (render.Result, error) {
		request.Sys = c.Name
		return steer(ctx, c, cmd, mgmtpb.MgmtSvcClient.SystemStop, &request)
	})
}

func (a *app) excludeCommand(undo bool) *cobra.Command {
	request := mgmtpb.SystemExcludeReq{Clear: undo}
	cmd := &cobra.Command{Use: "exclude", Short: "Take ranks out of the system, as when their host is gone"}
	if undo {
		cmd = &cobra.Command{Use: "clear-exclude", Short: "Let excluded ranks be started again"}
	}
	cmd.Example = "  dmg system " + cmd.Use + " --rank-hosts node07"
	rankFlags(cmd, &request.Ranks, &request.Hosts)
	cmd.MarkFlagsOneRequired("ranks", "rank-hosts")
	return a.command(cmd, func(ctx context.Context, c cluster) (render.Result, error) {
		request.Sys = c.Name
		result, err := steer(ctx, c, cmd, mgmtpb.MgmtSvcClient.SystemExclude, &request)
		if results, ok := result.(render.RankResults); ok {
			result = render.Exclusion{RankResults: results}
		}
		return result, err
	})
}

func (a *app) leaderCommand() *cobra.Command {
	var onlyDown bool
	cmd := a.command(&cobra.Command{
		Use: "leader-query", Short: "Show the replicas of the system record, and which one leads", Example: "  dmg system leader-query",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		reply, _, err := askAny(ctx, c, mgmtpb.MgmtSvcClient.LeaderQuery, &mgmtpb.LeaderQueryReq{Sys: c.Name})
		if err != nil {
			return nil, err
		}
		return render.Leader{Leader: reply.CurrentLeader, Replicas: reply.Replicas, Down: append([]string{}, reply.DownReplicas...), OnlyDown: onlyDown}, nil
	})
	cmd.Flags().BoolVarP(&onlyDown, "down-replicas", "N", false, "show only the replicas that do not answer")
	return cmd
}

func (a *app) serverVersionCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "server-version", Short: "Print the version of the system's leading server", Example: "  dmg server-version",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		reply, _, err := askAny(ctx, c, mgmtpb.MgmtSvcClient.GetAttachInfo, &mgmtpb.GetAttachInfoReq{Sys: c.Name})
		if err != nil {
			return nil, err
		}
		return render.NewServerVersion(reply.BuildInfo), nil
	})
}
