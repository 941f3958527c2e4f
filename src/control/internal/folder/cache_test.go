package folder

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestHostCachePassesOverWhatOthersCouldTouch(t *testing.T) {
	name := fmt.Sprint("railyard-", os.Geteuid())
	for what, prepare := range map[string]func(dir string) error{
		"a folder that others can read": func(dir string) error { _ = os.Mkdir(dir, 0o700); return os.Chmod(dir, 0o755) },
		"a link":                        func(dir string) error { return os.Symlink(t.TempDir(), dir) },
		"a file":                        func(dir string) error { return os.WriteFile(dir, nil, 0o700) },
		"an open parent":                func(dir string) error { return os.Chmod(filepath.Dir(dir), 0o777) },
		"another user's folder":         func(dir string) error { _ = os.Mkdir(dir, 0o700); return os.Chown(dir, 1, 1) },
	} {
		t.Run(what, func(t *testing.T) {
			first, second := t.TempDir(), t.TempDir()
			if err := prepare(filepath.Join(first, name)); os.IsPermission(err) {
				t.Skip("needs root")
			}
			if err := os.Chmod(second, 0o777|os.ModeSticky); err != nil {
				t.Fatal(err)
			}
			if dir, err := hostCacheIn(first); err == nil {
				t.Error("took", dir)
			}
			if dir, err := hostCacheIn(first, second); dir != filepath.Join(second, name) {
				t.Error(dir, err)
			}
		})
	}
}

func TestALockThatStaysHeldIsGivenUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	defer Lock(t.Context(), path, time.Minute)()
	const maxWait = 30 * time.Millisecond
	began := time.Now()
	Lock(t.Context(), path, maxWait)()
	if time.Since(began) < maxWait {
		t.Error("the second caller did not wait for the first")
	}
}

func TestSweep(t *testing.T) {
	dir := t.TempDir()
	for name, age := range map[string]time.Duration{"new": 0, "old": 2 * time.Hour} {
		path, written := filepath.Join(dir, name), time.Now().Add(-age)
		if os.WriteFile(path, nil, 0o600) != nil || os.Chtimes(path, written, written) != nil {
			t.Fatal("cannot write", path)
		}
	}
	Sweep(dir, time.Hour)
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "new" {
		t.Error(left)
	}
}
