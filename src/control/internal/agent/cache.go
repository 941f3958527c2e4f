package agent

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// MaxAge is how long the processes of a host go on using one answer of the system.
const MaxAge = 5 * time.Second

// failureAge is how long they share a failure. Otherwise each in turn would wait for servers that are down.
const failureAge = time.Second

// answer is the outcome of one call to the system.
type answer struct {
	Came    time.Duration // since the boot, so that setting the clock cannot make it young
	Info    attach.Info
	Fault   *finding.Finding `json:",omitempty"`
	Failure string           `json:",omitempty"` // an error that is no finding
}

func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every Linux has this clock
	return time.Duration(now.Nano())
}

func newAnswer(info attach.Info, err error) answer {
	a := answer{Came: sinceBoot(), Info: info}
	if fault, ok := errors.AsType[finding.Finding](err); ok {
		a.Fault = &fault
	} else if err != nil {
		a.Failure = err.Error()
	}
	return a
}

func (a answer) err() error {
	switch {
	case a.Fault != nil:
		return *a.Fault
	case a.Failure != "":
		return errors.New(a.Failure)
	}
	return nil
}

func (a answer) fresh() bool {
	age := sinceBoot() - a.Came
	return 0 <= age && age < MaxAge
}

// serves reports whether a process that began to wait at that time may use the answer.
func (a answer) serves(began time.Duration) bool {
	return a.fresh() && (a.err() == nil || a.Came > began-failureAge)
}

// cache lets one process ask the system for all that the same user runs on this host.
type cache struct {
	path    string        // in a folder that only this user can enter; empty for no cache
	maxWait time.Duration // for another process that is asking
}

func newCache(dir string, cfg *config.Agent, timeout time.Duration) cache {
	if dir == "" || cfg.NoCache {
		return cache{}
	}
	// In another network namespace, the same access points may be another system.
	key := fmt.Appendf(nil, "%q %q %#v %q", cfg.Name, cfg.AccessPoints, cfg.Transport, probe.Machine())
	return cache{filepath.Join(dir, fmt.Sprintf("attach-%.12x", sha256.Sum256(key))), timeout + time.Second}
}

// get returns the stored answer, or else asks and stores that. The cache only saves work: without it, get still asks.
func (c cache) get(ctx context.Context, ask func() (attach.Info, error)) (answer, error) {
	if c.path == "" {
		info, err := ask()
		return newAnswer(info, err), err
	}
	began := sinceBoot()
	if stored, ok := c.read(); ok && stored.serves(began) {
		return stored, stored.err()
	}
	unlock := folder.Lock(ctx, c.path+".lock", c.maxWait)
	defer unlock()
	if stored, ok := c.read(); ok && stored.serves(began) {
		return stored, stored.err()
	}
	info, err := ask()
	fresh := newAnswer(info, err)
	if ctx.Err() == nil { // our own interruption says nothing of the system
		c.write(fresh)
		folder.Sweep(filepath.Dir(c.path), 24*time.Hour)
	}
	return fresh, err
}

func (c cache) read() (stored answer, ok bool) {
	data, err := os.ReadFile(c.path)
	ok = err == nil && json.Unmarshal(data, &stored) == nil
	return stored, ok
}

// write replaces the file in one step, so that readers need no lock.
func (c cache) write(a answer) {
	f, err := os.CreateTemp(filepath.Dir(c.path), "new-")
	if err != nil {
		return
	}
	defer os.Remove(f.Name())
	if errors.Join(json.NewEncoder(f).Encode(a), f.Close()) == nil {
		_ = os.Rename(f.Name(), c.path)
	}
}
