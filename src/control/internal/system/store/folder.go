package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// Format is the version of the record's files and commands that this release writes.
const Format = 1

// What a state folder holds.
const (
	recordDir     = "record"
	identityFile  = "identity.json"
	logFile       = "raft.db"
	lastIndexFile = "last-index"
	// heldFile stays when the record is moved away: it says that this replica has voted before.
	heldFile = "record.held"
)

// identity says whose record this is. It is written once, and apart from the
// log so that any release can read the format of any other.
type identity struct {
	Format   int      `json:"format"`
	System   string   `json:"system"`
	Replicas []string `json:"replicas"`
	Self     string   `json:"self"`
	// Emptied is set if this record replaced one whose entries a majority may have counted on.
	Emptied bool `json:"emptied,omitempty"`
}

// Lock creates a state folder and keeps other servers out of it until the file is closed.
func Lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, unwritable(dir, err)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, unwritable(dir, err)
	}
	if err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return folder, nil
	}
	folder.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("the state folder %s is in use by another server: stop that one, or give this one its own control_metadata.path", dir)
	}
	return nil, fmt.Errorf("lock the state folder %s: %w", dir, err)
}

// Self is the replica that a state folder's record was made for, or empty.
func Self(stateDir string) string {
	id, _ := readIdentity(filepath.Join(stateDir, recordDir)) // Open reports what is wrong with it
	return id.Self
}

// prepare returns the identity of a sound record in stateDir that fits want, and creates one if there is none.
func prepare(stateDir string, want identity, conf *raft.Config) (identity, error) {
	dir, mark := filepath.Join(stateDir, recordDir), filepath.Join(stateDir, heldFile)
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		if have, keep, err := examine(dir, want, conf); keep {
			return have, err
		}
		if err := os.RemoveAll(dir); err != nil {
			return want, unwritable(dir, err)
		}
	}
	_, err := os.Lstat(mark)
	want.Emptied = err == nil
	if err = create(dir, want, conf); err == nil && want.Self != OnlyReplica {
		err = os.WriteFile(mark, nil, 0o600)
	}
	if err != nil {
		return want, unwritable(dir, err)
	}
	return want, nil
}

// examine judges the record in dir. The only one not to keep is a lone server's without a
// single rank, as is left by a server that ran without a config in order to be scanned.
func examine(dir string, want identity, conf *raft.Config) (have identity, keep bool, err error) {
	if have, err = readIdentity(dir); err != nil {
		return have, true, damaged(dir, err)
	}
	if have.Format > Format {
		return have, true, fmt.Errorf("the system record in %s has format %d, newer than this release's format %d: run the release that wrote it, or a later one",
			dir, have.Format, Format)
	}
	read := newFSM(have.Replicas)
	err = verify(dir, have, read, conf.Logger)
	switch {
	case err != nil:
		err = damaged(dir, err)
	case have.Self == OnlyReplica && want.Self != OnlyReplica && read.record.Size() == 0:
		return have, false, nil
	case have.System != want.System:
		err = fmt.Errorf("the system record in %s belongs to the system %q, not to %q: correct name, or give this server another control_metadata.path",
			dir, have.System, want.System)
	case !slices.Equal(have.Replicas, want.Replicas) || have.Self != want.Self:
		err = fmt.Errorf("the system record in %s was made for %s, but the config makes this server %s: "+
			"restore mgmt_svc_replicas, or move that folder away: here alone to join replicas that already have this list, or on every replica to begin a new system",
			dir, have.role(), want.role())
	}
	return have, true, err
}

func (id identity) role() string {
	if id.Self == OnlyReplica {
		return "the only replica"
	}
	return fmt.Sprintf("replica %s of %s", id.Self, strings.Join(id.Replicas, ", "))
}

func readIdentity(dir string) (identity, error) {
	var id identity
	data, err := os.ReadFile(filepath.Join(dir, identityFile))
	if err != nil {
		return id, err
	}
	// A newer format may give the other fields other types.
	if err := json.Unmarshal(data, &id); err != nil && id.Format <= Format {
		return id, fmt.Errorf("%s: %w", identityFile, err)
	}
	if id.Format < 1 {
		return id, fmt.Errorf("%s names no format", identityFile)
	}
	return id, nil
}

// create builds the record beside its place and moves it in, so that a crash leaves all of it or none.
func create(dir string, id identity, conf *raft.Config) error {
	draft := dir + ".new"
	defer os.RemoveAll(draft)
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700)); err != nil {
		return err
	}
	text, err := json.Marshal(id)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(draft, identityFile), append(text, '\n'), 0o600); err != nil {
		return err
	}
	db, err := raftboltdb.New(raftboltdb.Options{Path: filepath.Join(draft, logFile), NoSync: true})
	if err != nil {
		return err
	}
	// Every replica writes the same first entry, so none has to start first.
	var members raft.Configuration
	for _, name := range id.Replicas {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(name)})
	}
	err = raft.BootstrapCluster(conf, checksumStore{db}, db, raft.NewDiscardSnapshotStore(), nil, members)
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := flush(filepath.Join(draft, identityFile), filepath.Join(draft, logFile), draft); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil {
		return err
	}
	return flush(filepath.Dir(dir))
}

func flush(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func damaged(dir string, cause error) error {
	if errors.Is(cause, fs.ErrPermission) || errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EROFS) {
		return unwritable(dir, cause)
	}
	return fmt.Errorf("the system record in %s is damaged (%w); nothing was changed: move that folder away and start again. "+
		"One of several replicas then copies the record from the others, once a majority of all replicas is up without it; an only replica begins a new system", dir, cause)
}

func unwritable(dir string, cause error) error {
	fix := "make it writable for this user"
	if errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT) {
		fix = "the disk is full: free some space"
	}
	return fmt.Errorf("cannot write the system record in %s (%w): %s, or set control_metadata.path", dir, cause, fix)
}
