package endpoint

import (
	"context"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// wire joins two exchanges in memory, and lets a test spoil what crosses it.
type wire struct {
	out, in  chan []byte
	receives [][]byte
	own      []byte
	peer     *wire
	move     func(to, from []byte)
}

func (w *wire) Addresses() (full, netOnly []byte)           { return nil, nil }
func (w *wire) Connect(context.Context, []byte, bool) error { return nil }
func (w *wire) Lanes() []string                             { return nil }
func (w *wire) MemoryKey() []byte                           { return nil }
func (w *wire) UsePeerKey([]byte) error                     { return nil }
func (w *wire) Send(message []byte)                         { w.out <- append([]byte{}, message...) }
func (w *wire) Receive(buffer []byte)                       { w.receives = append(w.receives, buffer) }
func (w *wire) Put(local []byte, offset int)                { w.move(w.peer.own[offset:][:len(local)], local) }
func (w *wire) Get(local []byte, offset int)                { w.move(local, w.peer.own[offset:][:len(local)]) }

func (w *wire) Wait(ctx context.Context) error {
	for ; len(w.receives) > 0; w.receives = w.receives[1:] {
		select {
		case message := <-w.in:
			if len(message) == commandSize {
				copy(w.receives[0], message)
			} else {
				w.move(w.receives[0], message)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// receiverOutcome runs one operation, and returns what the end that receives the payloads says.
func receiverOutcome(operation nettest.Operation, move func(to, from []byte)) nettest.Outcome {
	start := nettest.Start{Seed: 7, Size: 1000, Timeout: time.Minute}
	forth, back := make(chan []byte, 2*maxBurst), make(chan []byte, 2*maxBurst)
	wires := [2]*wire{{out: forth, in: back}, {out: back, in: forth}}
	outcomes := [2]chan nettest.Outcome{make(chan nettest.Outcome, 1), make(chan nettest.Outcome, 1)}
	var ends [2]*exchange
	for side, w := range wires {
		w.own, w.peer, w.move = make([]byte, memorySize(start.Size)), wires[1-side], move
		ends[side] = newExchange(w, w.own, start)
	}
	for side, e := range ends {
		go func() {
			outcomes[side] <- e.run(nettest.Step{Operation: operation, Leads: side == 0, Duration: time.Millisecond})
		}()
	}
	if operation == nettest.Get {
		return <-outcomes[0]
	}
	return <-outcomes[1]
}

func TestEveryPayloadIsChecked(t *testing.T) {
	for _, operation := range []nettest.Operation{nettest.Put, nettest.Get, nettest.Message} {
		for name, c := range map[string]struct {
			second func(to, from []byte) // what becomes of the second payload
			want   nettest.FailureKind
		}{
			"intact":      {func(to, from []byte) { copy(to, from) }, ""},
			"lost":        {func(_, _ []byte) {}, nettest.Corrupted},
			"cut short":   {func(to, from []byte) { copy(to, from[:len(from)-8]) }, nettest.Corrupted},
			"flipped bit": {func(to, from []byte) { to[copy(to, from)/2] ^= 1 }, nettest.Corrupted},
		} {
			t.Run(string(operation)+" "+name, func(t *testing.T) {
				payloads := 0
				got := receiverOutcome(operation, func(to, from []byte) {
					payloads++
					if payloads == 2 {
						c.second(to, from)
					} else {
						copy(to, from)
					}
				})
				if got.Failure.Kind != c.want {
					t.Errorf("%+v", got)
				}
			})
		}
	}
}

// recording is a peer that sends given bytes, and then falls silent.
type recording struct {
	wire
	input []byte
}

func (r *recording) Send([]byte)     {}
func (r *recording) Put([]byte, int) {}
func (r *recording) Get([]byte, int) {}

func (r *recording) Wait(context.Context) error {
	for ; len(r.receives) > 0; r.receives = r.receives[1:] {
		if len(r.input) < len(r.receives[0]) {
			return errSilence
		}
		r.input = r.input[copy(r.receives[0], r.input):]
	}
	return nil
}

// FuzzPeersMessages gives an endpoint whatever a peer may send. It must neither crash nor report a senseless figure.
func FuzzPeersMessages(f *testing.F) {
	script := func(commands ...byte) (input []byte) {
		for turn, command := range commands {
			input = append(input, 0, 0, 0, 0, 0, 0, byte(turn+1), command, 0, 0, 0, 0, 0, 0, 0, 0)
		}
		return input
	}
	for operation := range uint8(3) {
		f.Add(script(ping, 2, arrived, done), operation, false)
		f.Add(script(ping, ping, ping, 1, arrived, 1, arrived, done), operation, true)
	}
	f.Fuzz(func(t *testing.T, input []byte, operation uint8, leads bool) {
		const size = 8
		operations := []nettest.Operation{nettest.Put, nettest.Get, nettest.Message}
		start := nettest.Start{Size: size, Timeout: time.Hour}
		e := newExchange(&recording{input: input}, make([]byte, memorySize(size)), start)
		defer unix.Close(e.cpu.fd)
		speed := e.run(nettest.Step{Operation: operations[operation%3], Leads: leads}).Speed
		if !(speed.MBs >= 0 && speed.UnhinderedMBs >= 0 && speed.UnhinderedMBs < 1e12) {
			t.Errorf("%+v", speed)
		}
	})
}
