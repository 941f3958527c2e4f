package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/sirupsen/logrus"
)

// checksumStore adds to each log entry the checksum that bolt does not keep.
type checksumStore struct{ *raftboltdb.BoltStore }

func checksum(entry *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index)
	head = binary.BigEndian.AppendUint64(head, entry.Term)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, entry.Data))
}

func (s checksumStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s checksumStore) StoreLogs(entries []*raft.Log) error {
	copies := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		copies[i] = new(*entry)
		copies[i].Extensions = checksum(entry)
	}
	return s.BoltStore.StoreLogs(copies)
}

func (s checksumStore) GetLog(index uint64, entry *raft.Log) error {
	if err := s.BoltStore.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry)) {
		return errors.New("wrong checksum")
	}
	entry.Extensions = nil
	return nil
}

// disk is raft's storage. It rides out a full disk, so that the server and its engines stay up.
type disk struct {
	checksumStore
	snapshots   raft.SnapshotStore
	dir         string
	log         *logrus.Entry
	fault       atomic.Pointer[fault] // from a failed write until a log entry is written again
	configIndex atomic.Uint64         // of the last set of replicas that was written
	offline     <-chan struct{}       // closed once this replica can send nothing to the others
}

type fault struct {
	err error
	at  time.Time
}

// retryWrite paces the writes to a disk that fails, and with them raft's elections.
const retryWrite = time.Second

func openDisk(dir string, log *logrus.Entry, offline <-chan struct{}) (*disk, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, raftLogger(log))
	if err != nil {
		return nil, unwritable(dir, err)
	}
	db, err := raftboltdb.NewBoltStore(filepath.Join(dir, logFile))
	if err != nil {
		return nil, unwritable(dir, err)
	}
	return &disk{checksumStore: checksumStore{db}, snapshots: snapshots, dir: dir, log: log, offline: offline}, nil
}

func (d *disk) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

// StoreLogs may fail: a leader then steps down, and a follower is sent the entries again.
func (d *disk) StoreLogs(entries []*raft.Log) error {
	if last := d.fault.Load(); last != nil && time.Since(last.at) < retryWrite {
		return last.err
	}
	if err := d.checksumStore.StoreLogs(entries); err != nil {
		return d.fail(err)
	}
	d.noteLastIndex(entries[len(entries)-1].Index)
	for _, entry := range entries {
		if entry.Type == raft.LogConfiguration {
			d.configIndex.Store(entry.Index)
		}
	}
	if d.fault.Swap(nil) != nil {
		d.log.Info("the system record can be written again")
	}
	return nil
}

// DeleteRange compacts the log, or drops its end where the leader's differs.
func (d *disk) DeleteRange(first, last uint64) error {
	if newest, err := d.LastIndex(); err != nil || last >= newest {
		d.noteLastIndex(0)
	}
	return d.checksumStore.DeleteRange(first, last)
}

// noteLastIndex lets verify see if bolt has lost its last write, as it does without a word when a header page is
// damaged. The note is not flushed and may fail, since one that lags behind the log only weakens that check.
func (d *disk) noteLastIndex(index uint64) {
	if file, err := os.OpenFile(filepath.Join(d.dir, lastIndexFile), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintf(file, "%020d\n", index)
		file.Close()
	}
}

// SetUint64 tries until it succeeds, because raft panics if it cannot store its term. It gives up only once
// the transport is closed: from then on, no other replica can learn of the term or vote that was not stored.
func (d *disk) SetUint64(key []byte, value uint64) error {
	if stored, err := d.GetUint64(key); err == nil && stored == value {
		return nil // raft stores its term again as it starts, which must not wait
	}
	for {
		err := d.checksumStore.SetUint64(key, value)
		if err == nil {
			return nil
		}
		_ = d.fail(err)
		select {
		case <-time.After(retryWrite):
		case <-d.offline:
			return nil
		}
	}
}

func (d *disk) fail(cause error) error {
	err := unwritable(d.dir, cause)
	if d.fault.Swap(&fault{err, time.Now()}) == nil {
		d.log.Error(err)
	}
	return err
}
