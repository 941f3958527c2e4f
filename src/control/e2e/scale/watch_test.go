package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// cpuOf is the time that a process's threads have run, and the page faults of the children that it has waited for.
func cpuOf(t testing.TB, pid int) (own time.Duration, childFaults string) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	must(t, err)
	for _, thread := range threads {
		text, _ := os.ReadFile(thread) // a thread may have ended
		first, _, _ := strings.Cut(string(text), " ")
		nanoseconds, _ := strconv.Atoi(first)
		own += time.Duration(nanoseconds)
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	must(t, err)
	return own, strings.Fields(string(stat))[10]
}

// BenchmarkWatching reports the share of a core that idle servers take, over two of their periodic checks. Each host
// has 8 planned veths among 264. One server is a system of its own, and another leads a third.
func BenchmarkWatching(b *testing.B) {
	const measured = 110 * time.Second
	period := measured
	testbed.SystemLibraries(b)
	network := testbed.NewNetwork(b)
	const replicas = "mgmt_svc_replicas: [192.168.0.2]\n"
	servers := []struct {
		name, settings string
		pid            int
		cpu            time.Duration
		faults         string
	}{{name: "alone"}, {name: "leader", settings: replicas}, {name: "member", settings: replicas}}
	for i := range servers {
		h := withVeths(b, network, 264)
		network.Plug(b, h, fmt.Sprint("ctl", i), "control", fmt.Sprintf("192.168.0.%d/24", i+1))
		config := servers[i].settings + "transport_config: {allow_insecure: true}\nsocket_dir: /dev/shm\n" +
			"control_metadata: {path: /dev/shm}\nprovider: ucx+tcp\nengines:\n" +
			repeat(8, "- {fabric_iface: v%d, command: [/bin/sleep, infinity]}\n")
		server := h.Start(b, testbed.Server(b), "start", "-o", testbed.WriteFile(b, "daos_server.yml", config))
		testbed.WaitFor(b, "the engines", func() bool { return strings.Count(server.Stderr(), "engine ready") == 8 })
		servers[i].pid = server.PID
	}
	time.Sleep(10 * time.Second) // for the check that follows the join
	for i, s := range servers {
		servers[i].cpu, servers[i].faults = cpuOf(b, s.pid)
	}
	for b.Loop() {
		time.Sleep(period)
		period = 0 // once is enough, however many runs are asked for
	}
	b.ReportMetric(0, "ns/op")
	for _, s := range servers {
		cpu, faults := cpuOf(b, s.pid)
		if faults != s.faults {
			b.Errorf("the server %q started a child, which only a change of the host should make it do", s.name)
		}
		b.ReportMetric(100*(cpu-s.cpu).Seconds()/measured.Seconds(), "%core-"+s.name)
	}
	b.ReportMetric(0.1, "%core-target")
}
