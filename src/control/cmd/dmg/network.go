package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func (a *app) networkCommand() *cobra.Command {
	return cli.Group(&cobra.Command{
		Use: "network", Aliases: []string{"net"}, Short: "Look at the fabric of many hosts",
		Example: "  dmg -l 'node[01-16]' network scan\n  dmg network check",
	}, a.scanCommand(), a.planCommand(), a.checkCommand(), a.testCommand())
}

func (a *app) scanCommand() *cobra.Command {
	var request ctl.NetworkScanReq
	cmd := a.command(&cobra.Command{
		Use: "scan", Short: "List each host's providers, interfaces and device names; stock DAOS servers answer too",
		Example: "  dmg -l 'node[01-16]' network scan -p ucx+all",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		// Stock servers know no aliases. They do know providers that we cannot run, which pass as written.
		switch providers, bad := provider.ParseFilter(request.Provider); {
		case request.Provider == "":
		case bad != nil && bad.Code == provider.CodeUnknown:
			return nil, *bad
		case len(providers) > 1:
			request.Provider = "all"
		case bad == nil:
			request.Provider = providers[0].Name
		}
		replies := scan(ctx, c, &request)
		return render.Scan(replies), replies.Err()
	})
	cli.ScanFlags(cmd, &request)
	cmd.Flags().BoolVar(&request.Rescan, "rescan", false, "have the servers ask their libraries afresh")
	return cmd
}

// scan works round stock DAOS, which lists ucx+all but finds nothing when it is asked for it, and gives no reason.
func scan(ctx context.Context, c cluster, request *ctl.NetworkScanReq) client.Replies[*ctl.NetworkScanResp] {
	wanted := request.GetProvider()
	query := client.Query[*ctl.NetworkScanResp]{Method: ctl.CtlSvc_NetworkScan_FullMethodName, Request: request, Tidy: render.TidyScan}
	replies := gather(ctx, c, c.Hosts, query)
	empty := slices.IndexFunc(replies.Groups, isEmpty)
	if wanted == "" || wanted == "all" || empty < 0 {
		return replies
	}
	var again []string
	for _, group := range replies.Groups {
		if isEmpty(group) {
			again = append(again, group.Hosts...)
		}
	}
	query.Request = &ctl.NetworkScanReq{Provider: "all"}
	query.Tidy = func(reply *ctl.NetworkScanResp) error {
		reply.Interfaces = slices.DeleteFunc(reply.Interfaces, func(i *ctl.FabricInterface) bool { return i.GetProvider() != wanted })
		if len(reply.Interfaces) == 0 {
			return fmt.Errorf("no interface offers %s; -p all lists what the host has", wanted)
		}
		return render.TidyScan(reply)
	}
	more := gather(ctx, c, again, query)
	replies.Groups = append(slices.DeleteFunc(replies.Groups, isEmpty), more.Groups...)
	for text, hosts := range more.Errors {
		replies.Errors[text] = append(replies.Errors[text], hosts...)
	}
	return replies
}

func isEmpty(group client.Group[*ctl.NetworkScanResp]) bool {
	return len(group.Reply.GetInterfaces()) == 0
}

func (a *app) planCommand() *cobra.Command {
	var engine int
	cmd := a.command(&cobra.Command{
		Use: "plan", Short: "Show what each host's engines were given, and where hosts differ",
		Example: "  dmg -l 'node[01-16]' network plan",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		replies := gather(ctx, c, c.Hosts, client.Query[*pb.PlanReply]{
			Method: pb.Network_Plan_FullMethodName, Request: &pb.PlanRequest{},
			Tidy: func(reply *pb.PlanReply) error { // hosts are equal wherever their files say it
				reply.Engines = slices.DeleteFunc(reply.Engines, func(e *pb.EnginePlan) bool { return engine >= 0 && int(e.GetIndex()) != engine })
				if engine >= 0 && len(reply.Engines) == 0 {
					return fmt.Errorf("there is no engine %d; they are counted from 0", engine)
				}
				for _, e := range reply.GetEngines() {
					for _, v := range e.GetEnv() {
						v.Position = ""
					}
				}
				for _, f := range reply.GetFindings() {
					f.Source, f.Line = "", 0
				}
				return nil
			},
		})
		var reports []check.Report
		for _, g := range replies.Groups {
			reports = append(reports, check.Report{Hosts: g.Hosts, Findings: rpc.FindingsIn(g.Reply.GetFindings()), Traits: check.ContractTraits(g.Reply.GetContract())})
		}
		result := render.Plans{Replies: replies, Findings: check.Across(reports)}
		return result, cmp.Or(replies.Err(), result.Findings.Err())
	})
	cmd.Flags().IntVar(&engine, "engine", -1, "show only engine `N`, counted from 0")
	cmd.Flags().Lookup("engine").DefValue = "0" // which help does not print
	return cmd
}

func (a *app) checkCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "check", Short: "Find what would hang or slow the engines, and the hosts that are the odd ones out",
		Example: "  dmg -l 'node[01-16]' network check",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		replies := gather(ctx, c, c.Hosts, client.Query[*pb.CheckReply]{Method: pb.Network_Check_FullMethodName, Request: &pb.CheckRequest{}})
		var reports []check.Report
		for _, g := range replies.Groups {
			reports = append(reports, rpc.ReportIn(g.Reply, g.Hosts))
		}
		result := render.Check(reports, replies.Errors)
		return result, cmp.Or(replies.Err(), result.List.Err())
	})
}
