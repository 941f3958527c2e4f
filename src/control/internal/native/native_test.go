package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func TestSockaddrRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		ip, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "ip"))
		address := netip.AddrPortFrom(ip, rapid.Uint16().Draw(t, "port"))
		if got := DecodeSockaddr(EncodeSockaddr(address)); got != address {
			t.Fatalf("%v became %v", address, got)
		}
	})
}

func FuzzDecoders(f *testing.F) {
	f.Add(EncodeSockaddr(netip.MustParseAddrPort("[fd00::1]:31416")))
	f.Add(RemoteMemory{Base: 4096, Size: 1 << 20, Key: []byte{1}}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if address := DecodeSockaddr(data); address.IsValid() && DecodeSockaddr(EncodeSockaddr(address)) != address {
			t.Errorf("%v does not survive", address)
		}
		if memory, err := DecodeRemoteMemory(data); err == nil && !slices.Equal(memory.Encode(), data) {
			t.Errorf("%+v does not survive", memory)
		}
	})
}

func TestRemoteMemoryHasBounds(t *testing.T) {
	memory := RemoteMemory{Base: 1000, Size: 100}
	if got, err := memory.Address(90, 10); got != 1090 || err != nil {
		t.Errorf("the last bytes are at %d: %v", got, err)
	}
	for _, offset := range []int{-1, 91} {
		if _, err := memory.Address(offset, 10); err == nil {
			t.Errorf("offset %d was accepted", offset)
		}
	}
}

func TestLogExplainsWithItsLatestMessages(t *testing.T) {
	var log Log
	for _, number := range []int{1, 2, 3, 3, 4, 5} {
		log.Add(fmt.Sprintf("m%d\n", number))
	}
	if err := log.Explain(io.EOF); !errors.Is(err, io.EOF) || err.Error() != "EOF (m2; m3; m4; m5)" {
		t.Errorf("got %v", err)
	}
	log.Add("harmless")
	if err := errors.Join(log.Explain(nil), log.Explain(io.EOF)); err.Error() != "EOF" {
		t.Errorf("a message from before a success was kept: %v", err)
	}
}

// The kernel counts a sleep as a voluntary switch, and a yield as an involuntary one.
func TestPollSleepsThroughALongSilence(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	sleeps := func() int64 {
		var usage unix.Rusage
		if err := unix.Getrusage(unix.RUSAGE_THREAD, &usage); err != nil {
			t.Fatal(err)
		}
		return usage.Nvcsw
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	before, polls := sleeps(), 0
	err := Poll(ctx, func() (Activity, error) {
		polls++
		if sleeps()-before >= 100 {
			cancel(io.EOF)
		}
		if polls > 100_000 { // far more than fit before the first sleep
			return Done, nil
		}
		return Idle, nil
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("got %v after %d polls", err, polls)
	}
}
