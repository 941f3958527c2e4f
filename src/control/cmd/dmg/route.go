package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/client/ssh"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

const (
	defaultTimeout = 10 * time.Second
	// sshTimeout is longer, since many logins at once take seconds of CPU.
	sshTimeout    = 30 * time.Second
	defaultFanout = 64
)

// routeFlags say which hosts a command asks, and how it reaches them.
type routeFlags struct {
	configPath string
	hostLists  []string
	timeout    time.Duration

	all bool

	ssh          bool
	login        ssh.Options
	serverConfig string
}

// logsIn reports whether --ssh was given, or implied.
func (r *routeFlags) logsIn() bool { return r.ssh || r.login.Command != "" }

// sshOnlyFlags mean nothing to a running server.
var sshOnlyFlags = []string{"remote-program", "server-config", "fanout"}

func (r *routeFlags) addRouteFlags(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&r.hostLists, "host-list", "l", nil,
		"the `HOSTS` to ask, such as node[01-16]:10001 (default: the config's hostlist)")
	flags.StringVarP(&r.configPath, "config-path", "o", "",
		"the config file (default ~/.daos_control.yml, then /etc/daos/daos_control.yml)")
	flags.BoolP("insecure", "i", false, "connect without TLS")
	flags.DurationVar(&r.timeout, "timeout", defaultTimeout,
		"how long to wait for each host; with --ssh, 30s unless given")

	flags.BoolVar(&r.ssh, "ssh", false, "log in to the hosts, which need no server and nothing installed")
	flags.StringVar(&r.login.Command, "ssh-command", "", "--ssh, with `PROGRAM` HOST COMMAND in place of ssh")
	flags.StringVar(&r.login.Installed, "remote-program", "",
		"with --ssh, run the daos_server at this `PATH` and copy nothing")
	flags.StringVar(&r.serverConfig, "server-config", "",
		"with --ssh, give all hosts this `FILE` in place of their "+config.ServerPath)
	flags.IntVar(&r.login.Fanout, "fanout", defaultFanout, "with --ssh, log in to `N` hosts at a time")
}

// addEngineFlags lets a command choose the engines of hosts that have no config.
func (r *routeFlags) addEngineFlags(cmd *cobra.Command) {
	setup := &r.login.Setup
	cmd.Flags().StringVarP(&setup.Provider, "provider", "p", "", "with --ssh, use this provider and no config")
	cmd.Flags().StringSliceVar(&setup.Interfaces, "interfaces", nil,
		"with --ssh, give an engine to each of these `NAMES`, and use no config")
	_ = cmd.RegisterFlagCompletionFunc("provider", cli.CompleteProvider)
}

// addAllFlag lets a command that changes nothing ask the whole system.
func (r *routeFlags) addAllFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&r.all, "all", false, "ask every member of the system, through its leader")
}

// cluster is the hosts that a command talks to.
type cluster struct {
	*config.Control
	*client.Client
	overSSH bool // the hosts are logins, and there is no system
}

// serverAddress gives the host:port at which a host has, or would have, its server.
func (c cluster) serverAddress(ctx context.Context, host string) string {
	if leader, ok := c.Route.(*client.Leader); ok {
		return leader.Reachable(ctx, host)
	}
	if c.overSSH {
		return net.JoinHostPort(hostlist.LoginHost(host), fmt.Sprint(c.Port))
	}
	return host
}

type action func(context.Context, cluster) (render.Result, error)

// command completes cmd with work that needs running servers.
func (a *app) command(cmd *cobra.Command, work action) *cobra.Command {
	return a.Command(cmd, func(cmd *cobra.Command) (render.Result, error) {
		if a.logsIn() {
			return nil, cli.Usagef("this command needs running servers, so it does not work with --ssh")
		}
		return a.run(cmd, work)
	})
}

// anyHostCommand completes cmd with work that is also done over ssh.
func (a *app) anyHostCommand(cmd *cobra.Command, work action) *cobra.Command {
	return a.Command(cmd, func(cmd *cobra.Command) (render.Result, error) { return a.run(cmd, work) })
}

func (a *app) run(cmd *cobra.Command, work action) (render.Result, error) {
	if a.timeout <= 0 {
		return nil, cli.Usagef("--timeout must be a time such as 30s")
	}
	cfg, err := a.loadConfig(cmd.Flags())
	if err != nil {
		return nil, err
	}
	c := cluster{
		Control: cfg,
		Client:  &client.Client{Timeout: a.timeout, Log: a.Log, Progress: cli.Progress},
		overSSH: a.logsIn(),
	}
	if c.overSSH {
		err = a.routeOverSSH(cmd.Flags(), c)
	} else {
		err = a.routeDirect(cmd.Flags(), c)
	}
	if err != nil {
		return nil, err
	}
	if len(c.Hosts) == 0 {
		return nil, cli.Usagef("the host list is empty; name hosts with -l")
	}
	a.Log.WithFields(logrus.Fields{"hosts": len(c.Hosts), "ssh": c.overSSH}).Debug("ready to connect")
	return work(cmd.Context(), c)
}

// orAll gives work the whole system if --all was given.
func (a *app) orAll(work action) action {
	return func(ctx context.Context, c cluster) (render.Result, error) {
		if !a.all {
			return work(ctx, c)
		}
		members, closeLeader, err := c.throughLeader(ctx)
		if err != nil {
			return nil, err
		}
		defer closeLeader()
		return work(ctx, members)
	}
}

// throughLeader gives all members of the system that the hosts belong to.
func (c cluster) throughLeader(ctx context.Context) (members cluster, closeLeader func(), err error) {
	leader, err := c.system().Leader(ctx)
	if err != nil {
		return cluster{}, nil, err
	}
	members = cluster{Control: new(*c.Control), Client: new(*c.Client)}
	members.Hosts, members.Route = leader.Members, leader
	return members, func() { leader.Close() }, nil
}

func (a *app) loadConfig(flags *pflag.FlagSet) (*config.Control, error) {
	defaults := []string{"/etc/daos/daos_control.yml"}
	// Under sudo -u, HOME may be another user's, and closed.
	if home, err := os.UserHomeDir(); err == nil && unix.Access(home, unix.X_OK) == nil {
		defaults = append([]string{filepath.Join(home, ".daos_control.yml")}, defaults...)
	}
	source, err := config.Open(a.configPath, defaults...)
	if err != nil {
		return nil, err
	}
	a.Log.WithField("path", source.Path).Debug("read the config")
	flagsByKey := map[string]*pflag.Flag{"transport_config.allow_insecure": flags.Lookup("insecure")}
	if source.Overrides, err = config.ReadOverrides(flagsByKey); err != nil {
		return nil, err
	}
	cfg, findings := config.ParseControl(source)
	return cfg, findings.Err()
}

func (a *app) routeDirect(flags *pflag.FlagSet, c cluster) (err error) {
	if i := slices.IndexFunc(sshOnlyFlags, flags.Changed); i >= 0 {
		return cli.Usagef("--%s goes with --ssh", sshOnlyFlags[i])
	}
	if a.login.Setup.ChoosesEngines() {
		return cli.Usagef("-p and --interfaces go with --ssh; a running server has the engines of its config")
	}
	if a.hostLists != nil {
		if c.Hosts, err = hostlist.Expand(a.hostLists, c.Port); err != nil {
			return cli.Usagef("%w", err)
		}
	}
	id, err := security.Load(c.Transport, security.Admin)
	c.Route = client.Direct{Identity: id}
	return err
}

func (a *app) routeOverSSH(flags *pflag.FlagSet, c cluster) (err error) {
	options := a.login
	switch {
	case a.hostLists != nil:
		c.Hosts, err = hostlist.ExpandLogins(a.hostLists, c.Port)
	case c.HostsGiven:
		c.Hosts, err = hostlist.ExpandLogins(hostlist.WithoutPorts(c.Hosts), c.Port)
	default:
		c.Hosts = nil
	}
	switch {
	case err != nil:
		return cli.Usagef("%w", err)
	case a.all:
		return cli.Usagef("--all asks the servers of a system, so it does not go with --ssh")
	case options.Fanout < 1:
		return cli.Usagef("--fanout must be 1 or more")
	case flags.Changed("remote-program") && !strings.Contains(options.Installed, "/"):
		return cli.Usagef("--remote-program takes a path, such as /opt/railyard/bin/daos_server; " +
			"the PATH is not searched, since it may hold stock DAOS's")
	}
	if options.Setup, err = a.loginSetup(flags); err != nil {
		return err
	}
	if options.Installed == "" {
		if options.Program, err = ssh.OpenProgram(); err != nil {
			return err
		}
	}
	if !flags.Changed("timeout") {
		c.Timeout = sshTimeout
	}
	options.Timeout, options.Log, options.Copying = c.Timeout, a.Log, cli.Copying
	c.Route = ssh.New(options)
	return nil
}

// loginSetup refuses here what every host would refuse.
func (a *app) loginSetup(flags *pflag.FlagSet) (answer.Setup, error) {
	setup := a.login.Setup
	var err error
	if setup.Interfaces, err = cli.InterfaceNames(setup.Interfaces); err != nil {
		return setup, err
	}
	if setup.Provider != "" {
		if _, bad := provider.Parse(setup.Provider); bad != nil {
			return setup, *bad
		}
	}
	switch {
	case !flags.Changed("server-config"):
		return setup, nil
	case a.serverConfig == "":
		return setup, cli.Usagef("--server-config needs a file")
	case setup.ChoosesEngines():
		return setup, cli.Usagef("give either --server-config, or -p and --interfaces")
	}
	source, err := config.Open(a.serverConfig)
	if unreadable, ok := errors.AsType[finding.Finding](err); ok {
		return setup, unreadable.WithFix("name a file that you can read with --server-config")
	}
	_, findings := config.ParseServer(source)
	setup.ConfigPath, setup.Config = source.Path, source.Data
	return setup, cmp.Or(err, findings.Err())
}
