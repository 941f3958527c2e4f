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

// BenchmarkWatching reports the share of a core that an idle server takes, over two of its periodic checks.
func BenchmarkWatching(b *testing.B) {
	const measured = 110 * time.Second
	period := measured
	testbed.SystemLibraries(b)
	h := withVeths(b, testbed.NewNetwork(b), 264)
	var config strings.Builder
	config.WriteString("transport_config: {allow_insecure: true}\nsocket_dir: /dev/shm\n" +
		"control_metadata: {path: /dev/shm}\nprovider: ucx+tcp\nengines:\n")
	for i := range 8 {
		fmt.Fprintf(&config, "- {fabric_iface: v%d, command: [/bin/sleep, infinity]}\n", i)
	}
	server := h.Start(b, testbed.Server(b), "start", "-o", testbed.WriteFile(b, "daos_server.yml", config.String()))
	testbed.WaitFor(b, "the engines", func() bool { return strings.Count(server.Stderr(), "engine ready") == 8 })
	time.Sleep(10 * time.Second) // for the check that follows the join
	before, faults := cpuOf(b, server.PID)
	for b.Loop() {
		time.Sleep(period)
		period = 0 // once is enough, however many runs are asked for
	}
	after, faultsAfter := cpuOf(b, server.PID)
	if faultsAfter != faults {
		b.Error("the server started a child, which only a change of the host should make it do")
	}
	b.ReportMetric(100*(after-before).Seconds()/measured.Seconds(), "%core")
}
