package endpoint

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/transport"
)

// The protocol. The leader sends a command, and the follower echoes it:
//
//	ping     nothing more; half of the round trip is the latency
//	1 to 64  a burst of that many payloads follows
//	arrived  the burst has ended; the echo says how long the follower waited for a CPU during it
//	done     the step has ended, and every byte was right
//
// The receiver checks a burst before the next command, so checking costs no measured time.
const (
	ping     = 0
	maxBurst = 64
	arrived  = 0xfe
	done     = 0xff

	commandSize = 16 // the command with its sequence number, and the follower's wait
	// burstBytes hides the cost of a burst's start and end at the speed of RDMA.
	burstBytes = 16 << 20
	// Over tcp the CPU copies each payload. Bursts that fit its cache measure 12% more, as the libraries' tools do.
	tcpBurstBytes = 4 << 20
	// Both peers make the same random pattern. Each payload is the next of many overlapping stretches of it,
	// so none has to be filled and none is like the last.
	stride, stretches = 64, 251

	// The memory has a page for commands, then a slot for each payload of a burst, then the pattern.
	slotsOffset = 4096
)

var (
	errSilence   = errors.New("no answer over the fabric")
	errCorrupted = errors.New("data arrived corrupted")
)

// exchange is one endpoint's side of the protocol.
type exchange struct {
	peer     transport.Transport
	oneSided transport.OneSided // nil if the provider has no puts and gets
	seed     uint64
	size     int
	memory   []byte
	in, out  []byte
	cpu      cpuWaits

	// ctx ends when the peer has been silent for the timeout. Each burst restarts the watchdog.
	ctx      context.Context
	watchdog *time.Timer
	timeout  time.Duration

	commands uint64
	payloads int
}

func longestBurst(size int) int { return min(maxBurst, max(1, burstBytes/size)) }

func patternOffset(size int) int { return slotsOffset + longestBurst(size)*size }

func memorySize(size int) int { return patternOffset(size) + size + stride*stretches }

func openExchange(config transport.Config, s Settings) (*exchange, nettest.Outcome) {
	// The memory is outside Go's heap, because devices write to it.
	memory, err := unix.Mmap(-1, 0, memorySize(s.Size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		return nil, failed(nettest.WouldNotOpen, fmt.Errorf("allocate buffers: %w", err))
	}
	peer, err := transport.Open(config, memory)
	if err != nil {
		return nil, failed(nettest.WouldNotOpen, err)
	}
	e := newExchange(peer, memory, s.Start)
	var opened nettest.Outcome
	opened.FullAddress, opened.NetAddress = peer.Addresses()
	if e.oneSided != nil {
		opened.OneSided, opened.Key = true, e.oneSided.MemoryKey()
	}
	return e, opened
}

func newExchange(peer transport.Transport, memory []byte, s nettest.Start) *exchange {
	e := &exchange{
		peer: peer, seed: s.Seed, size: s.Size, timeout: s.Timeout, memory: memory, cpu: openCPUWaits(),
		in: memory[:commandSize], out: memory[slotsOffset/2:][:commandSize],
	}
	e.oneSided, _ = peer.(transport.OneSided)
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], s.Seed)
	_, _ = rand.NewChaCha8(seed).Read(memory[patternOffset(s.Size):]) // never fails
	return e
}

// run carries out one step, and adds what the library and the kernel know of the connection.
func (e *exchange) run(step nettest.Step) nettest.Outcome {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	e.ctx, e.watchdog = ctx, time.AfterFunc(e.timeout, func() { cancel(errSilence) })
	defer e.watchdog.Stop()

	var outcome nettest.Outcome
	var err error
	switch {
	case step.Operation == "":
		err = e.connect(step)
	case step.Operation != nettest.Message && e.oneSided == nil:
		err = fmt.Errorf("the provider has no %s", step.Operation)
	case step.Leads:
		outcome, err = e.lead(step)
	default:
		err = e.follow(step.Operation)
	}
	if err != nil {
		outcome = failedInTraffic(err)
	} else {
		outcome.Lanes = e.peer.Lanes()
	}
	outcome.Sockets = observeSockets()
	return outcome
}

func (e *exchange) connect(step nettest.Step) error {
	if len(step.Peer) == 0 {
		return errors.New("the peer has no address")
	}
	if err := e.peer.Connect(e.ctx, step.Peer, step.Leads); err != nil {
		return err
	}
	var err error
	if step.Leads {
		err = e.ask(done)
	} else {
		err = e.follow("")
	}
	if err != nil || e.oneSided == nil {
		return err
	}
	return e.oneSided.UsePeerKey(step.PeerKey)
}

// nextCommand also tells this pair and this turn from all others.
func (e *exchange) nextCommand(command int) uint64 {
	e.commands++
	return (e.seed+e.commands)<<8 | uint64(command)
}

// payloadOffset is where the nth payload of the current burst lies in the pattern.
func (e *exchange) payloadOffset(n int) int {
	return patternOffset(e.size) + (e.payloads+n)%stretches*stride
}

func (e *exchange) slotOffset(n int) int { return slotsOffset + n*e.size }
func (e *exchange) payload(n int) []byte { return e.memory[e.payloadOffset(n):][:e.size] }
func (e *exchange) slot(n int) []byte    { return e.memory[e.slotOffset(n):][:e.size] }

// endBurst checks the payloads if this end received them.
func (e *exchange) endBurst(count int, received bool) error {
	for n := 0; received && n < count; n++ {
		if !bytes.Equal(e.slot(n), e.payload(n)) {
			return fmt.Errorf("payload %d: %w", e.payloads+n+1, errCorrupted)
		}
	}
	e.payloads += count
	e.watchdog.Reset(e.timeout)
	return nil
}

// ask sends a command and waits for its echo.
func (e *exchange) ask(command int) error {
	binary.BigEndian.PutUint64(e.out, e.nextCommand(command))
	e.peer.Send(e.out)
	e.peer.Receive(e.in) // while the command is on its way
	if err := e.peer.Wait(e.ctx); err != nil {
		return err
	}
	if !bytes.Equal(e.in[:8], e.out[:8]) {
		return fmt.Errorf("the echo of a command: %w", errCorrupted)
	}
	return nil
}

func (e *exchange) lead(step nettest.Step) (nettest.Outcome, error) {
	var outcome nettest.Outcome
	start := time.Now()
	var trips []float64
	for len(trips) < 3 || len(trips) < 10_000 && time.Since(start) < step.Duration/10 {
		sent := time.Now()
		if err := e.ask(ping); err != nil {
			return outcome, err
		}
		trips = append(trips, time.Since(sent).Seconds())
	}
	outcome.LatencyUS = median(trips) / 2 * 1e6

	// The first burst pays for setting up, and empties any allowance of a rate limit, so it does not count.
	count, first := 1, e.payloads
	if _, _, err := e.burst(step.Operation, count); err != nil {
		return outcome, err
	}
	// Bursts grow while they are short, so that a slow link is not given more than it can carry.
	var times, unhindered []float64
	longest := longestBurst(e.size)
	if slices.ContainsFunc(e.peer.Lanes(), func(lane string) bool { return strings.HasPrefix(lane, "tcp") }) {
		longest = min(longest, max(1, tcpBurstBytes/e.size))
	}
	for len(times) == 0 || time.Since(start) < step.Duration {
		took, waited, err := e.burst(step.Operation, count)
		if err != nil {
			return outcome, err
		}
		busy := max(took-waited, took/100)
		if busy < step.Duration/8 && count < longest && time.Since(start) < step.Duration/2 {
			count, times, unhindered = min(2*count, longest), nil, nil
			continue
		}
		times, unhindered = append(times, took.Seconds()), append(unhindered, busy.Seconds())
	}
	megabytes := float64(count*e.size) / 1e6
	outcome.Speed = nettest.Speed{
		Bytes: uint64(e.payloads-first) * uint64(e.size), Seconds: time.Since(start).Seconds(),
		MBs: megabytes / median(times), UnhinderedMBs: megabytes / median(unhindered),
	}
	return outcome, e.ask(done)
}

// burst times payloads until the receiver has them all, and says how long both ends waited for a CPU meanwhile.
func (e *exchange) burst(operation nettest.Operation, count int) (took, waited time.Duration, err error) {
	if err := e.ask(count); err != nil {
		return 0, 0, err
	}
	waitedBefore, start := e.cpu.total(), time.Now()
	for n := range count {
		switch operation {
		case nettest.Put:
			e.oneSided.Put(e.payload(n), e.slotOffset(n))
		case nettest.Get:
			e.oneSided.Get(e.slot(n), e.payloadOffset(n))
		default:
			e.peer.Send(e.payload(n))
		}
	}
	if err := e.peer.Wait(e.ctx); err != nil {
		return 0, 0, err
	}
	if err := e.ask(arrived); err != nil {
		return 0, 0, err
	}
	took = time.Since(start)
	waited = max(e.cpu.total()-waitedBefore, 0) + time.Duration(binary.BigEndian.Uint64(e.in[8:]))
	return took, waited, e.endBurst(count, operation == nettest.Get)
}

func (e *exchange) follow(operation nettest.Operation) error {
	var count int
	var waitedBefore time.Duration
	for {
		e.peer.Receive(e.in)
		if err := e.peer.Wait(e.ctx); err != nil {
			return err
		}
		command := int(e.in[7])
		if binary.BigEndian.Uint64(e.in) != e.nextCommand(command) || command > longestBurst(e.size) && command < arrived {
			return fmt.Errorf("a command: %w", errCorrupted)
		}
		copy(e.out, e.in)
		switch command {
		case ping:
			e.peer.Send(e.out)
		case done:
			e.peer.Send(e.out)
			return e.peer.Wait(e.ctx)
		case arrived:
			binary.BigEndian.PutUint64(e.out[8:], uint64(max(e.cpu.total()-waitedBefore, 0)))
			e.peer.Send(e.out)
			if err := e.peer.Wait(e.ctx); err != nil {
				return err
			}
			if err := e.endBurst(count, operation != nettest.Get); err != nil {
				return err
			}
		default:
			count, waitedBefore = command, e.cpu.total()
			for n := 0; operation == nettest.Message && n < count; n++ {
				e.peer.Receive(e.slot(n))
			}
			e.peer.Send(e.out)
		}
	}
}

// median takes the shorter of two middle times, because noise only ever adds time.
func median(times []float64) float64 {
	slices.Sort(times)
	return times[(len(times)-1)/2]
}
