package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	railyardv1 "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

var quick = nettest.Options{Size: 1 << 20, Duration: 10 * time.Millisecond, PairTimeout: 20 * time.Second}

func onLoopback(t *testing.T, f fabric) *running { return start(t, testbed.Local(t), f.env(t, "lo")) }

func descriptors(t *testing.T, e *running) int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", e.PID))
	if err != nil {
		t.Fatal(err)
	}
	return len(open)
}

func TestEverySizeAndACleanStop(t *testing.T) {
	eachFabric(t, func(t *testing.T, f fabric) {
		a, b := onLoopback(t, f), onLoopback(t, f)
		for _, size := range []int{1, 8191, 70_001, nettest.MaxSize} {
			options := quick
			options.Size = size
			got := mustMeet(t, a, b, options)
			if got.LatencyUs <= 0 || got.BandwidthMbS <= 0 || len(got.Transports) != 1 || !strings.HasSuffix(got.Transports[0], "/lo") {
				t.Errorf("size %d: %v", size, got)
			}
			a, b = b, a
		}
		a.Signal(t, syscall.SIGTERM)
		if result := a.Wait(t); result != (testbed.Result{}) {
			t.Error(result)
		}
	})
}

func TestAPeerThatStopsOrDiesCostsNothing(t *testing.T) {
	eachFabric(t, func(t *testing.T, f fabric) {
		t.Parallel()
		a, b := onLoopback(t, f), onLoopback(t, f)
		before := descriptors(t, a)

		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			b.NetAddress, a.NetAddress = b.FullAddress, a.FullAddress // shared memory is the harder case
			timer := time.AfterFunc(700*time.Millisecond, func() { _ = syscall.Kill(b.PID, signal) })
			_, err := meet(t, a, b, nettest.Options{Size: 1 << 20, Duration: 2 * time.Second, PairTimeout: 2 * time.Second})
			timer.Stop()
			if lost, ok := errors.AsType[*LostError](err); !ok || lost.Rank != b.rank {
				t.Fatalf("%v: want rank %d lost, got %v", signal, b.rank, err)
			}
			if signal == syscall.SIGSTOP {
				b.Signal(t, syscall.SIGCONT)
			} else {
				rank := b.rank
				b = onLoopback(t, f)
				b.rank, b.NetAddress = rank, b.FullAddress
			}
			mustMeet(t, a, b, quick)
			mustMeet(t, b, a, quick)
		}
		testbed.WaitFor(t, "descriptors to close", func() bool { return descriptors(t, a) <= before })
	})
}

// callInVain has an engine lead a meeting of which its peer hears nothing, as when that one's server fails it.
func callInVain(t *testing.T, caller, called *running) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), replyTime+100*time.Millisecond)
	defer cancel()
	stream, err := caller.client.Meet(ctx)
	if err != nil {
		t.Fatal(err)
	}
	var reply *railyardv1.MeetResponse
	for _, request := range []*railyardv1.MeetRequest{{}, {Meeting: &railyardv1.Meeting{Leads: true, Size: 1, PeerRank: called.rank, PeerAddress: called.NetAddress}}} {
		_ = stream.Send(request) // Recv gives the error
		reply, err = stream.Recv()
	}
	if err == nil && reply.Error == "" {
		t.Fatal("an engine answered that was not asked to")
	}
}

func TestAMeetingThatOnlyOneAttendsCostsNothing(t *testing.T) {
	eachFabric(t, func(t *testing.T, f fabric) {
		t.Parallel()
		a, b := onLoopback(t, f), onLoopback(t, f)
		// Either may lead next, and the lower address wins when both call at once.
		for i, round := range []struct{ caller, called, leader, follower *running }{{a, b, a, b}, {a, b, b, a}, {b, a, a, b}, {b, a, b, a}} {
			for range 1 + 2*i {
				callInVain(t, round.caller, round.called)
			}
			mustMeet(t, round.leader, round.follower, quick)
			mustMeet(t, round.follower, round.leader, quick)
		}
	})
}

func TestRubbishFromStrangers(t *testing.T) {
	eachFabric(t, func(t *testing.T, f fabric) {
		a, b := onLoopback(t, f), onLoopback(t, f)
		listening := testbed.Local(t).Must(t, testbed.NeedTool(t, "ss"), "-Hltnp")
		ports := regexp.MustCompile(fmt.Sprintf(`(127\.0\.0\.1:\d+) .*pid=%d,`, b.PID)).FindAllStringSubmatch(listening, -1)
		if len(ports) == 0 {
			t.Fatalf("the engine is not among\n%s", listening)
		}
		random := rand.NewChaCha8([32]byte{})
		for _, size := range []int{0, 1, 7, 8, 64, 5000} {
			conn, err := net.Dial("tcp", ports[0][1])
			if err != nil {
				t.Fatal(err)
			}
			rubbish := make([]byte, size)
			_, _ = random.Read(rubbish)
			_, _ = conn.Write(rubbish)
			defer conn.Close()
			if size%2 == 0 {
				conn.Close()
			}
		}
		mustMeet(t, a, b, quick)
		mustMeet(t, b, a, quick)
	})
}

func TestAnEngineSleepsAndDoesNotGrow(t *testing.T) {
	eachFabric(t, func(t *testing.T, f fabric) {
		t.Parallel()
		a, b := onLoopback(t, f), onLoopback(t, f)
		meetOften := func(times int) (residentKiB int) {
			for range times {
				mustMeet(t, a, b, nettest.Options{Size: 32 << 10, Duration: time.Millisecond, PairTimeout: quick.PairTimeout})
			}
			// Between meetings, and with the last one's endpoint made anew.
			testbed.WaitFor(t, "the engine to sleep", func() bool {
				before := cpuTime(t, b)
				time.Sleep(500 * time.Millisecond)
				return cpuTime(t, b)-before < 5*time.Millisecond
			})
			return sumOf(t, b, "status", `VmRSS:\s+(\d+)`)
		}
		// Go's heap is still filling.
		if before, after := meetOften(3), meetOften(12); after > before+8<<10 {
			t.Errorf("it grew from %d to %d KiB", before, after)
		}
	})
}

func cpuTime(t testing.TB, e *running) time.Duration {
	return time.Duration(sumOf(t, e, "task/*/schedstat", `^(\d+)`))
}

// sumOf adds up a number in some of the engine's files under /proc.
func sumOf(t testing.TB, e *running, files, pattern string) (sum int) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", e.PID, files))
	for _, path := range paths {
		text, _ := os.ReadFile(path) // a thread may have ended
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			number, _ := strconv.Atoi(string(match[1]))
			sum += number
		}
	}
	if sum == 0 {
		testbed.Skip(t, "needs /proc/PID/%s", files)
	}
	return sum
}

func TestUCXAddresses(t *testing.T) {
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		f := fabric{"ucx+all", libs.Current()}
		a, b := onLoopback(t, f), onLoopback(t, f)
		if 2*len(a.NetAddress) >= len(a.FullAddress) {
			t.Errorf("net-only %d bytes, full %d", len(a.NetAddress), len(a.FullAddress))
		}
		a.NetAddress, b.NetAddress = a.FullAddress, b.FullAddress
		got := mustMeet(t, a, b, quick).Transports
		if len(got) == 0 || slices.Contains(got, "tcp/lo") {
			t.Errorf("full addresses gave %v, not shared memory", got)
		}
	})
}

func TestAnAddressThatAnotherHostHasIsPassedOver(t *testing.T) {
	a, b := twoHosts(t)
	b.Sh(t, "ip address add fd00::9/64 dev eth0")
	a.Sh(t, `ip address add fd00::1/64 dev eth0
		echo 1 >/proc/sys/net/ipv6/conf/eth0/accept_dad
		ip address add fd00::9/64 dev eth0`)
	testbed.WaitFor(t, "the clash to show", func() bool { return strings.Contains(a.Must(t, "ip", "address"), "dadfailed") })
	if uri := start(t, a, append(fabrics[0].env(t, "eth0"), "D_ADDR_FORMAT=ipv6", "D_PORT=31416")).Uri; uri != "builtin+tcp://[fd00::1]:31416" {
		t.Error(uri)
	}
}

func TestTheCauseOfTwoErrors(t *testing.T) {
	corrupted, lost := errors.New("payload 2 arrived corrupted"), &LostError{3, "does not answer"}
	for _, test := range []struct {
		first, second error
		want          string
	}{
		{nil, nil, "<nil>"},
		{nil, corrupted, corrupted.Error()},
		{corrupted, errCalledOff, corrupted.Error()},
		{io.EOF, corrupted, "EOF; at the other end: payload 2 arrived corrupted"},
		{errSilence, errSilence, errSilence.Error()},
		{io.EOF, lost, lost.Error()},
		{lost, io.EOF, lost.Error()},
	} {
		if got := fmt.Sprint(cause(test.first, test.second)); got != test.want {
			t.Errorf("%v, then %v: %s", test.first, test.second, got)
		}
	}
}

func TestABadEnvironmentIsNamed(t *testing.T) {
	for want, env := range map[string][]string{
		`D_PROVIDER="" is no provider`: {"D_INTERFACE=lo"},
		`D_PORT="70000" is no port`:    {"D_PROVIDER=builtin+tcp", "D_INTERFACE=lo", "D_PORT=70000"},
		"open builtin+tcp on none0":    {"D_PROVIDER=builtin+tcp", "D_INTERFACE=none0"},
	} {
		result := testbed.Local(t).With(append(env, "RAILYARD_SOCKET=unused")...).Run(t, os.Args[0])
		if result.Status != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("want %s: %v", want, result)
		}
	}
}
