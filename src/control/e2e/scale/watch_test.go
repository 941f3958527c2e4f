package scale

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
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

// idleServer runs on a host that has 8 planned veths among 264.
type idleServer struct {
	name, settings string

	host    *testbed.Host
	process *testbed.Process
	cpu     time.Duration
	faults  string
}

func (s *idleServer) start(b *testing.B, network *testbed.Network, number int) {
	s.host = withVeths(b, network, 264)
	network.Plug(b, s.host, fmt.Sprint("ctl", number), "control", fmt.Sprintf("192.168.0.%d/24", number))
	config := s.settings + "socket_dir: /dev/shm\ncontrol_metadata: {path: /dev/shm}\nprovider: ucx+tcp\nengines:\n" +
		repeat(8, "- {fabric_iface: v%d, command: [/bin/sleep, infinity]}\n")
	s.process = s.host.Start(b, testbed.Server(b), "start", "-o", testbed.WriteFile(b, "daos_server.yml", config))
}

// BenchmarkWatching reports the share of a core that idle servers take, over two of their periodic checks, with TLS.
// The target is for the servers that exchange no heartbeats of raft's: all but the three replicas of one system.
func BenchmarkWatching(b *testing.B) {
	const measured = 110 * time.Second
	period := measured
	testbed.SystemLibraries(b)
	network, certs := testbed.NewNetwork(b), generateCerts(b)
	secure := transport(certs, "server")
	three := secure + "mgmt_svc_replicas: [192.168.0.1, 192.168.0.2, 192.168.0.3]\n"
	one := secure + "mgmt_svc_replicas: [192.168.0.5]\n"
	servers := []*idleServer{
		{name: "follower", settings: three}, {name: "follower", settings: three}, {name: "follower", settings: three},
		{name: "member-of-three", settings: three},
		{name: "only-replica", settings: one}, {name: "member-of-one", settings: one},
		{name: "alone", settings: secure},
	}
	for i, s := range servers {
		s.start(b, network, i+1)
	}
	for _, s := range servers {
		testbed.WaitFor(b, "the engines", func() bool { return strings.Count(s.process.Stderr(), "engine ready") == 8 })
	}
	control := testbed.WriteFile(b, "daos_control.yml", transport(certs, "admin"))
	leader := func() string {
		out := servers[0].host.Must(b, testbed.Dmg(b), "-o", control, "-l", "192.168.0.1", "system", "leader-query")
		return regexp.MustCompile(`Leader: 192\.168\.0\.(\d)`).FindStringSubmatch(out)[1]
	}
	led := leader()
	servers[led[0]-'1'].name = "leader"
	time.Sleep(10 * time.Second) // for the check that follows the join
	for _, s := range servers {
		s.cpu, s.faults = cpuOf(b, s.process.PID)
	}
	for b.Loop() {
		time.Sleep(period)
		period = 0 // once is enough, however many runs are asked for
	}
	shares := map[string]float64{}
	for _, s := range servers {
		cpu, faults := cpuOf(b, s.process.PID)
		if faults != s.faults {
			b.Errorf("the server %q started a child, which only a change of the host should make it do", s.name)
		}
		shares[s.name] = max(shares[s.name], 100*(cpu-s.cpu).Seconds()/measured.Seconds())
	}
	if leader() != led {
		b.Error("the leader changed, so the figures of the three replicas are mixed")
	}
	for name, share := range shares {
		b.ReportMetric(share, "%core-"+name)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(0.1, "%core-target")
}
