package folder

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
)

// stateParent is never under socket_dir, which a reboot empties. A default that holds a
// server's state stays in use whether or not it can be written, so that the state never moves silently.
func stateParent(cfg *config.Server) string {
	home, err := os.UserHomeDir()
	if cfg.MetadataPath != "" || err != nil {
		return cmp.Or(cfg.MetadataPath, "/var/lib")
	}
	return chooseParent("/var/lib", cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")))
}

func chooseParent(system, user string) string {
	inSystem, inUser := filepath.Join(system, "railyard"), filepath.Join(user, "railyard")
	switch {
	case private(inSystem) && len(withState(inSystem)) > 0:
		return system
	case private(inUser) && len(withState(inUser)) > 0:
		return user
	case writable(system) || writable(inSystem):
		return system
	}
	return user
}

// withState lists the state folders of all ports under root that hold a record or a membership.
func withState(root string) []string {
	dirs := []string{root}
	entries, _ := os.ReadDir(root) // a root that cannot be read has no others
	for _, entry := range entries {
		if matched, _ := filepath.Match("port-*", entry.Name()); matched {
			dirs = append(dirs, filepath.Join(root, entry.Name()))
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool {
		return !slices.ContainsFunc([]string{"record", "record.held", "membership.json"}, func(name string) bool {
			return exists(filepath.Join(dir, name))
		})
	})
}

// CheckState says why the state folder could not be made or written. It creates nothing.
func CheckState(cfg *config.Server) error { return Check(stateParent(cfg), "control_metadata.path") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// forPort lets servers on other ports run beside the usual one without a control_metadata.path each.
func forPort(cfg *config.Server, root string) string {
	if cfg.MetadataPath == "" && cfg.Port != config.DefaultPort {
		return filepath.Join(root, fmt.Sprint("port-", cfg.Port))
	}
	return root
}

// State is the server's state folder.
func State(cfg *config.Server) (string, error) {
	root, err := Own(stateParent(cfg), "control_metadata.path")
	return forPort(cfg, root), err
}

// StatePath is State for a caller that must create nothing.
func StatePath(cfg *config.Server) string {
	return forPort(cfg, filepath.Join(stateParent(cfg), "railyard"))
}

// WarnOfOtherState names the state that this server would have with another port, if it has none of its own.
func WarnOfOtherState(cfg *config.Server, log logrus.FieldLogger) {
	own, found := StatePath(cfg), withState(filepath.Join(stateParent(cfg), "railyard"))
	if cfg.MetadataPath != "" || slices.Contains(found, own) {
		return
	}
	for _, other := range found {
		log.Warnf("the state folder %[1]s of port %[3]d has no system record or membership, but %[2]s has. "+
			"If that was this server's before its port changed, stop the server, run `daos_server ms reset`, "+
			"and move record, record.held and membership.json from %[2]s to %[1]s", own, other, cfg.Port)
	}
}
