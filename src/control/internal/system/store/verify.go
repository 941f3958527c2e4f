package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"runtime/debug"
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
	if err = verifyHeaders(path); err == nil {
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
	if !strings.HasPrefix(meta.ID, fmt.Sprintf("%d-%d-", meta.Term, meta.Index)) || len(meta.Configuration.Servers) != len(id.Replicas) {
		return 0, fmt.Errorf("the description of %s does not fit it", meta.ID)
	}
	return meta.Index, f.Restore(data)
}

// verifyHeaders checks both of bolt's header pages and the file's length. With one
// header bad, bolt would fall back to the other and so drop the last write.
func verifyHeaders(path string) error {
	const (
		start, end = 16, 72 // the part of a header page that its checksum, which follows, covers
		pageSizeAt = start + 8
		pagesAt    = start + 40
	)
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var header [end + 8]byte
	var pageSize int64
	for page := range int64(2) {
		if _, err := f.ReadAt(header[:], page*pageSize); err != nil {
			return fmt.Errorf("header %d: %w", page, err)
		}
		sum := fnv.New64a()
		sum.Write(header[start:end])
		if sum.Sum64() != binary.NativeEndian.Uint64(header[end:]) {
			return fmt.Errorf("header %d has a wrong checksum", page)
		}
		pageSize = int64(binary.NativeEndian.Uint32(header[pageSizeAt:]))
		if want := pageSize * int64(binary.NativeEndian.Uint64(header[pagesAt:])); info.Size() < want {
			return fmt.Errorf("only %d of %d bytes are there", info.Size(), want)
		}
	}
	return nil
}

var readOnly = &bbolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: time.Second}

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
	for index := max(1, min(first, snapshotIndex+1)); index <= last; index++ {
		var entry raft.Log
		switch err := (summed{db}).GetLog(index, &entry); {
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
