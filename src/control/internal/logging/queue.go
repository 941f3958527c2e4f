package logging

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	queuedEntries = 1024
	// An output that leaves the queue full for this long is stalled.
	stallTimeout = 100 * time.Millisecond
	flushTimeout = time.Second
)

// queue is a writer that never fails and hardly waits. An output that keeps up with a burst loses nothing.
// One that stalls or fails misses entries, and is told how many once it takes them again.
type queue struct {
	items chan item

	mu      sync.Mutex
	dropped int // since the last entry that was queued
}

type item struct {
	entry   []byte
	dropped int           // just before this entry
	written chan struct{} // closed once all earlier entries are, if set
}

func newQueue(out io.Writer, lossNotice func(lost int) []byte) *queue {
	q := &queue{items: make(chan item, queuedEntries)}
	go func() {
		lost := 0
		for next := range q.items {
			lost += next.dropped
			if lost > 0 {
				if _, err := out.Write(lossNotice(lost)); err == nil {
					lost = 0
				}
			}
			if next.written != nil {
				close(next.written)
			} else if _, err := out.Write(next.entry); err != nil {
				lost++
			}
		}
	}()
	return q
}

// Write takes one entry.
func (q *queue) Write(entry []byte) (int, error) {
	q.add(item{entry: bytes.Clone(entry)})
	return len(entry), nil
}

func (q *queue) add(next item) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	// After a stall, nobody waits for the output again until it has worked off half of the queue.
	if q.dropped == 0 || len(q.items) < queuedEntries/2 {
		next.dropped = q.dropped
		select {
		case q.items <- next:
			q.dropped = 0
			return true
		case <-time.After(stallTimeout):
		}
	}
	if next.written == nil {
		q.dropped++
	}
	return false
}

func (q *queue) flush() {
	written := make(chan struct{})
	if q.add(item{written: written}) {
		select {
		case <-written:
		case <-time.After(flushTimeout):
		}
	}
}
