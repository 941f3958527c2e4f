package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Inspect says what a state folder holds. It writes nothing there, and works beside a running server.
func Inspect(stateDir string) (state.FolderStatus, error) {
	status := state.FolderStatus{Dir: stateDir, Held: Held(stateDir), InUse: InUse(stateDir)}
	var err error
	if status.Membership, err = ReadMembership(stateDir); err != nil {
		return status, err
	}
	c, err := readThroughCopy(stateDir)
	for tries := 1; err != nil && status.InUse && tries < 5; tries++ { // the server wrote while it was copied
		c, err = readThroughCopy(stateDir)
	}
	if c == nil {
		return status, err
	}
	status.Record = &state.RecordStatus{
		Format: c.Format, System: c.System, SystemID: c.SystemID, Self: c.Self,
		Replicas: c.Record.Replicas(), Term: c.Term, LastIndex: c.LastIndex,
	}
	for _, rank := range c.Record.Ranks() {
		status.Record.Members = append(status.Record.Members, c.Record.Member(rank))
	}
	return status, nil
}

// Check is Read for a dry run. It also says whether a server could write to the state folder, or make it.
func Check(stateDir string) (*Copy, error) {
	for _, dir := range []string{stateDir, filepath.Join(stateDir, recordDir)} {
		if err := mayWrite(dir); err != nil {
			return nil, unwritable(dir, err)
		}
	}
	return readThroughCopy(stateDir)
}

func mayWrite(dir string) error {
	err := unix.Access(dir, unix.W_OK)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return mayWrite(filepath.Dir(dir))
	}
	return err
}

// InUse reports whether a running server has the state folder.
func InUse(stateDir string) bool {
	folder, err := lock(stateDir)
	if err == nil {
		folder.Close()
	}
	return errors.Is(err, errInUse)
}

// readThroughCopy is needed because bolt lets no other process open a file that is being written.
func readThroughCopy(stateDir string) (*Copy, error) {
	dir := filepath.Join(stateDir, recordDir)
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	scratch, err := os.MkdirTemp("", "railyard-record")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	if err := os.CopyFS(scratch, os.DirFS(dir)); err != nil {
		return nil, fmt.Errorf("cannot read the system record in %s: %w", dir, err)
	}
	return readAs(scratch, dir)
}

// lockStopped locks the state folder of a server that must not be running.
func lockStopped(stateDir string) (*os.File, error) {
	folder, err := Lock(stateDir)
	if errors.Is(err, errInUse) {
		return nil, fmt.Errorf("the server that uses %s is running: stop it first", stateDir)
	}
	return folder, err
}

// Reset moves a stopped server's record and membership aside. It returns where to, or "" if there was nothing.
func Reset(stateDir string) (aside string, err error) {
	folder, err := lockStopped(stateDir)
	if err != nil {
		return "", err
	}
	defer folder.Close()
	return Leave(stateDir)
}

// Recover makes a stopped replica the only one of its system. It returns where it kept the record as it was.
// If it is interrupted, it can be run again.
func Recover(stateDir string, log *logrus.Entry) (backup string, err error) {
	folder, err := lockStopped(stateDir)
	if err != nil {
		return "", err
	}
	defer folder.Close()
	c, err := Read(stateDir)
	if err != nil {
		return "", err
	}
	if c == nil || c.SystemID == "" || c.Record.Version == 0 || c.LastIndex < c.CatchUpTo {
		return "", fmt.Errorf("%s holds no whole system record: run this on a replica that has one, "+
			"as `daos_server ms status` shows", stateDir)
	}
	membership, err := ReadMembership(stateDir)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(stateDir, recordDir)
	if backup, err = newAsideDir(stateDir, "before-recovery"); err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(backup, recordDir), os.DirFS(dir)); err != nil {
		return "", unwritable(backup, err)
	}
	// This comes first, so that the log is never changed while it still passes for that of the other replicas.
	c.Recovery = max(c.Recovery+1, membership.Epoch.Recovery+1, uint64(time.Now().UnixMicro()))
	if err := writeIdentity(dir, c.Identity); err != nil {
		return "", unwritable(dir, err)
	}
	return backup, recoverLog(dir, c, log)
}

func recoverLog(dir string, c *Copy, log *logrus.Entry) error {
	d, err := openDisk(dir, log, nil)
	if err != nil {
		return err
	}
	_, unused := raft.NewInmemTransport("")
	err = raft.RecoverCluster(offlineConfig(c.Self), loaded{c.Record}, d, d, d.snapshots, unused, configurationOf(c.Self))
	if err := errors.Join(err, d.Close()); err != nil {
		return unwritable(dir, err)
	}
	return nil
}

// loaded is a record that has been given its whole log.
// Raft's recovery would replay it without the changes of replicas.
type loaded struct{ record *state.Record }

func (loaded) Apply(*raft.Log) any { return nil }

func (loaded) Restore(io.ReadCloser) error { return nil }

func (l loaded) Snapshot() (raft.FSMSnapshot, error) {
	data, err := l.record.Encode()
	return snapshot(data), err
}
