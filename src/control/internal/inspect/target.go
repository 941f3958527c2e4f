package inspect

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Target is what a local command looks at: this host, unless it names a capture.
type Target struct {
	Snapshot string // a file, or a folder of them
	Sysroot  string // a copy of a host's sys and proc/sys

	// StoredConfig lets a snapshot that holds its host's fabric settings be judged by those.
	StoredConfig bool
}

// Live reports whether the target is this host.
func (t Target) Live() bool { return t.Snapshot == "" && t.Sysroot == "" }

// IsFolder reports whether the target is many hosts.
func (t Target) IsFolder() bool {
	info, err := os.Stat(t.Snapshot)
	return err == nil && info.IsDir()
}

// Open gives the one host of a target that is no folder.
func (t Target) Open(cfg *config.Server) (Host, error) {
	switch {
	case t.Sysroot != "":
		h, err := openSysroot(cfg, t.Sysroot)
		if err != nil {
			return Host{}, fmt.Errorf("--sysroot %s: %w", t.Sysroot, err)
		}
		return h, nil
	case t.Snapshot != "":
		return openSnapshot(cfg, t.Snapshot)
	}
	return Live(cfg, probe.NewForCommand()), nil
}

// Configure gives a host the config that its snapshot holds, with the findings of reading that.
// If there is none or it is not wanted, the host and the notes stay as they are.
func (t Target) Configure(h Host, notes finding.List) (Host, finding.List) {
	if t.StoredConfig && h.storedConfig != "" {
		h.Config, notes = parseConfig(config.Source{Path: "the snapshot's config", Data: []byte(h.storedConfig)})
	}
	return h, notes
}

// Check judges every host of the target. Each is given the notes, which are the findings of reading the config.
func (t Target) Check(ctx context.Context, cfg *config.Server, notes finding.List, fresh bool) (answer.Verdict, error) {
	reports, err := askEach(t, cfg, func(h Host) (check.Report, error) {
		h, notes := t.Configure(h, notes)
		report, err := h.Check(ctx, fresh)
		report.Machine = h.Name
		report.Findings = slices.Concat(notes, report.Findings)
		return report, err
	})
	return answer.Judge(reports), err
}

// Survey gathers what `config generate` needs from every host of the target.
func (t Target) Survey(ctx context.Context, cfg *config.Server, fresh bool) (answer.Set[*host.Facts], error) {
	return askEach(t, cfg, func(h Host) (*host.Facts, error) { return h.Survey(ctx, fresh) })
}

const staleSnapshot = "the host failed to give a new snapshot, so its older one was not judged; " +
	"take the snapshots again, or remove its file that ends in " + host.StaleSuffix

// askEach asks one host after another. A file of a folder that cannot be read costs only its own row.
func askEach[T any](t Target, cfg *config.Server, ask func(Host) (T, error)) (answer.Set[T], error) {
	if !t.IsFolder() {
		h, err := t.Open(cfg)
		if err != nil {
			return answer.Set[T]{}, err
		}
		value, err := ask(h)
		return answer.One(h.Name, value), err
	}
	set := answer.Set[T]{Errors: answer.Errors{}}
	files, err := snapshotFiles(t.Snapshot)
	if err != nil {
		return set, err
	}
	for _, file := range files {
		if current, stale := strings.CutSuffix(file, host.StaleSuffix); stale {
			if _, replaced := slices.BinarySearch(files, current); !replaced {
				set.Errors[staleSnapshot] = append(set.Errors[staleSnapshot], strings.TrimSuffix(current, ".json"))
			}
			continue
		}
		// Files have names of their own, which hosts from one image may not.
		name := strings.TrimSuffix(file, ".json")
		h, err := openSnapshot(cfg, filepath.Join(t.Snapshot, file))
		if err != nil {
			set.Errors[err.Error()] = []string{name}
			continue
		}
		h.Name, h.inFolder = name, true
		value, err := ask(h)
		if err != nil {
			return set, err
		}
		set.Groups = append(set.Groups, answer.Group[T]{Hosts: []string{name}, Answer: value})
	}
	return set, nil
}

// snapshotFiles gives the names in sorted order.
func snapshotFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, entry.Name())
		}
	}
	if files == nil {
		return nil, fmt.Errorf(
			"%s holds no snapshot; write one for each host with: dmg network snapshot --dir %s", dir, text.Shell(dir))
	}
	return files, nil
}

// captured is a host that is known only by its facts. It takes nothing from the live host:
// what env_pass_through would pass is known only as far as the libraries saw it.
func captured(cfg *config.Server, facts *host.Facts) Host {
	return Host{
		Name:    cmp.Or(facts.Hostname, "localhost"),
		Config:  cfg,
		Environ: facts.AnswerFor(nil).Env,
		Facts:   func(context.Context, probe.Request) (*host.Facts, error) { return facts, nil },

		storedConfig: facts.Config,
	}
}

func openSysroot(cfg *config.Server, dir string) (Host, error) {
	root, err := os.OpenRoot(dir) // no link leads out of it; it stays open for the counters
	if err != nil {
		return Host{}, fmt.Errorf("%w; name the folder that holds sys", err)
	}
	facts, err := host.ReadTree(root.FS())
	if err != nil {
		return Host{}, err
	}
	h := captured(cfg, facts)
	h.counters = newLinkCounters(root.FS())
	return h, nil
}

func openSnapshot(cfg *config.Server, path string) (Host, error) {
	f, err := os.Open(path)
	if err != nil {
		return Host{}, fmt.Errorf("%w; name a file that `daos_server network snapshot` wrote", err)
	}
	defer f.Close()
	facts, err := host.ReadSnapshot(f)
	if err != nil {
		return Host{}, fmt.Errorf("cannot read the snapshot %s: %w", path, err)
	}
	return captured(cfg, facts), nil
}
