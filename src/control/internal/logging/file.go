package logging

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/railyard-hpc/railyard/src/control/internal/folder"
)

// file is a log file that can be reopened. It lies in Railyard's folder beside the path that the config gives.
type file struct {
	configured, key string
	queue           *queue

	mu      sync.Mutex
	current *os.File
}

// Check says why the log file that a config key names could not be opened. It creates nothing.
func Check(configured, key string) error {
	if configured == "" {
		return nil
	}
	parent, name := filepath.Dir(configured), filepath.Base(configured)
	if err := folder.Check(parent, key); err != nil {
		return err
	}
	existing, err := os.OpenFile(filepath.Join(parent, "railyard", name), os.O_RDWR|os.O_APPEND, 0)
	if err == nil {
		return existing.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return folder.Unusable(err, key)
}

func (f *file) open() error {
	dir, err := folder.Own(filepath.Dir(f.configured), f.key)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, filepath.Base(f.configured))
	opened, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return folder.Unusable(err, f.key)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current != nil {
		f.current.Close()
	}
	f.current = opened
	return nil
}

func (f *file) Write(entry []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current.Write(entry)
}
