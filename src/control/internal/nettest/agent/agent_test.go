package agent

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// ownPorts have names that no other process locks.
func ownPorts(t *testing.T, names ...string) (ports []nettest.Port) {
	for _, name := range names {
		ports = append(ports, nettest.Port{Device: fmt.Sprint(t.Name(), os.Getpid(), name), LinkLayer: host.Ethernet})
	}
	return ports
}

func TestPortsAreLockedAllOrNone(t *testing.T) {
	first, _, err := lockPorts(ownPorts(t, "b"), 1, false)
	if err != nil {
		t.Fatal(err)
	}
	for _, waited := range []bool{false, true} { // the holder is our own user
		if _, _, err := lockPorts(ownPorts(t, "a", "b"), 2, waited); !errors.Is(err, errBusy) {
			t.Fatalf("a second test got %v", err)
		}
	}
	same, _, err := lockPorts(ownPorts(t, "a", "b"), 1, false)
	if err != nil || len(same) != 1 {
		t.Fatalf("another server of the first test got %d locks and %v", len(same), err)
	}
	first.release()
	same.release()
	next, _, err := lockPorts(ownPorts(t, "a", "b"), 2, false)
	defer next.release()
	if err != nil || len(next) != 2 {
		t.Fatalf("the next test got %d locks and %v", len(next), err)
	}
}

func TestALockThatNobodyAnswersOnlyDelaysATest(t *testing.T) {
	ports := ownPorts(t, "a")
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		defer unix.Close(socket)
		err = unix.Bind(socket, &unix.SockaddrUnix{Name: lockPrefix + ports[0].Name()})
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := lockPorts(ports, 1, false); !errors.Is(err, errBusy) {
		t.Errorf("at first the test got %v", err)
	}
	if _, warnings, err := lockPorts(ports, 1, true); err != nil || len(warnings) != 1 {
		t.Errorf("after waiting it got %v and %v", warnings, err)
	}
}

func TestAnUnusablePortKeepsItsPlace(t *testing.T) {
	on := func(index int, name string) plan.Engine {
		return plan.Engine{Index: index, Fabric: provider.Fabric{Link: host.Interface{Name: name}}}
	}
	for problem, want := range map[finding.Code]finding.Code{
		provider.CodeNoCarrier: nettest.CodeUnreachable, provider.CodeNoAddress: provider.CodeNoAddress,
	} {
		f := finding.New(finding.Error, problem, "eth0 is of no use")
		planned := plan.Plan{
			Engines: []plan.Engine{on(1, "eth1")}, Unusable: []plan.Unusable{{Engine: on(0, "eth0"), Problem: f}},
			Findings: finding.List{f},
		}
		got := withUnusable(planned)
		if len(got.Engines) != 2 || got.Engines[0].Index != 0 || got.Findings[0].Code != want ||
			got.Findings[0].Interface != "eth0" || planned.Findings[0] != f {
			t.Errorf("%s gives %+v", problem, got)
		}
	}
}

func loopbackProber(t testing.TB, seed uint64) (*prober, netip.AddrPort) {
	var port nettest.Port
	port.Address = netip.MustParsePrefix("127.0.0.1/8")
	p := openProber(port, seed, nettest.PortRange{})
	if p.udp == nil {
		t.Fatal("no probe could be opened")
	}
	t.Cleanup(p.close)
	return p, p.udp.LocalAddr().(*net.UDPAddr).AddrPort()
}

// readUntil adds up arrivals until a packet of the given size is among them.
func (p *prober) readUntil(t testing.TB, size int) (all nettest.Arrivals) {
	testbed.WaitFor(t, "the probes", func() bool {
		next := p.read()
		all.Small, all.Largest, all.Interface = all.Small+next.Small, max(all.Largest, next.Largest), next.Interface
		return all.Largest >= size
	})
	return all
}

func TestOnlyThePairsOwnProbesCount(t *testing.T) {
	receiver, address := loopbackProber(t, 1)
	sender, _ := loopbackProber(t, 1)
	stranger, _ := loopbackProber(t, 2)
	stranger.send(nettest.Probe{Target: address, Small: 9, Sizes: []int{9000}})
	sender.send(nettest.Probe{Target: address, Small: 5, Sizes: []int{1500}})
	if got := receiver.readUntil(t, 1500); got != (nettest.Arrivals{Small: 5, Largest: 1500, Interface: "lo"}) {
		t.Errorf("got %+v", got)
	}
}

// FuzzProbePacket sends a real packet to a real socket.
func FuzzProbePacket(f *testing.F) {
	receiver, address := loopbackProber(f, 1)
	f.Add([]byte{})
	f.Add(receiver.mark)
	f.Add(append(bytes.Clone(receiver.mark), "more"...))
	f.Fuzz(func(t *testing.T, packet []byte) {
		const last = 2000
		packet = packet[:min(len(packet), last/2)]
		for _, payload := range [][]byte{packet, append(bytes.Clone(receiver.mark), make([]byte, last)...)} {
			if _, err := receiver.udp.WriteToUDPAddrPort(payload, address); err != nil {
				t.Fatal(err)
			}
		}
		if got := receiver.readUntil(t, last); (got.Small == 1) != bytes.Equal(packet, receiver.mark) {
			t.Errorf("got %+v", got)
		}
	})
}

// These are from iputils 20221126.
const (
	arpingAlone    = "ARPING 10.1.0.2 from 0.0.0.0 eth1\nSent 1 probes (1 broadcast(s))\nReceived 0 response(s)\n"
	arpingAnswered = "ARPING 10.1.0.2 from 0.0.0.0 eth1\nUnicast reply from 10.1.0.2 [D2:7E:54:2E:58:5E]  0.534ms\n" +
		"Sent 1 probes (1 broadcast(s))\nReceived 1 response(s)\n"
)

func TestParseArping(t *testing.T) {
	own := []net.Interface{{HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}}
	for name, c := range map[string]struct {
		output, want string
		asked        bool
	}{
		"no answer":      {arpingAlone, "", true},
		"an answer":      {arpingAnswered, "d2:7e:54:2e:58:5e", true},
		"without rights": {"", "", false},
		"two requests":   {strings.Replace(arpingAlone, "Sent 1", "Sent 2", 1), "", true},
		"no request":     {strings.Replace(arpingAlone, "Sent 1", "Sent 0", 1), "", false},
		"our own answer": {strings.Replace(arpingAnswered, "D2:7E:54:2E:58:5E", "02:00:00:00:00:01", 1), "", false},
	} {
		t.Run(name, func(t *testing.T) {
			answers, err := parseArping([]byte(c.output), own)
			if got := firstStranger(answers, own); got != c.want || (err == nil) != c.asked {
				t.Errorf("got %q and %v", got, err)
			}
		})
	}
}

func FuzzARP(f *testing.F) {
	ip := netip.MustParseAddr("10.1.0.2")
	f.Add([]byte(arpingAnswered))
	f.Add([]byte{0, 1, 8, 0, 6, 4, 0, 2, 1, 2, 3, 4, 5, 6, 10, 1, 0, 2})
	f.Fuzz(func(t *testing.T, input []byte) {
		answers, _ := parseArping(input, nil)
		if mac := arpSender(input, ip); mac != nil {
			answers = append(answers, mac)
		}
		for _, mac := range answers {
			if len(mac) != macSize {
				t.Errorf("%v is no MAC address", mac)
			}
		}
	})
}
