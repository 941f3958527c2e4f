package main

import (
	"context"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
)

func (a *app) configCommand() *cobra.Command {
	var flags cli.GenerateFlags
	cmd := a.anyHostCommand(&cobra.Command{
		Use:     "generate",
		Aliases: []string{"gen"},
		Short:   "Write one daos_server.yml that works on all the hosts",
		Long: "Write one daos_server.yml that works on all the hosts, whose servers may run without a config.\n" +
			"Unless -r names them, the first three hosts keep the system record; of two, the first.",
		Example: "  dmg -l 'node[01-16]' config generate > daos_server.yml",
	}, a.orAll(func(ctx context.Context, c cluster) (render.Result, error) {
		first, digits, _ := net.SplitHostPort(c.serverAddress(ctx, c.Hosts[0]))
		port, _ := strconv.ParseUint(digits, 10, 16)
		options, err := flags.Options(uint16(port))
		if err != nil {
			return nil, err
		}
		unknown := c.unknownReplicas(ctx, options.Replicas)
		if options.Replicas == nil {
			for _, host := range answer.DefaultReplicas(c.Hosts) {
				options.Replicas = append(options.Replicas, c.serverAddress(ctx, host))
			}
		}
		hosts := c.Survey(ctx, c.Hosts)
		// An interface has one name on all hosts, so one host's address is enough to tell the control network.
		// A login tells its own address.
		if len(hosts.Errors) == 0 && !c.overSSH {
			options.ControlAddresses, _ = net.DefaultResolver.LookupNetIP(ctx, "ip", first)
		}
		config, err := answer.Generate(hosts, options)
		config.Findings = append(unknown, config.Findings...)
		return a.ConfigResult(config, hosts.Errors, err)
	}))
	a.addAllFlag(cmd)
	flags.Add(cmd)
	group := &cobra.Command{Use: "config", Aliases: []string{"cfg"}, Short: "Write a server config", Example: cmd.Example}
	return cli.Group(group, cmd)
}
