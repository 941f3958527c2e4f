package server

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
)

// ownFolder makes Railyard's folder in a place that a stock key names, so that no file of stock DAOS is touched.
func ownFolder(parent, key string) (string, error) {
	dir, err := filepath.Abs(filepath.Join(parent, "railyard"))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	// In a shared place such as /tmp, another user could have made it to catch what we write.
	var st unix.Stat_t
	if err == nil && (unix.Lstat(dir, &st) != nil || int(st.Uid) != os.Geteuid() || st.Mode&unix.S_IFMT == unix.S_IFDIR && st.Mode&0o002 != 0) {
		err = fmt.Errorf("%s is not this user's own", dir)
	}
	if err != nil {
		return "", fmt.Errorf("%w; set %s to a place that this user can write", err, key)
	}
	return dir, nil
}

func writable(dir string) bool { return unix.Access(dir, unix.W_OK) == nil }

// stateDir is never under socket_dir, which a reboot empties.
func stateDir(cfg *config.Server) (string, error) {
	parent := cmp.Or(cfg.MetadataPath, "/var/lib")
	if home, err := os.UserHomeDir(); cfg.MetadataPath == "" && !writable("/var/lib") && !writable("/var/lib/railyard") && err == nil {
		parent = cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state"))
	}
	return ownFolder(parent, "control_metadata.path")
}

// recordDir lets servers on other ports run beside the usual one without a control_metadata.path each.
func recordDir(cfg *config.Server) (string, error) {
	dir, err := stateDir(cfg)
	if cfg.MetadataPath == "" && cfg.Port != config.DefaultPort {
		dir = filepath.Join(dir, fmt.Sprint("port-", cfg.Port))
	}
	return dir, err
}

// socketDir leaves stock DAOS's default to those who may write there.
func socketDir(cfg *config.Server) (string, error) {
	parent := cfg.SocketDir
	if parent == config.DefaultSocketDir && !writable(filepath.Dir(parent)) && !writable(parent) && !writable(filepath.Join(parent, "railyard")) {
		state, err := stateDir(cfg)
		if parent = os.Getenv("XDG_RUNTIME_DIR"); parent == "" {
			return state, err
		}
	}
	return ownFolder(parent, "socket_dir")
}

// openLogFile opens the file of that name in Railyard's folder beside it.
func openLogFile(path, key string) (*os.File, error) {
	dir, err := ownFolder(filepath.Dir(path), key)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, filepath.Base(path)), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return nil, fmt.Errorf("%w; set %s to a file that this user can write", err, key)
	}
	return f, nil
}
