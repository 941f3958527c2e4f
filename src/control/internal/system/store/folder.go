package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"golang.org/x/sys/unix"
)

// Format is the version of the record's files and commands that this release writes.
const Format = 2

// What a state folder holds.
const (
	membershipFile = "membership.json"
	heldFile       = "record.held"    // stays when the record is moved away: it says that this replica has voted before
	nextRankFile   = "next-rank.json" // no part of a backup, so that it stays when one is put back
	recordDir      = "record"
	draftDir       = "record.new" // a record that is being made or deleted
)

// What the record's folder holds, beside raft's snapshots.
const (
	identityFile  = "identity.json"
	logFile       = "raft.db"
	lastIndexFile = "last-index"
)

// Identity says whose record this is.
// It is kept apart from the log, so that any release can read the format of any other.
type Identity struct {
	Format   int    `json:"format"`
	System   string `json:"system"`
	SystemID string `json:"system_id"`
	Recovery uint64 `json:"recovery,omitempty"` // see state.Epoch
	Self     string `json:"self"`               // a replica id

	BeganEmpty bool   `json:"began_empty,omitempty"` // its log comes wholly from a leader
	CatchUpTo  uint64 `json:"catch_up_to,omitempty"` // it does not vote before it has this entry
	Emptied    bool   `json:"emptied,omitempty"`     // of format 1: it replaced a record that was moved away
}

// errInUse is a state folder that a running server has locked.
var errInUse = errors.New("is in use by another server")

// Lock creates a state folder and keeps other servers out of it until the file is closed.
func Lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, unwritable(dir, err)
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return nil, unwritable(dir, err)
	}
	// A look at whether the folder is in use locks it for a moment.
	folder, err := lock(dir)
	if errors.Is(err, errInUse) {
		time.Sleep(100 * time.Millisecond)
		return lock(dir)
	}
	return folder, err
}

func lock(dir string) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the state folder: %w", err)
	}
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return folder, nil
	}
	folder.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("the state folder %s %w: stop that one, or give this one its own control_metadata.path",
			dir, errInUse)
	}
	return nil, fmt.Errorf("lock the state folder %s: %w", dir, err)
}

func readIdentity(dir string) (Identity, error) {
	var id Identity
	data, err := os.ReadFile(filepath.Join(dir, identityFile))
	if err != nil {
		return id, err
	}
	// A newer format may give the other fields other types.
	if err := json.Unmarshal(data, &id); err != nil && id.Format <= Format {
		return id, fmt.Errorf("%s: %w", identityFile, err)
	}
	if id.Format < 1 || id.Format == Format && (id.SystemID == "" || id.Self == "") {
		return id, fmt.Errorf("%s names no format, no system or no replica", identityFile)
	}
	return id, nil
}

func writeIdentity(dir string, id Identity) error {
	id.Format, id.Emptied = Format, false
	return writeJSON(filepath.Join(dir, identityFile), id)
}

// writeJSON replaces a file so that a crash leaves all of the old one or all of the new.
func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	draft := path + ".new"
	if err := os.WriteFile(draft, append(text, '\n'), 0o600); err != nil {
		return err
	}
	return moveIn(draft, path)
}

// moveIn gives a file or folder its place, on the disk too.
func moveIn(draft, path string) error {
	if err := flush(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return flush(filepath.Dir(path))
}

func flush(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Create makes a record in a state folder that has none. The replicas that begin a system
// all give the same list of their ids. Without one, the record waits for a leader to fill it.
func Create(stateDir string, id Identity, founders []string) error {
	draft, dir := filepath.Join(stateDir, draftDir), filepath.Join(stateDir, recordDir)
	defer os.RemoveAll(draft)
	id.BeganEmpty = founders == nil
	err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700))
	if err == nil {
		err = writeIdentity(draft, id)
	}
	if err == nil {
		err = createLog(filepath.Join(draft, logFile), id.Self, founders)
	}
	if err == nil {
		err = moveIn(draft, dir)
	}
	if err != nil {
		return unwritable(dir, err)
	}
	return nil
}

func createLog(path, self string, founders []string) error {
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, NoSync: true})
	if err != nil {
		return err
	}
	if founders == nil {
		err = db.SetUint64([]byte(termKey), 0)
	} else {
		snapshots := raft.NewDiscardSnapshotStore()
		err = raft.BootstrapCluster(offlineConfig(self), checksumStore{db}, db, snapshots, nil, configurationOf(founders...))
	}
	return errors.Join(err, db.Close(), flush(path))
}

// termKey is where raft keeps its term.
const termKey = "CurrentTerm"

func offlineConfig(self string) *raft.Config {
	conf := raft.DefaultConfig()
	conf.LocalID, conf.Logger = raft.ServerID(self), hclog.NewNullLogger()
	return conf
}

// Discard deletes a record that has nothing to lose.
func Discard(stateDir string) error {
	draft := filepath.Join(stateDir, draftDir)
	err := errors.Join(os.RemoveAll(draft), os.Rename(filepath.Join(stateDir, recordDir), draft), os.RemoveAll(draft))
	if err != nil {
		return unwritable(stateDir, err)
	}
	return nil
}

// SetAside moves the record into a new folder whose name begins with why, and returns that folder.
func SetAside(stateDir, why string) (string, error) { return moveAside(stateDir, why, recordDir) }

// Leave moves aside all that ties a server to its system. It returns "" if there was nothing.
func Leave(stateDir string) (string, error) {
	return moveAside(stateDir, "reset", recordDir, heldFile, membershipFile)
}

func moveAside(stateDir, why string, names ...string) (aside string, err error) {
	for _, name := range names {
		path := filepath.Join(stateDir, name)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if aside == "" {
			if aside, err = newAsideDir(stateDir, why); err != nil {
				return "", err
			}
		}
		if err := os.Rename(path, filepath.Join(aside, name)); err != nil {
			return "", unwritable(stateDir, err)
		}
	}
	return aside, flush(stateDir)
}

func newAsideDir(stateDir, why string) (string, error) {
	dir, err := os.MkdirTemp(stateDir, why+time.Now().UTC().Format("-20060102-150405-"))
	if err != nil {
		return "", unwritable(stateDir, err)
	}
	return dir, nil
}

func damaged(dir string, cause error) error {
	if errors.Is(cause, fs.ErrPermission) || errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EROFS) {
		return unwritable(dir, cause)
	}
	return fmt.Errorf("the system record in %s is damaged (%w); nothing was changed. If there are other replicas, "+
		"move that folder away and start again: this one then copies the record from their leader. "+
		"On the only replica, restore a backup, or begin a new system with `daos_server ms reset`", dir, cause)
}

func unwritable(dir string, cause error) error {
	fix := "make it writable for this user"
	if errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT) {
		fix = "the disk is full: free some space"
	}
	return fmt.Errorf("cannot write the system's state in %s (%w): %s", dir, cause, fix)
}
