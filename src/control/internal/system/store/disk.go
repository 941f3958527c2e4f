package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/sirupsen/logrus"
)

// summed adds to each log entry the checksum that bolt does not keep.
type summed struct{ *raftboltdb.BoltStore }

func checksum(entry *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index), entry.Term)
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, entry.Data))
}

func (s summed) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s summed) StoreLogs(entries []*raft.Log) error {
	copies := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		copies[i] = new(*entry)
		copies[i].Extensions = checksum(entry)
	}
	return s.BoltStore.StoreLogs(copies)
}

func (s summed) GetLog(index uint64, entry *raft.Log) error {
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
	summed
	snapshots raft.SnapshotStore
	dir       string
	log       *logrus.Entry
	fault     atomic.Pointer[fault] // from a failed write until a log entry is written again
	closing   <-chan struct{}
	giveUp    func()
}

type fault struct {
	err error
	at  time.Time
}

// retryWrite paces the writes to a disk that fails, and with them raft's elections.
const retryWrite = time.Second

func openDisk(dir string, log *logrus.Entry, raftLog hclog.Logger) (*disk, error) {
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 1, raftLog)
	if err != nil {
		return nil, unwritable(dir, err)
	}
	db, err := raftboltdb.NewBoltStore(filepath.Join(dir, logFile))
	if err != nil {
		return nil, unwritable(dir, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &disk{summed: summed{db}, snapshots: snapshots, dir: dir, log: log, closing: ctx.Done(), giveUp: cancel}, nil
}

func (d *disk) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

// StoreLogs may fail: a leader then steps down, and a follower is sent the entries again.
func (d *disk) StoreLogs(entries []*raft.Log) error {
	if last := d.fault.Load(); last != nil && time.Since(last.at) < retryWrite {
		return last.err
	}
	if err := d.summed.StoreLogs(entries); err != nil {
		return d.fail(err)
	}
	if d.fault.Swap(nil) != nil {
		d.log.Info("the system record can be written again")
	}
	return nil
}

// SetUint64 waits until it succeeds or the replica is closed, because raft panics if it cannot store its term.
func (d *disk) SetUint64(key []byte, value uint64) error {
	if stored, err := d.GetUint64(key); err == nil && stored == value {
		return nil // raft stores its term again as it starts, which must not wait
	}
	for {
		err := d.summed.SetUint64(key, value)
		if err == nil {
			return nil
		}
		_ = d.fail(err)
		select {
		case <-time.After(retryWrite):
		case <-d.closing:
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
