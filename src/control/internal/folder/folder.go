// Package folder chooses and makes the folders that a server writes to.
package folder

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
)

// Own makes Railyard's folder in the place that a config key names, so that no file of stock DAOS is touched.
func Own(parent, key string) (string, error) {
	dir, err := filepath.Abs(filepath.Join(parent, "railyard"))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil && !private(dir) {
		err = fmt.Errorf("%s is not this user's own", dir)
	}
	if err != nil {
		return "", fmt.Errorf("%w; set %s to a place that this user can write", err, key)
	}
	return dir, nil
}

// private is false for a folder that another user could have made in a place such as /tmp, to catch what we write.
func private(dir string) bool {
	var st unix.Stat_t
	if unix.Lstat(dir, &st) != nil || int(st.Uid) != os.Geteuid() {
		return false
	}
	return st.Mode&unix.S_IFMT != unix.S_IFDIR || st.Mode&0o002 == 0
}

func writable(dir string) bool { return unix.Access(dir, unix.W_OK) == nil }

// Sockets is the folder for the engines' sockets. Stock DAOS's default is used only by those who may write there.
func Sockets(cfg *config.Server) (string, error) {
	parent := cfg.SocketDir
	if parent != config.DefaultSocketDir || writable(filepath.Dir(parent)) || writable(parent) ||
		writable(filepath.Join(parent, "railyard")) {
		return Own(parent, "socket_dir")
	}
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); runtime != "" {
		return Own(runtime, "socket_dir")
	}
	return stateRoot(cfg)
}
