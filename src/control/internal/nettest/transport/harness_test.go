package transport

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// A process opens a library only once, so each end of a test is a copy of the test program with a job.
type job struct {
	Role     role
	Provider string
	Domain   string
	IP       netip.Addr
	Ports    nettest.PortRange
	Port     netip.AddrPort // to listen on, or to knock at
	Timeout  time.Duration

	Dir        string // through which the two ends exchange their addresses
	SameHost   bool
	Operations []string // each of "put", "get" and "send" moves one burst
	Burst      int      // payloads in a burst
}

type role string

const (
	leader   role = "leader"
	follower role = "follower"
	listener role = "listener"
	knocker  role = "knocker"
)

const (
	payloadSize = 1 << 20
	wordSize    = 8
	pageSize    = 4096
)

var errTimeout = errors.New("the job's time is up")

func TestMain(m *testing.M) {
	text := os.Getenv("TRANSPORT_JOB")
	if text == "" {
		os.Exit(m.Run())
	}
	var j job
	err := json.Unmarshal([]byte(text), &j)
	if err == nil {
		err = j.run()
	}
	if err != nil {
		fmt.Printf("failed: %v; in use: %t; timed out: %t\n", err, errors.Is(err, ErrPortInUse), errors.Is(err, errTimeout))
		os.Exit(1)
	}
}

func (j job) start(t testing.TB, h *testbed.Host) *testbed.Process {
	text, _ := json.Marshal(j) // plain values
	self, _ := os.Executable()
	return h.With("TRANSPORT_JOB="+string(text)).Start(t, self)
}

func (j job) run() error {
	providers := provider.All()
	index := slices.IndexFunc(providers, func(p provider.Provider) bool { return p.Name == j.Provider })
	config := Config{Provider: providers[index], Domain: j.Domain, IP: j.IP, Ports: j.Ports}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if j.Timeout > 0 {
		ctx, stop = context.WithTimeoutCause(ctx, j.Timeout, errTimeout)
		defer stop()
	}
	switch j.Role {
	case knocker:
		return Knock(ctx, config, j.Port)
	case listener:
		l, err := Listen(config, j.Port.Port())
		if err != nil {
			return err
		}
		fmt.Println("port", l.Port())
		return l.Serve(ctx)
	default:
		return j.exchange(ctx, config)
	}
}

type hello struct{ Full, NetOnly, Key []byte }

// greet leaves this end's addresses in the folder, and waits for the peer's.
func (j job) greet(ctx context.Context, own hello) (peer hello, err error) {
	text, _ := json.Marshal(own) // plain values
	if err := os.WriteFile(filepath.Join(j.Dir, string(j.Role)), text, 0o600); err != nil {
		return peer, err
	}
	other := map[role]role{leader: follower, follower: leader}[j.Role]
	for ctx.Err() == nil {
		text, _ = os.ReadFile(filepath.Join(j.Dir, string(other))) // not there yet, or not whole
		if json.Unmarshal(text, &peer) == nil {
			return peer, nil
		}
		time.Sleep(5 * time.Millisecond)
	}
	return peer, context.Cause(ctx)
}

// end is one side of an exchange. Its memory is a page for two words, followed by a burst's payloads.
type end struct {
	Transport
	leads  bool
	memory []byte
	turn   uint64
}

func (j job) exchange(ctx context.Context, config Config) error {
	size := pageSize + j.Burst*payloadSize
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	e := end{leads: j.Role == leader, memory: memory}
	if e.Transport, err = Open(config, memory); err != nil {
		return err
	}
	var own hello
	own.Full, own.NetOnly = e.Addresses()
	oneSided, isOneSided := e.Transport.(OneSided)
	if isOneSided {
		own.Key = oneSided.MemoryKey()
	}
	fmt.Println("open")
	peer, err := j.greet(ctx, own)
	if err != nil {
		return err
	}
	address := peer.NetOnly
	if j.SameHost {
		address = peer.Full
	}
	if err := e.Connect(ctx, address, e.leads); err != nil {
		return err
	}
	if err := e.meet(ctx); err != nil {
		return err
	}
	if isOneSided {
		if err := oneSided.UsePeerKey(peer.Key); err != nil {
			return err
		}
	}
	for _, operation := range j.Operations {
		if err := e.burst(ctx, operation); err != nil {
			return fmt.Errorf("%s: %w", operation, err)
		}
	}
	if err := e.meet(ctx); err != nil {
		return err
	}
	fmt.Println("lanes", strings.Join(e.Lanes(), " "))
	if !e.leads { // the leader may need the last answer again, so keep polling until the test ends
		e.Receive(memory[:wordSize])
		_ = e.Wait(ctx)
	}
	return nil
}

// meet is one round trip, which the leader begins.
func (e *end) meet(ctx context.Context) error {
	in, out := e.memory[:wordSize], e.memory[pageSize/2:][:wordSize]
	e.turn++
	binary.BigEndian.PutUint64(out, e.turn)
	e.Receive(in)
	if !e.leads {
		if err := e.Wait(ctx); err != nil {
			return err
		}
	}
	e.Send(out)
	if err := e.Wait(ctx); err != nil {
		return err
	}
	if !bytes.Equal(in, out) {
		return fmt.Errorf("got the word %x in turn %d", in, e.turn)
	}
	return nil
}

// burst moves new random payloads, and the end that gets them checks every byte.
func (e *end) burst(ctx context.Context, operation string) error {
	payloads := e.memory[pageSize:]
	want := make([]byte, len(payloads))
	_, _ = rand.NewChaCha8([32]byte{byte(e.turn)}).Read(want) // never fails
	isSource := e.leads != (operation == "get")
	if isSource {
		copy(payloads, want)
	}
	if err := e.meet(ctx); err != nil {
		return err
	}
	for offset := pageSize; offset < len(e.memory); offset += payloadSize {
		payload := e.memory[offset:][:payloadSize]
		switch {
		case operation == "send" && e.leads:
			e.Send(payload)
		case operation == "send":
			e.Receive(payload)
		case operation == "put" && e.leads:
			e.Transport.(OneSided).Put(payload, offset)
		case e.leads:
			e.Transport.(OneSided).Get(payload, offset)
		}
	}
	if err := e.Wait(ctx); err != nil {
		return err
	}
	if err := e.meet(ctx); err != nil {
		return err
	}
	if !bytes.Equal(payloads, want) {
		return errors.New("the payloads differ")
	}
	return nil
}

// place is a host with the device that a job uses there.
type place struct {
	*testbed.Host
	job job
}

func (p place) start(t testing.TB, r role, edit func(*job)) *testbed.Process {
	p.job.Role = r
	edit(&p.job)
	return p.job.start(t, p.Host)
}

// exchange runs both ends, and returns the leader's result.
func exchange(t testing.TB, from, to place, edit func(*job)) testbed.Result {
	t.Helper()
	dir := t.TempDir()
	both := func(j *job) {
		j.Dir = dir
		j.Burst = 4
		edit(j)
	}
	passive := to.start(t, follower, both)
	result := from.start(t, leader, both).Wait(t)
	if result.Status == 0 {
		passive.WaitForOutput(t, "lanes")
	}
	return result
}

func expect(t testing.TB, result testbed.Result, status int, wants ...string) {
	t.Helper()
	missing := slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(result.Stdout, want) })
	if result.Status != status || missing || strings.Contains(result.Stderr, "unused") {
		t.Fatalf("want status %d and %q, got %v", status, wants, result)
	}
}
