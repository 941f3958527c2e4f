package logging

import (
	"fmt"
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

func (f *file) open() error {
	dir, err := folder.Own(filepath.Dir(f.configured), f.key)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, filepath.Base(f.configured))
	opened, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return fmt.Errorf("%w; set %s to a file that this user can write", err, f.key)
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
