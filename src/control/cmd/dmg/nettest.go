package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/coordinator"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/diagnose"
	"github.com/railyard-hpc/railyard/src/control/internal/render"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// testFlags are the flags of `network test`. Those that are text still have to be parsed into options.
type testFlags struct {
	options                             nettest.Options
	selection                           state.Selection
	size, ports, minBandwidth, baseline string
	report                              string
	verbose                             bool
}

func (a *app) testCommand() *cobra.Command {
	f := testFlags{options: nettest.Defaults}
	var cmd *cobra.Command
	cmd = a.anyHostCommand(&cobra.Command{
		Use:   "test",
		Short: "Send verified traffic over every port, and name the port and the cause of each fault",
		Example: "  dmg network test\n  dmg --ssh -l 'node[001-128]' network test\n" +
			"  dmg network test --min-bandwidth 80Gb/s --report fabric.html\n" +
			"  dmg network test --ranks 3,17 --size 4MiB --duration 2s",
	}, func(ctx context.Context, c cluster) (render.Result, error) {
		if err := f.parse(cmd.Flags().Changed); err != nil {
			return nil, cli.Usagef("%w", err)
		}
		if err := checkWritable(f.report); err != nil { // now, rather than after a long test
			return nil, fmt.Errorf("cannot write the report: %w", err)
		}
		return f.run(ctx, c)
	})
	a.addEngineFlags(cmd)
	rankFlags(cmd, &f.selection.Ranks, &f.selection.Hosts)
	flags, o := cmd.Flags(), &f.options
	flags.BoolVar(&o.AllPairs, "all-pairs", false,
		fmt.Sprintf("pair every two ranks, of at most %d, instead of a few peers for each", nettest.MaxAllPairsRanks))
	flags.BoolVar(&o.IsolatedRails, "isolated-rails", false, "the rails are not meant to reach each other")
	flags.StringVarP(&f.size, "size", "s", fmt.Sprintf("%dMiB", o.Size>>20),
		fmt.Sprintf("the `BYTES` of a payload, up to %dMiB", nettest.MaxSize>>20))
	flags.DurationVar(&o.Duration, "duration", o.Duration, "how long each pair exchanges traffic, both ways together")
	flags.DurationVar(&o.PairTimeout, "pair-timeout", o.PairTimeout, "how long a pair may go without an answer")
	flags.StringVar(&f.minBandwidth, "min-bandwidth", "", "fail a port below this `RATE`, such as 10GB/s or 80Gb/s")
	flags.StringVar(&f.baseline, "baseline", "", "fail a port below 0.8 of its figure in `FILE`, an earlier -j output")
	flags.StringVar(&f.ports, "port-range", "", "keep the test's own TCP and UDP ports in this `RANGE`, as in 20000-20100")
	flags.StringVar(&f.report, "report", "", "also write a report to this HTML `FILE`")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "list every port and every pair")
	return cmd
}

// parse refuses an empty value too: from an unset shell variable, it would silently drop a limit.
func (f *testFlags) parse(given func(flag string) bool) (err error) {
	o := &f.options
	if o.Size, err = nettest.ParseSize(f.size); err != nil {
		return err
	}
	if given("port-range") {
		if o.Ports, err = nettest.ParsePortRange(f.ports); err != nil {
			return err
		}
	}
	if given("min-bandwidth") {
		if o.MinBandwidth, err = nettest.ParseBandwidth(f.minBandwidth); err != nil {
			return err
		}
	}
	if given("baseline") {
		if o.Baseline, err = readBaseline(f.baseline, o.Size); err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
	}
	return o.Check()
}

func readBaseline(path string, size int) ([]nettest.PortResult, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return nettest.ReadBaseline(file, size)
}

// roster is the hosts of -l over ssh, and otherwise the members of the system.
func (f *testFlags) roster(ctx context.Context, c cluster) (coordinator.Roster, error) {
	if c.overSSH {
		if f.selection != (state.Selection{}) {
			return coordinator.Roster{}, cli.Usagef("with --ssh there is no system to have ranks: choose the hosts with -l")
		}
		roster := coordinator.Roster{Addresses: c.Hosts}
		for _, login := range c.Hosts {
			roster.Hosts = append(roster.Hosts, coordinator.Host{Name: hostlist.LoginHost(login)})
		}
		return roster, nil
	}
	members, err := c.system().Query(ctx, state.Query{Selection: f.selection})
	roster := coordinator.NewRoster(members.Members, f.selection.Ranks != "", c.Hosts[0])
	if f.selection == (state.Selection{}) {
		roster.Unjoined = members.UnjoinedReplicas
	}
	return roster, cmp.Or(err, members.Absent.Err())
}

func (f *testFlags) run(ctx context.Context, c cluster) (render.Result, error) {
	started := time.Now().Truncate(time.Second)
	roster, err := f.roster(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := c.Route.CheckSessions(len(roster.Addresses)); err != nil {
		return nil, cli.Usagef("%w", err)
	}
	allowMemoryFor(len(roster.Hosts))
	sessions, closeAll := c.Sessions(ctx, roster.Addresses)
	defer closeAll()
	for i, session := range sessions {
		roster.Hosts[i].Conn, roster.Hosts[i].Err = session.Conn, session.Err
	}
	record, err := coordinator.Run(ctx, roster, f.options, loggedProgress(c.Log))
	if err != nil {
		return nil, err
	}
	logTransfers(c.Log, record)
	result := render.Traffic{Result: diagnose.Judge(record), Verbose: f.verbose}
	result.Date = started
	if !c.overSSH {
		result.System = c.Name
	}
	return result, errors.Join(result.Err(), writeReport(f.report, result))
}

// allowMemoryFor raises dmg's own soft limit on memory. A test holds 60 KiB for each host of two rails, and the
// collector would run without pause once that came near the limit.
func allowMemoryFor(hosts int) {
	const perHost = 256 << 10
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(debug.SetMemoryLimit(-1), int64(hosts)*perHost))
	}
}

// loggedProgress draws a bar for each stage, and tells the debug log what the stage took.
func loggedProgress(log logrus.FieldLogger) coordinator.Progress {
	return func(stage string, steps int) (step, finish func()) {
		started := time.Now()
		step, finishBar := cli.Progress(stage, steps)
		return step, func() {
			finishBar()
			log.WithFields(logrus.Fields{"steps": steps, "took": time.Since(started).Round(time.Millisecond)}).Debug(stage)
		}
	}
}

// logTransfers gives the debug log the figures that the verdict rests on.
func logTransfers(log logrus.FieldLogger, r *nettest.Record) {
	name := func(end nettest.End) string { return r.Hosts[end.Host].Name + "/" + r.Port(end).Name() }
	for _, m := range r.Measurements {
		for sender, flow := range m.Flows {
			for _, t := range flow.Transfers {
				log.Debugf("%s from %s to %s: %.0f MB/s, or %.0f without waits for a CPU; alone: %v",
					t.Operation, name(m.Ends[sender]), name(m.Ends[1-sender]), t.MBs, t.UnhinderedMBs, m.Alone)
			}
		}
	}
}

// checkWritable leaves the file as it was, or absent. No path is fine.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	_, absent := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if absent != nil {
		defer os.Remove(path)
	}
	return file.Close()
}

func writeReport(path string, result render.Traffic) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(result.WriteReport(file), file.Close())
}
