package testbed_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// testCommands holds every kind of host to the same behaviour.
func testCommands(t *testing.T, h *testbed.Host) {
	t.Setenv("LEAK", "1")
	got := h.With("GIVEN=it's $x").Run(t, "sh", "-c", `echo "$GIVEN$LEAK"; echo oops >&2; exit 3`)
	if want := (testbed.Result{Stdout: "it's $x\n", Stderr: "oops\n", Status: 3}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}

	p := h.Start(t, "sh", "-c", "echo asleep; exec sleep 1000")
	p.WaitForOutput(t, "asleep")
	p.Signal(t, syscall.SIGTERM)
	if status := p.Wait(t).Status; status != 128+int(syscall.SIGTERM) {
		t.Errorf("status %d after SIGTERM", status)
	}

	t.Run("left running", func(t *testing.T) { p = h.Start(t, "sleep", "1000") })
	if !p.Exited() {
		t.Error("a process outlived its test")
	}
}

func TestLocal(t *testing.T) { testCommands(t, testbed.Local(t)) }

func TestNetwork(t *testing.T) {
	network := testbed.NewNetwork(t)
	a, b := network.Host(t, "a"), network.Host(t, "b")
	network.Plug(t, a, "eth0", "fabric", "10.0.0.1/24", "fd00::1/64")
	network.Plug(t, b, "eth0", "fabric", "10.0.0.2/24", "fd00::2/64")
	testCommands(t, a)

	if got := b.Sh(t, "uname -n; ls /sys/class/net"); got != "b\neth0\nlo\n" {
		t.Errorf("b has the name and interfaces %q", got)
	}
	for _, address := range []string{"10.0.0.2", "fd00::2"} {
		// Only a packet that got there and back is refused.
		got := a.Run(t, testbed.NeedTool(t, "bash"), "-c", ": </dev/tcp/"+address+"/9")
		if !strings.Contains(got.Stderr, "refused") {
			t.Errorf("connecting to %s: %v", address, got)
		}
	}
	network.SetCarrier(t, a, "eth0", false)
	if got := a.Must(t, "cat", "/sys/class/net/eth0/carrier"); got != "0\n" {
		t.Errorf("carrier is %q without a cable", got)
	}
}

func TestGuests(t *testing.T) {
	guests := testbed.Guests(t, 2)
	a, b := guests[0], guests[1]
	testCommands(t, a.Host)

	if got := b.Sh(t, "uname -n; cat /sys/class/net/eth[01]/device/../numa_node"); got != "guest2\n0\n1\n" {
		t.Errorf("the second guest has the name and NUMA nodes %q", got)
	}
	b.Must(t, "busybox", "ping", "-c1", "10.0.2.1")

	before := a.SentPackets(t, "rxe1")
	packets := a.Capture(t, "eth1", func() {
		b.Start(t, testbed.NeedTool(t, "ibv_rc_pingpong"), "-d", "rxe1", "-g", "1", "-n", "10", "-e")
		b.WaitForPort(t, 18515)
		a.Must(t, "ibv_rc_pingpong", "-d", "rxe1", "-g", "1", "-n", "10", "-e", "10.0.1.2")
	})
	if sent := a.SentPackets(t, "rxe1") - before; sent < 40 || len(packets) < 80 {
		t.Errorf("10 exchanges of 4 packets each way: %d sent, %d captured", sent, len(packets))
	}
}
