package scale

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

var soak = flag.Duration("soak", 3*time.Second, "how long the server is kept under load")

const (
	scanners = 200
	stallers = 100
	control  = "127.0.0.1:10001"
)

// siege is the load on one server.
type siege struct {
	dial                  func(ctx context.Context, address string) (net.Conn, error)
	tls                   grpc.DialOption
	scans, hungUp, probes atomic.Int64
}

func TestServerUnderLoad(t *testing.T) {
	testbed.SystemLibraries(t)
	network, certs := testbed.NewNetwork(t), generateCerts(t)
	h := withVeths(t, network, 8)
	server, dmg := startServer(t, h, certs,
		"control_log_mask: error\ntelemetry_port: 9191\nprovider: ucx+all\nengines: [{fabric_iface: v0}]\n")
	testbed.WaitFor(t, "the engine", func() bool {
		return strings.Contains(h.Run(t, append(dmg, "system", "query")...).Stdout, "Joined")
	})
	tls := identity(t, certs, security.Admin).DialOption()
	s := &siege{tls: tls, dial: func(ctx context.Context, address string) (conn net.Conn, err error) {
		err = network.Inside(h, func() error {
			conn, err = (&net.Dialer{}).DialContext(ctx, "tcp", address)
			return err
		})
		return conn, err
	}}
	before := s.vitals(t)
	flapper := h.Start(t, "sh", "-ec", `while :; do
		ip link set v0 down; ip link add extra type veth; sleep 0.2; ip link set v0 up; ip link del extra; sleep 0.5; done`)

	ctx, stop := context.WithTimeout(t.Context(), *soak)
	defer stop()
	var load sync.WaitGroup
	repeatUntilStopped := func(count int, work func(n int) error) {
		for n := range count {
			load.Go(func() {
				for ctx.Err() == nil {
					if err := work(n); err != nil {
						t.Error(err)
						stop()
					}
				}
			})
		}
	}
	repeatUntilStopped(scanners, func(n int) error { return s.scan(t.Context(), n) })
	repeatUntilStopped(stallers, func(n int) error { return s.stall(ctx, n) })
	seen := map[string]bool{}
	repeatUntilStopped(1, func(int) error { return s.watchProbes(server.PID, seen) })
	var memory []float64
	for tick := time.Tick(*soak / 60); ctx.Err() == nil; <-tick {
		memory = append(memory, s.vitals(t).residentMiB)
	}
	load.Wait()

	var after vitals
	testbed.WaitFor(t, "goroutines and descriptors to return to their start", func() bool {
		after = s.vitals(t)
		return after.goroutines <= before.goroutines+2 && after.descriptors <= before.descriptors+2
	})
	third := max(len(memory)/3, 1)
	early, late := median(memory[:third]), median(memory[len(memory)-third:])
	t.Logf("%d scans, %d probes, %d stalled peers hung up on; "+
		"%.0f MiB in the first third, %.0f in the last, %.0f at most; before %+v, after %+v",
		s.scans.Load(), s.probes.Load(), s.hungUp.Load(), early, late, slices.Max(memory), before, after)
	if s.probes.Load() == 0 || flapper.Exited() || server.Exited() {
		t.Errorf("the server ran no probe, or it or the flapping ended")
	}
	if *soak >= time.Minute && !t.Failed() && (late > 1.15*early || s.hungUp.Load() == 0) { // both take time to show
		t.Errorf("memory grew, or stalled peers are kept")
	}
}

// scan asks over a new connection. Some callers have the libraries asked afresh, and some give up early.
func (s *siege) scan(ctx context.Context, n int) error {
	conn, err := grpc.NewClient("passthrough:///"+control, s.tls, grpc.WithContextDialer(s.dial))
	if err != nil {
		return err
	}
	defer conn.Close()
	impatient, patience := n%20 == 1, time.Minute
	if impatient {
		patience = 300 * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := ctl.NewCtlSvcClient(conn).NetworkScan(ctx, &ctl.NetworkScanReq{
		Provider: []string{"all", "ucx+all"}[n%2], Verbose: n%3 == 0, Rescan: n%50 == 0,
	})
	if impatient {
		return nil
	}
	s.scans.Add(1)
	wanted := func(i *ctl.FabricInterface) bool { return i.GetProvider() == "ucx+all" && i.GetDevice() == "v7" }
	if !slices.ContainsFunc(reply.GetInterfaces(), wanted) {
		return errors.Join(fmt.Errorf("a scan lacks a link that never changed: %v", reply), err)
	}
	return nil
}

// stall sends nothing, or the start of a TLS record, and waits for the server to hang up.
func (s *siege) stall(ctx context.Context, n int) error {
	conn, err := s.dial(context.WithoutCancel(ctx), control)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = conn.Write([]byte("\x16\x03\x01\x02\x00\x01")[:n%2*6])
	if _, _ = io.Copy(io.Discard, conn); ctx.Err() == nil {
		s.hungUp.Add(1)
	}
	return nil
}

// probesOf lists the server's children that ask a library. It looks twice, so those that it lists ran at one time.
func probesOf(server int) []string {
	isOther := func(pid string) bool {
		command, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		return !strings.HasPrefix(string(command), "railyard-probe\x00")
	}
	var probes []string
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", server))
	for _, list := range lists {
		pids, _ := os.ReadFile(list)
		probes = append(probes, slices.DeleteFunc(strings.Fields(string(pids)), isOther)...)
	}
	return slices.DeleteFunc(probes, isOther)
}

func (s *siege) watchProbes(server int, seen map[string]bool) error {
	time.Sleep(10 * time.Millisecond)
	probes := probesOf(server)
	for _, pid := range probes {
		seen[pid] = true
	}
	if s.probes.Store(int64(len(seen))); len(probes) > 1 && startedTogether(probes...) {
		return fmt.Errorf("the probes %v run at once", probes)
	}
	return nil
}

// startedTogether is false for a probe that has run for so long that it may count as hung.
func startedTogether(pids ...string) bool {
	const startTime, ticksPerSecond = 21, 100
	var ticks []int
	for _, pid := range pids {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		if err != nil {
			return false
		}
		tick, _ := strconv.Atoi(strings.Fields(string(stat))[startTime])
		ticks = append(ticks, tick)
	}
	return slices.Max(ticks)-slices.Min(ticks) < ticksPerSecond
}

type vitals struct{ goroutines, descriptors, residentMiB float64 }

// vitals reads the server's own metrics.
func (s *siege) vitals(t *testing.T) vitals {
	t.Helper()
	web := http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return s.dial(ctx, address)
		},
	}}
	response, err := web.Get("http://127.0.0.1:9191/metrics")
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	metric := func(name string) float64 {
		line := regexp.MustCompile("(?m)^" + name + " .*").FindString(string(page))
		value, err := strconv.ParseFloat(strings.TrimPrefix(line, name+" "), 64)
		must(t, err)
		return value
	}
	return vitals{metric("go_goroutines"), metric("process_open_fds"), metric("process_resident_memory_bytes") / mebibyte}
}
