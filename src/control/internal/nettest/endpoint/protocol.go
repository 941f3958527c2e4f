package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// The protocol. The leader sends a word, and the follower answers with the same:
//
//	ping     nothing more; half of the round trip is the latency
//	1 to 64  the follower is ready for a burst of that many payloads, and says
//	         the word again when it has them; the time until then gives the bandwidth
//	done     the follower has found every byte right
//
// The follower checks a burst before it answers the next word, so checking
// costs no measured time.
const (
	ping     = 0
	maxBurst = 64
	done     = 0xff

	wordSize = 8
	// burstBytes hides the cost of a burst's start and end, and still fits a cache.
	burstBytes = 16 << 20
	// Both peers make the same random pattern. Each payload is the next of many
	// overlapping stretches of it, so none has to be filled and none is like the last.
	stride, stretches = 64, 251

	pageSize   = 4096
	memorySize = pageSize + max(burstBytes, nettest.MaxSize) + nettest.MaxSize + stride*stretches
)

var errGarbled = errors.New("the peer sent a message that does not belong to this test")

// dialogue is one engine's side of the protocol.
type dialogue struct {
	peer     messenger
	id       uint64
	size     int
	in, out  []byte // one word each
	slots    []byte // for a burst's payloads
	pattern  []byte
	words    uint64
	payloads int
}

func newDialogue(peer messenger, memory []byte, id uint64, size int) *dialogue {
	slotsEnd := pageSize + max(burstBytes, nettest.MaxSize)
	d := &dialogue{
		peer: peer, id: id, size: size,
		in: memory[:wordSize], out: memory[pageSize/2:][:wordSize],
		slots: memory[pageSize:slotsEnd], pattern: memory[slotsEnd:][:size+stride*stretches],
	}
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], id)
	_, _ = rand.NewChaCha8(seed).Read(d.pattern) // never fails
	return d
}

func (d *dialogue) longestBurst() int { return min(maxBurst, max(1, burstBytes/d.size)) }

func (d *dialogue) nextPayload() []byte {
	d.payloads++
	return d.pattern[d.payloads%stretches*stride:][:d.size]
}

// fewestPackets is what the leader's messages so far take on a link with the largest frames.
func (d *dialogue) fewestPackets() uint64 { return d.words + uint64(d.payloads*(d.size/9000+1)) }

// nextWord also tells this meeting and this turn from all others.
func (d *dialogue) nextWord(command int) uint64 {
	d.words++
	return (d.id+d.words)<<8 | uint64(command)
}

// measurement has the medians of many turns, which a busy host barely moves.
type measurement struct {
	latency        time.Duration
	bytesPerSecond float64
}

func (d *dialogue) lead(ctx context.Context, duration time.Duration) (m measurement, err error) {
	if err := d.ask(ctx, ping); err != nil { // also makes the connection
		return m, err
	}
	var trips []time.Duration
	for end := time.Now().Add(duration / 4); len(trips) == 0 || len(trips) < 10_000 && time.Now().Before(end); {
		start := time.Now()
		if err := d.ask(ctx, ping); err != nil {
			return m, err
		}
		trips = append(trips, time.Since(start))
	}
	m.latency = median(trips) / 2

	// Bursts grow while there is time, so a slow link is not given more than it
	// can carry. The first, which pays for registering and connecting, never counts.
	var times []time.Duration
	count := 1
	if _, err := d.burst(ctx, count); err != nil {
		return m, err
	}
	for end := time.Now().Add(duration * 3 / 4); len(times) == 0 || time.Now().Before(end); {
		if len(times) > 0 && count < d.longestBurst() {
			count, times = min(2*count, d.longestBurst()), nil
		}
		took, err := d.burst(ctx, count)
		if err != nil {
			return m, err
		}
		times = append(times, took)
	}
	m.bytesPerSecond = float64(count*d.size) / median(times).Seconds()
	return m, d.ask(ctx, done)
}

func (d *dialogue) ask(ctx context.Context, command int) error {
	binary.BigEndian.PutUint64(d.out, d.nextWord(command))
	d.peer.Send(d.out)
	d.peer.Receive(d.in) // while the word is on its way
	return d.awaitEcho(ctx)
}

func (d *dialogue) awaitEcho(ctx context.Context) error {
	if err := d.peer.Wait(ctx); err != nil {
		return err
	}
	if !bytes.Equal(d.in, d.out) {
		return errGarbled
	}
	clear(d.in)
	return nil
}

func (d *dialogue) burst(ctx context.Context, count int) (time.Duration, error) {
	if err := cmp.Or(context.Cause(ctx), d.ask(ctx, count)); err != nil { // a Wait that is quick never looks at ctx
		return 0, err
	}
	start := time.Now()
	d.peer.Receive(d.in)
	for range count {
		d.peer.Send(d.nextPayload())
	}
	if err := d.awaitEcho(ctx); err != nil {
		return 0, d.payloadError(err)
	}
	return time.Since(start), nil
}

// payloadError points at the usual cause when the very first payload is stuck.
func (d *dialogue) payloadError(err error) error {
	if d.payloads <= 1 && errors.Is(err, errSilence) {
		return fmt.Errorf("small messages pass, but none of %d bytes (is the MTU the same all the way?): %w", d.size, err)
	}
	return err
}

func (d *dialogue) follow(ctx context.Context) error {
	d.peer.Receive(d.in)
	for {
		if err := d.peer.Wait(ctx); err != nil {
			return err
		}
		command := int(d.in[wordSize-1])
		if binary.BigEndian.Uint64(d.in) != d.nextWord(command) || command > d.longestBurst() && command != done {
			return errGarbled
		}
		copy(d.out, d.in)
		if command == ping {
			d.peer.Send(d.out)
		} else if command == done {
			d.peer.Send(d.out)
			return d.peer.Wait(ctx)
		} else if err := d.takeBurst(ctx, command); err != nil {
			return err
		}
		d.peer.Receive(d.in)
	}
}

func (d *dialogue) takeBurst(ctx context.Context, count int) error {
	slots := slices.Chunk(d.slots[:count*d.size], d.size)
	for slot := range slots {
		d.peer.Receive(slot)
	}
	for range 2 { // ready for them, and got them
		d.peer.Send(d.out)
		if err := d.peer.Wait(ctx); err != nil {
			return d.payloadError(err)
		}
	}
	for slot := range slots {
		if !bytes.Equal(slot, d.nextPayload()) {
			return fmt.Errorf("payload %d arrived corrupted", d.payloads)
		}
	}
	return nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}
