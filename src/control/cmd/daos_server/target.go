package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/railyard-hpc/railyard/src/control/internal/cli"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// target is the flags that say which host a command looks at: this one, or a capture.
type target struct {
	snapshot, sysroot    string
	ignoreConfig, rescan bool
}

func (t *target) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&t.snapshot, "snapshot", "", "look at a `FILE` from \"network snapshot\"; check and generate also take a folder of them")
	flags.StringVar(&t.sysroot, "sysroot", "", "look at a copy of a host's sys and proc/sys in `DIR`")
	flags.BoolVar(&t.ignoreConfig, "ignore-config", false, "read no config file")
	flags.BoolVar(&t.rescan, "rescan", false, "ask the libraries afresh")
	cmd.MarkFlagsMutuallyExclusive("snapshot", "sysroot")
}

func (t *target) live() bool { return t.snapshot == "" && t.sysroot == "" }

// named is a host under the name that output gives it.
type named struct {
	name string
	inspect.Host
}

// one opens the target of a command that looks at a single host.
func (t *target) one(cfg *config.Server) (named, error) {
	switch {
	case t.sysroot != "":
		facts, err := readSysroot(t.sysroot)
		if err != nil {
			return named{}, fmt.Errorf("--sysroot %s: %w", t.sysroot, err)
		}
		return captured(cfg, facts), nil
	case t.snapshot != "":
		if info, err := os.Stat(t.snapshot); err == nil && info.IsDir() {
			return named{}, cli.Usagef("--snapshot %s is a folder, and this command looks at one host; name a file in it", t.snapshot)
		}
		facts, err := readSnapshot(t.snapshot)
		if err != nil {
			return named{}, err
		}
		return captured(cfg, facts), nil
	}
	hostname, _ := os.Hostname()
	return named{cmp.Or(hostname, "localhost"), inspect.Live(cfg, probe.ForCommand())}, nil
}

// each visits the target or, for a folder of snapshots, one host after another.
func (t *target) each(cfg *config.Server, visit func(named, error) error) error {
	entries, err := os.ReadDir(t.snapshot)
	if t.snapshot == "" || err != nil {
		h, err := t.one(cfg)
		if err != nil {
			return err
		}
		return visit(h, nil)
	}
	seen := false
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		h := named{name: strings.TrimSuffix(entry.Name(), ".json")}
		facts, err := readSnapshot(filepath.Join(t.snapshot, entry.Name()))
		if err == nil { // files have names of their own, which hosts from one image may not
			h.Host = captured(cfg, facts).Host
		}
		seen = true
		if err := visit(h, err); err != nil {
			return err
		}
	}
	if !seen {
		return fmt.Errorf("%s holds no snapshot; write one for each host with: daos_server network snapshot > HOST.json", t.snapshot)
	}
	return nil
}

// captured takes nothing from the live host. What env_pass_through would pass is known only as far as the libraries saw it.
func captured(cfg *config.Server, facts *host.Facts) named {
	return named{cmp.Or(facts.Hostname, "localhost"), inspect.Host{
		Config: cfg, Environ: facts.AnswerFor(nil).Env,
		Facts: func(context.Context, probe.Request) (*host.Facts, error) { return facts, nil },
	}}
}

func readSysroot(dir string) (*host.Facts, error) {
	root, err := os.OpenRoot(dir) // no link leads out of it
	if err != nil {
		return nil, fmt.Errorf("%w; name the folder that holds sys", err)
	}
	defer root.Close()
	return host.ReadTree(root.FS())
}

func readSnapshot(path string) (*host.Facts, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w; name a file that `daos_server network snapshot` wrote", err)
	}
	defer f.Close()
	facts, err := host.ReadSnapshot(f)
	if err != nil {
		return nil, fmt.Errorf("cannot read the snapshot %s: %w", path, err)
	}
	return facts, nil
}
