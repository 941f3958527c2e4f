package folder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// HostCache makes this user's folder for what is true of this host alone. It is not under the home folder,
// which the hosts of a cluster often share.
func HostCache() (string, error) { return hostCacheIn("/dev/shm", os.TempDir()) }

// hostCacheIn takes the first place in which no other user could plant a file, or read one.
func hostCacheIn(parents ...string) (string, error) {
	var refused error
	for _, parent := range parents {
		dir := filepath.Join(parent, fmt.Sprint("railyard-", os.Geteuid()))
		var outer, inner unix.Stat_t
		switch err := os.Mkdir(dir, 0o700); {
		case err != nil && !errors.Is(err, os.ErrExist):
			refused = err
		case unix.Stat(parent, &outer) != nil || outer.Mode&0o022 != 0 && outer.Mode&unix.S_ISVTX == 0:
			refused = fmt.Errorf("other users could replace %s", dir)
		case unix.Lstat(dir, &inner) != nil || int(inner.Uid) != os.Geteuid() ||
			inner.Mode&(unix.S_IFMT|0o777) != unix.S_IFDIR|0o700:
			refused = fmt.Errorf("%s is not a folder of this user's alone", dir)
		default:
			return dir, nil
		}
	}
	return "", refused
}

// Sweep removes the files of a cache that were written longer ago than age. The cache may be in memory.
func Sweep(dir string, age time.Duration) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > age {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // if it was a lock, some work is done twice
		}
	}
}

// Lock makes processes take turns at filling a cache. After maxWait, or if the file cannot be locked,
// the caller goes ahead without its turn: a process that has been stopped must not hold up the others for good.
func Lock(ctx context.Context, path string, maxWait time.Duration) (unlock func()) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	lock := flock.New(path)
	_, _ = lock.TryLockContext(ctx, 10*time.Millisecond)
	return func() { _ = lock.Unlock() }
}
