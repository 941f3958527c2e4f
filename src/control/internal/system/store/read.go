package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// Copy is what one replica has on disk.
type Copy struct {
	Identity
	Record    *state.Record // with every entry of the log applied, whether or not it was committed
	Term      uint64
	LastIndex uint64
}

// Epoch is that of the last set of replicas in the log.
func (c *Copy) Epoch() state.Epoch {
	return state.Epoch{Recovery: c.Recovery, Config: c.Record.ConfigIndex()}
}

// Established reports whether the copy has anything to lose.
func (c *Copy) Established() bool {
	return state.Membership{NextRank: c.Record.NextRank, Epoch: c.Epoch()}.Established()
}

// Read checks the whole record in a state folder, and changes nothing in it. It gives nil if there is none.
func Read(stateDir string) (*Copy, error) {
	dir := filepath.Join(stateDir, recordDir)
	return readAs(dir, dir)
}

// readAs reads the record in dir, and names shownDir in its errors.
func readAs(dir, shownDir string) (*Copy, error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	id, err := readIdentity(dir)
	if err != nil {
		return nil, damaged(shownDir, err)
	}
	if id.Format > Format {
		return nil, fmt.Errorf("the system record in %s has format %d, newer than this release's format %d: "+
			"run the release that wrote it, or a later one", shownDir, id.Format, Format)
	}
	c := &Copy{Identity: id}
	if err := c.load(dir); err != nil {
		return nil, damaged(shownDir, err)
	}
	if c.Format == 1 {
		c.SystemID = c.Record.Format1ID()
	}
	if c.Record.ID != "" && c.Record.ID != c.SystemID {
		return nil, damaged(shownDir, fmt.Errorf("%s is of another system than the log", identityFile))
	}
	return c, nil
}

// load reads every byte. Raft and bolt trust their files: left to themselves they panic, or quietly use an older state.
func (c *Copy) load(dir string) (err error) {
	// Bolt maps its file and follows the offsets in it, so a damaged page shows as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", logFile, cause)
		}
	}()
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	f := newFSM(snapshots)
	if c.LastIndex, err = loadSnapshot(f); err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	path := filepath.Join(dir, logFile)
	err = verifyLength(path)
	if err == nil {
		err = c.loadLog(path, f)
	}
	if err == nil {
		err = verifyPages(path)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", logFile, err)
	}
	c.Record = f.record
	return nil
}

// loadSnapshot gives the last log index that the newest snapshot covers, or 0 without one.
func loadSnapshot(f *fsm) (uint64, error) {
	list, err := f.snapshots.List()
	if err != nil || len(list) == 0 {
		return 0, err
	}
	meta, data, err := f.snapshots.Open(list[0].ID)
	if err != nil {
		return 0, err
	}
	defer data.Close()
	if !strings.HasPrefix(meta.ID, fmt.Sprintf("%d-%d-", meta.Term, meta.Index)) {
		return 0, fmt.Errorf("the description of %s does not fit it", meta.ID)
	}
	return meta.Index, f.Restore(data)
}

var readOnly = &bbolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: time.Second}

// verifyLength comes first, and reads no page but the headers.
func verifyLength(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return errors.New("it is empty")
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: readOnly.Timeout})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return fmt.Errorf("only %d of %d bytes are there", info.Size(), tx.Size())
		}
		return nil
	})
}

// notedLastIndex is an index that the log has reached, or 0. See disk.noteLastIndex.
func notedLastIndex(dir string) uint64 {
	text, _ := os.ReadFile(filepath.Join(dir, lastIndexFile))
	index, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	if err != nil {
		return 0
	}
	return index
}

// loadLog applies the entries after the snapshot, and checks those before it too.
func (c *Copy) loadLog(path string, f *fsm) error {
	snapshotIndex := c.LastIndex
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: readOnly})
	if err != nil {
		return err
	}
	defer db.Close()
	term, err1 := db.GetUint64([]byte(termKey))
	first, err2 := db.FirstIndex()
	last, err3 := db.LastIndex()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	c.Term, c.LastIndex = term, max(last, snapshotIndex)
	if c.LastIndex == 0 && !c.BeganEmpty {
		return errors.New("it has no entries")
	}
	if noted := notedLastIndex(filepath.Dir(path)); noted > c.LastIndex {
		return fmt.Errorf("it ends at entry %d, but had reached entry %d", last, noted)
	}
	for index := max(1, min(first, snapshotIndex+1)); index <= last; index++ {
		var entry raft.Log
		switch err := (checksumStore{db}).GetLog(index, &entry); {
		case errors.Is(err, raft.ErrLogNotFound) && index <= snapshotIndex && index < last:
			// A snapshot from the leader leaves a gap behind it.
		case err != nil:
			return fmt.Errorf("entry %d: %w", index, err)
		case entry.Term > term:
			return fmt.Errorf("entry %d is of term %d, after the current term %d", index, entry.Term, term)
		case entry.Type == raft.LogConfiguration && index > snapshotIndex:
			f.StoreConfiguration(index, raft.DecodeConfiguration(entry.Data))
		case entry.Type == raft.LogCommand && index > snapshotIndex:
			if err, bad := f.Apply(&entry).(error); bad {
				return fmt.Errorf("entry %d: %w", index, err)
			}
		}
	}
	return nil
}

// verifyPages comes last: bolt's own check runs in a goroutine, where a fault cannot be caught.
func verifyPages(path string) error {
	db, err := bbolt.Open(path, 0, readOnly)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) (first error) {
		for err := range tx.Check() {
			if first == nil {
				first = err
			}
		}
		return first
	})
}
