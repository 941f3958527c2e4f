package store

import (
	"errors"
	"fmt"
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
)

// verify reads the whole record into f, without writing to it. Raft and bolt trust
// their files: left to themselves they panic, or quietly use an older state.
func verify(dir string, id identity, f *fsm, log hclog.Logger) (err error) {
	// Bolt maps its file and follows the offsets in it, so a damaged page shows as a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", logFile, cause)
		}
	}()
	snapshotIndex, err := verifySnapshot(dir, id, f, log)
	if err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	path := filepath.Join(dir, logFile)
	err = verifyLength(path)
	if err == nil {
		err = verifyLog(path, snapshotIndex, f)
	}
	if err == nil {
		err = verifyPages(path)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", logFile, err)
	}
	return nil
}

// verifySnapshot gives the last log index that the newest snapshot covers, or 0 without one.
func verifySnapshot(dir string, id identity, f *fsm, log hclog.Logger) (uint64, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, log)
	if err != nil {
		return 0, err
	}
	list, err := snapshots.List()
	if err != nil || len(list) == 0 {
		return 0, err
	}
	meta, data, err := snapshots.Open(list[0].ID)
	if err != nil {
		return 0, err
	}
	defer data.Close()
	named := strings.HasPrefix(meta.ID, fmt.Sprintf("%d-%d-", meta.Term, meta.Index))
	if !named || len(meta.Configuration.Servers) != len(id.Replicas) {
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

func verifyLog(path string, snapshotIndex uint64, f *fsm) error {
	db, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: readOnly})
	if err != nil {
		return err
	}
	defer db.Close()
	term, err1 := db.GetUint64([]byte("CurrentTerm"))
	first, err2 := db.FirstIndex()
	last, err3 := db.LastIndex()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	if last == 0 && snapshotIndex == 0 {
		return errors.New("it has no entries")
	}
	if noted := notedLastIndex(filepath.Dir(path)); noted > max(last, snapshotIndex) {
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
