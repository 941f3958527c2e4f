// Command dmg asks and steers many servers at once.
package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

type app struct {
	cli.App
	configPath string
	hostLists  []string
	timeout    time.Duration
}

// cluster is the servers that a command talks to.
type cluster struct {
	*config.Control
	*client.Client
}

func main() {
	tuneCollector()
	a := &app{}
	root := cli.Group(&cobra.Command{
		Use:     "dmg",
		Short:   "Ask and steer many servers at once",
		Example: "  dmg -l 'node[01-16]' network scan -p ucx+all\n  dmg network check",
	}, a.networkCommand(), a.systemCommand(), a.configCommand(), a.serverVersionCommand())
	flags := root.PersistentFlags()
	flags.StringArrayVarP(&a.hostLists, "host-list", "l", nil, "the `HOSTS` to ask, such as node[01-16]:10001 (default: the config's hostlist)")
	flags.StringVarP(&a.configPath, "config-path", "o", "", "the config file (default ~/.daos_control.yml, then /etc/daos/daos_control.yml)")
	flags.BoolP("insecure", "i", false, "connect without TLS")
	flags.BoolVarP(&a.Debug, "debug", "d", false, "log at debug level")
	flags.DurationVar(&a.timeout, "timeout", 10*time.Second, "how long to wait for each host")
	a.Main(root)
}

// command completes cmd with work that needs the servers.
func (a *app) command(cmd *cobra.Command, action func(context.Context, cluster) (render.Result, error)) *cobra.Command {
	return a.Command(cmd, func(cmd *cobra.Command) (render.Result, error) {
		c, err := a.open(cmd.Flags())
		if err != nil {
			return nil, err
		}
		return action(cmd.Context(), c)
	})
}

func (a *app) open(flags *pflag.FlagSet) (cluster, error) {
	if a.timeout <= 0 {
		return cluster{}, cli.Usagef("--timeout must be a time such as 30s")
	}
	defaults := []string{"/etc/daos/daos_control.yml"}
	// Under sudo -u, HOME may be another user's, and closed.
	if home, err := os.UserHomeDir(); err == nil && unix.Access(home, unix.X_OK) == nil {
		defaults = append([]string{filepath.Join(home, ".daos_control.yml")}, defaults...)
	}
	source, err := config.Open(a.configPath, defaults...)
	if err != nil {
		return cluster{}, err
	}
	source.Flags = map[string]*pflag.Flag{"transport_config.allow_insecure": flags.Lookup("insecure")}
	cfg, findings := config.ParseControl(source)
	if err := findings.Err(); err != nil {
		return cluster{}, err
	}
	if a.hostLists != nil {
		if cfg.Hosts, err = hostlist.Expand(a.hostLists, cfg.Port); err != nil {
			return cluster{}, cli.Usagef("%w", err)
		}
	}
	if len(cfg.Hosts) == 0 {
		return cluster{}, cli.Usagef("the host list is empty; name hosts with -l")
	}
	id, err := security.Load(cfg.Transport, security.Admin)
	a.Log.WithFields(logrus.Fields{"config": source.Path, "hosts": len(cfg.Hosts), "tls": id != nil}).Debug("ready to connect")
	c := client.New(id, a.timeout)
	c.Log, c.Progress = a.Log, cli.Progress
	return cluster{cfg, c}, err
}

// tuneCollector trades memory for CPU: connections leave much garbage and little else. With 4,096 hosts
// this saves a fifth of a scan's CPU. The limit keeps large replies from costing five times their size.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(256 << 20)
	}
}
