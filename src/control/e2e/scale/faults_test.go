package scale

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"al.essio.dev/pkg/shellescape"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

// want checks the sizes of the groups of equal hosts, and how many hosts failed with an error that holds each text.
func (o outcome) want(t testing.TB, groups []int, failed map[string]int) {
	t.Helper()
	total := 0
	for want, count := range failed {
		total += count
		for text, hosts := range o.errors {
			if strings.Contains(text, want) {
				count -= len(hosts)
			}
		}
		if count != 0 {
			t.Errorf("%d hosts failed with %q, want %d", failed[want]-count, want, failed[want])
		}
	}
	for _, hosts := range o.errors {
		total -= len(hosts)
	}
	if !slices.Equal(o.groups, groups) || total != 0 || t.Failed() {
		t.Errorf("got groups of %v hosts, want %v", o.groups, groups)
		for text, hosts := range o.errors {
			t.Logf("%d hosts: %.300q", len(hosts), text)
		}
	}
}

func ignore(conn net.Conn) {
	_, _ = io.Copy(io.Discard, conn)
	conn.Close()
}

func TestUCXAllIsFoundAndANewInterfaceShows(t *testing.T) {
	testbed.SystemLibraries(t)
	network := testbed.NewNetwork(t)
	h := withVeths(t, network, 2)
	_, dmg := startServer(t, h, generateCerts(t), "")
	scan := slices.Concat(dmg, []string{"network", "scan", "-p", "ucx+all"})
	expect(t, h.Run(t, scan...), 0, "ucx+all  v0", "ucx+all  v1")
	network.Plug(t, h, "late0", "fabric", "10.9.0.1/24")
	expect(t, h.Run(t, scan...), 0, "ucx+all  late0")
}

func TestTwoHungLibrariesAreWaitedForTogether(t *testing.T) {
	t.Parallel()
	h, dir := withVeths(t, testbed.NewNetwork(t), 2), t.TempDir()
	h.Must(t, "mkfifo", dir+"/libucp.so.0", dir+"/libfabric.so.1") // the loader waits for a writer
	server, dmg := startServer(t, h.With("LD_LIBRARY_PATH="+dir), "", "")
	scan := h.Start(t, append(dmg, "network", "scan", "--timeout", "1m")...)
	testbed.WaitFor(t, "two probes at once", func() bool { return len(probesOf(server.PID)) == 2 })
	expect(t, scan.Wait(t), 0, "builtin+tcp", "UCX gave no answer: it hung", "libfabric gave no answer: it hung")
}

func TestStockServersGiveOneOrderlyAnswer(t *testing.T) {
	f := fleet{size: 16, reply: func(_ context.Context, n int, request proto.Message) (proto.Message, error) {
		if asked := request.(*ctl.NetworkScanReq).GetProvider(); asked != "all" { // as stock answers for ucx+all
			return nil, fmt.Errorf("no fabric interfaces found with provider %s", asked)
		}
		reply := &ctl.NetworkScanResp{}
		for _, i := range rand.Perm(12) {
			reply.Interfaces = append(reply.Interfaces, &ctl.FabricInterface{
				Provider: []string{"ucx+all", "ofi+tcp"}[i%2], Device: fmt.Sprint("ib", i%3+n%2),
			})
		}
		return reply, nil
	}}.start(t)
	first := f.admin.Must(t, f.command("network scan -p ucx+all")...)
	if strings.Count(first, "ucx+all") != 6 || strings.Contains(first, "ofi+tcp") {
		t.Errorf("want two groups of three interfaces, got\n%s", first)
	}
	for range 30 {
		if again := f.admin.Must(t, f.command("network scan -p ucx+all")...); again != first {
			t.Fatalf("two runs differ:\n%s\n%s", first, again)
		}
	}
}

func TestSilentHostsCostOnlyTheirOwnRows(t *testing.T) {
	f := fleet{
		size: 1024, certs: generateCerts(t),
		socket: func(n int, conn net.Conn) bool {
			if n < 128 {
				go ignore(conn)
			}
			return n < 128
		},
		reply: func(ctx context.Context, n int, _ proto.Message) (proto.Message, error) {
			if n < 256 {
				<-ctx.Done()
			}
			return nil, ctx.Err()
		},
	}.start(t)
	result := f.admin.Run(t, f.command("-j network scan --timeout 5s")...)
	expect(t, result, 1, `"status": 1`, "256 of 1024 hosts failed")
	parseOutcome(t, result).want(t, []int{768}, map[string]int{"no answer within 5s": 256})
}

// oneHung is a fleet whose first host never answers.
func oneHung(t *testing.T) *fleet {
	return fleet{size: 128, reply: func(ctx context.Context, n int, _ proto.Message) (proto.Message, error) {
		if n == 0 {
			<-ctx.Done()
		}
		return nil, ctx.Err()
	}}.start(t)
}

func TestProgressOnATerminalAndCtrlC(t *testing.T) {
	f := oneHung(t)
	pidFile := testbed.WriteFile(t, "pid", "")
	scan := "stty cols 100; echo $$ >" + pidFile + "; exec " +
		shellescape.QuoteCommand(f.command("network scan --timeout 1h"))
	terminal := f.admin.Start(t, testbed.NeedTool(t, "script"), "--quiet", "--return", "--command", scan, "/dev/null")
	terminal.WaitForOutput(t, "127/128")
	f.admin.Sh(t, "kill -INT $(cat "+pidFile+")")
	result := terminal.Wait(t)
	expect(t, result, 1, "Asking hosts", "127.1.0.[1-127]", "mlx5_0:1,mlx5_1:1",
		"interrupted before an answer came", "1 of 128 hosts failed")
	// What a terminal is left with of a line is what follows its last carriage return.
	for line := range strings.SplitSeq(result.Stdout, "\r\n") {
		if strings.Contains(line[strings.LastIndex(line, "\r")+1:], "Asking hosts") {
			t.Errorf("the bar is left standing in %q", line)
		}
	}
}

func TestCtrlCWithMostHostsNotYetAsked(t *testing.T) {
	var asked atomic.Int32
	f := fleet{size: 4096, reply: func(ctx context.Context, n int, _ proto.Message) (proto.Message, error) {
		if n >= 100 {
			asked.Add(1)
			<-ctx.Done()
		}
		return nil, ctx.Err()
	}}.start(t)
	scan := f.admin.Start(t, f.command("-j network scan --timeout 1h")...)
	testbed.WaitFor(t, "every worker to be stuck", func() bool { return asked.Load() >= 64 })
	scan.Signal(t, syscall.SIGINT)
	result := scan.Wait(t)
	if expect(t, result, 1); result.Stderr != "dmg: 3996 of 4096 hosts failed\n" {
		t.Errorf("with no terminal, stderr has %q", result.Stderr)
	}
	parseOutcome(t, result).want(t, []int{100}, map[string]int{"interrupted": 3996})
}

func TestManyHostsWithFewDescriptorsOnBusyCores(t *testing.T) {
	f := fleet{size: 4096}.start(t)
	for range min(runtime.NumCPU(), 8) {
		f.admin.Start(t, "sh", "-c", "while :; do :; done")
	}
	result := f.admin.Run(t, limited("-n 256", f.command("-j network scan")...)...)
	parseOutcome(t, result).want(t, []int{4096}, nil)
	expect(t, result, 0)
}

func TestEqualErrorsFold(t *testing.T) {
	f := fleet{size: 1}.start(t)
	result := f.admin.Run(t, f.command("network scan -l 127.1.[0-3].[0-255]:9")...)
	if expect(t, result, 1, "the server refused the connection"); strings.Count(result.Stdout, "\n") > 5 {
		t.Errorf("1,024 equal errors print\n%.3000s", result.Stdout)
	}
}

func TestIPv6Literals(t *testing.T) {
	f := fleet{size: 3, certs: generateCerts(t)}.start(t)
	f.admin.Must(t, "ip", "address", "add", "fd00::2/64", "dev", "lo")
	result := f.admin.Run(t, f.command("-j network scan -l ::1,[fd00::2]:10001,127.1.0.0")...)
	parseOutcome(t, result).want(t, []int{3}, nil)
}

func TestThreeOddHostsAmongAThousand(t *testing.T) {
	example := readTwoRail(t)
	f := fleet{size: 1000, facts: func(n int) *host.Facts {
		facts := example.numbered(n)
		switch n {
		case 7:
			facts.Ports[1].SubnetManager = 9
		case 300:
			facts.Ports[0].Firmware = "20.31.1014"
		case 999:
			facts.Ports[1].RateGbps = 100
		}
		return facts
	}}.start(t)
	result := f.admin.Run(t, f.command("network check")...)
	expect(t, result, 0, "127.1.0.7: InfiniBand subnet", "127.1.1.44: firmware", "20.31.1014",
		"127.1.3.231: link rate in Gb/s is 100", "Checked 1000 hosts")
	if strings.Count(result.Stdout, "\n") >= 30 || strings.Contains(result.Stdout, "127.1.2.") {
		t.Errorf("want three hosts in under 30 lines, got\n%.3000s", result.Stdout)
	}
}
