package endpoint

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// wire is one end of a messenger in memory, whose messages pass through tamper.
type wire struct {
	out, in  chan []byte
	tamper   func(message []byte) []byte // returns nil to drop it
	receives [][]byte
}

func (w *wire) Send(message []byte) {
	if message = w.tamper(append([]byte{}, message...)); message != nil {
		w.out <- message
	}
}

func (w *wire) Receive(buffer []byte) { w.receives = append(w.receives, buffer) }

func (w *wire) Wait(ctx context.Context) error {
	for ; len(w.receives) > 0; w.receives = w.receives[1:] {
		select {
		case message := <-w.in:
			copy(w.receives[0], message)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// testMemory is made on first use: the test program is also the engine, whose
// collector would let as much garbage pile up as the heap holds.
var testMemory = sync.OnceValue(func() [2][]byte { return [2][]byte{make([]byte, memorySize), make([]byte, memorySize)} })

// talk runs both sides, and tampers with what the leader sends.
func talk(size int, patience time.Duration, tamper func([]byte) []byte) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, errSilence)
	defer cancel()
	there, back := make(chan []byte, 2*maxBurst), make(chan []byte, 2)
	followed := make(chan error)
	go func() {
		err := newDialogue(&wire{out: back, in: there, tamper: func(m []byte) []byte { return m }}, testMemory()[1], 7, size).follow(ctx)
		if err != nil {
			cancel()
		}
		followed <- err
	}()
	_, err := newDialogue(&wire{out: there, in: back, tamper: tamper}, testMemory()[0], 7, size).lead(ctx, time.Millisecond)
	if err != nil {
		cancel()
	}
	return errors.Join(err, <-followed)
}

func TestAnyFlippedBitIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 5000).Draw(t, "size")
		payloadsOnly := rapid.Bool().Draw(t, "payloads only") && size != wordSize
		turn, bit := rapid.IntRange(0, 40).Draw(t, "turn"), rapid.IntRange(0, 1<<20).Draw(t, "bit")
		flipped := false
		err := talk(size, time.Minute, func(message []byte) []byte {
			if payloadsOnly && len(message) != size {
				return message
			}
			if turn--; turn == -1 {
				message[bit/8%len(message)] ^= 1 << (bit % 8)
				flipped = true
			}
			return message
		})
		if flipped != (err != nil) || errors.Is(err, errSilence) {
			t.Fatalf("flipped: %v, but %v", flipped, err)
		}
	})
}

func TestARepeatedPayloadIsFound(t *testing.T) {
	var first []byte
	err := talk(100, time.Minute, func(message []byte) []byte {
		if len(message) == wordSize {
			return message
		}
		if first == nil {
			first = message
		}
		return first
	})
	if err == nil || !strings.Contains(err.Error(), "payload 2 arrived corrupted") {
		t.Error(err)
	}
}

func TestLostLargeMessagesPointAtTheMTU(t *testing.T) {
	err := talk(9000, 500*time.Millisecond, func(message []byte) []byte {
		if len(message) > 1500 {
			return nil
		}
		return message
	})
	if err == nil || !strings.Contains(err.Error(), "MTU") {
		t.Error(err)
	}
}

// Whatever a leader sends, the follower stays within its memory and ends.
func FuzzFollower(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0, 0, 0, 1, maxBurst + 1}, uint16(1))
	f.Add([]byte{0, 0, 0, 0, 0, 0, 1, ping, 0, 0, 0, 0, 0, 0, 2, 1, 1, 2, 3}, uint16(3))
	f.Fuzz(func(t *testing.T, sent []byte, size uint16) {
		peer := &recording{rest: sent}
		if err := newDialogue(peer, testMemory()[0], 0, int(size)+1).follow(t.Context()); err == nil && !strings.Contains(string(sent), "\xff") {
			t.Error("it passed without the last word")
		}
	})
}

type recording struct {
	rest  []byte
	ended bool
}

func (r *recording) Send([]byte) {}

func (r *recording) Receive(buffer []byte) {
	r.ended = r.ended || len(r.rest) < len(buffer)
	r.rest = r.rest[copy(buffer, r.rest):]
}

func (r *recording) Wait(context.Context) error {
	if r.ended {
		return errSilence
	}
	return nil
}
