// Package folder chooses and makes the folders that a server writes to.
package folder

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeUnusable is a folder or a log file that the server cannot write.
const CodeUnusable finding.Code = "folder-unusable"

// Own makes Railyard's folder in the place that a config key names, so that no file of stock DAOS is touched.
func Own(parent, key string) (string, error) {
	dir, err := filepath.Abs(filepath.Join(parent, "railyard"))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", Unusable(err, key)
	}
	return dir, Check(parent, key)
}

// Check says why Own would fail, or why nothing could be written in its folder. It creates nothing.
func Check(parent, key string) error {
	dir := filepath.Join(parent, "railyard")
	if exists(dir) && !private(dir) {
		return Unusable(fmt.Errorf("%s is not this user's own", dir), key)
	}
	for !exists(dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	if err := unix.Access(dir+"/.", unix.W_OK|unix.X_OK); err != nil { // the dot demands a folder
		return Unusable(fmt.Errorf("cannot write in %s: %w", dir, err), key)
	}
	return nil
}

// Unusable is the finding for a place that a config key names.
func Unusable(cause error, key string) error {
	return finding.New(finding.Error, CodeUnusable, "%v", cause).
		WithFix("make it writable, or set %s to a place that this user can write", key)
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

// Sockets is the folder for the engines' sockets.
func Sockets(cfg *config.Server) (string, error) { return Own(SocketsParent(cfg), "socket_dir") }

// SocketsParent is where Sockets makes its folder. Stock DAOS's default is used only by those who may write there.
func SocketsParent(cfg *config.Server) string {
	parent := cfg.SocketDir
	if parent != config.DefaultSocketDir || writable(filepath.Dir(parent)) || writable(parent) ||
		writable(filepath.Join(parent, "railyard")) {
		return parent
	}
	return cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), stateParent(cfg))
}
