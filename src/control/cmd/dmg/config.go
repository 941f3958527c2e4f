package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func (a *app) configCommand() *cobra.Command {
	var flags cli.GenerateFlags
	cmd := a.command(&cobra.Command{
		Use: "generate", Aliases: []string{"gen"}, Short: "Write one daos_server.yml that works on all the hosts",
		Long:    "Write one daos_server.yml that works on all the hosts, whose servers may run without a config.\nUnless -r names them, the first three hosts keep the system record; of two, the first.",
		Example: "  dmg -l 'node[01-16]' config generate > daos_server.yml",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		_, digits, _ := net.SplitHostPort(c.Hosts[0])
		port, _ := strconv.ParseUint(digits, 10, 16)
		options, err := flags.Options(uint16(port))
		if err != nil {
			return nil, err
		}
		if options.Replicas == nil {
			options.Replicas = firstReplicas(c.Hosts)
		}
		var hosts []*host.Facts
		var names [][]string
		replies := gather(ctx, c, c.Hosts, client.Query[*pb.SnapshotReply]{Method: pb.Network_Snapshot_FullMethodName, Request: &pb.SnapshotRequest{}})
		for _, g := range replies.Groups {
			facts, err := host.ReadSnapshot(bytes.NewReader(g.Reply.GetDocument()))
			if g.Reply.Document = nil; err != nil {
				text := fmt.Sprint("cannot read the reply: ", err)
				replies.Errors[text] = append(replies.Errors[text], g.Hosts...)
			}
			hosts, names = append(hosts, facts), append(names, g.Hosts)
		}
		// A config for some of the hosts would look like one for all, and stdout is likely a file.
		if failed := (render.Findings{Errors: replies.Errors}); len(replies.Errors) > 0 {
			if a.JSON {
				return failed, replies.Err()
			}
			_ = render.Write(os.Stderr, failed)
			return nil, replies.Err()
		}
		return cli.Generate(hosts, names, options)
	})
	flags.Add(cmd)
	return cli.Group(&cobra.Command{Use: "config", Aliases: []string{"cfg"}, Short: "Write a server config", Example: cmd.Example}, cmd)
}

// firstReplicas is an odd number of hosts. A lone server needs no list.
func firstReplicas(hosts []string) []string {
	switch len(hosts) {
	case 1:
		return nil
	case 2:
		return hosts[:1]
	}
	return hosts[:3]
}
