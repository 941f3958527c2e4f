package scale

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// system is a real server that leads. Its other members are the real join loop in this process, with the replies of
// two-rail hosts that have addresses of their own.
type system struct {
	leader *testbed.Process
	dmg    job
}

func startSystem(b *testing.B, size int, certs string) system {
	port := testbed.FreePort(b)
	address := fmt.Sprint("127.0.0.1:", port)
	file := testbed.WriteFile(b, "daos_server.yml", transport(certs, "server")+fmt.Sprintf(
		"port: %d\ncontrol_iface: lo\nmgmt_svc_replicas: [%q]\nsocket_dir: %s\ncontrol_metadata: {path: %[3]s}\n",
		port, address, b.TempDir()))
	leader := testbed.Local(b).Start(b, testbed.Server(b), "start", "-o", file)
	leader.WaitForOutput(b, "joined the system")
	startMembers(b, size-1, address, identity(b, certs, security.Server))

	control := testbed.WriteFile(b, "daos_control.yml", transport(certs, "admin"))
	dmg := job{on: testbed.Local(b), command: []string{testbed.Dmg(b), "-o", control, "-l", address, "--all"}}
	scan := dmg.with(command{args: "network scan -j"}, "")
	testbed.WaitFor(b, "every member", func() bool {
		time.Sleep(time.Second) // the joins need the processors
		answered := 0
		for _, group := range parseOutcome(b, scan.on.Run(b, scan.command...)).groups {
			answered += group
		}
		return answered == size
	})
	return system{leader, dmg}
}

// cpuMs is the CPU time of a job of dmg, and of the leader meanwhile.
func (s system) cpuMs(b *testing.B, j job) float64 {
	before, _ := cpuOf(b, s.leader.PID)
	own := j.time(b).cpuMs
	after, _ := cpuOf(b, s.leader.PID)
	return own + 1000*(after-before).Seconds()
}

// BenchmarkAll is the CPU time of a command with --all, against that of a plain gRPC client's scan.
func BenchmarkAll(b *testing.B) {
	const size = 1024
	certs := rsaCerts(b)
	s := startSystem(b, size, certs)
	plain := job{
		on:      fleet{size: size, certs: certs}.start(b).admin,
		command: []string{plainClient(b), "127.1.[0-3].[0-255]", certs},
	}
	for _, c := range []struct {
		verb   string
		target float64
	}{{"scan", 0.10}, {"check", 0.15}} {
		b.Run(c.verb, func(b *testing.B) {
			all := s.dmg.answered(b, "network "+c.verb) // the check finds that the leader is unlike its members
			var ours, theirs []float64
			for b.Loop() {
				ours, theirs = append(ours, s.cpuMs(b, all)), append(theirs, plain.time(b).cpuMs)
			}
			report(b, "cpu-ms", median(ours), median(theirs), c.target)
			b.ReportMetric(s.leader.PeakMiB(b), "leader-MiB")
		})
	}
	if strings.Contains(s.leader.Stderr(), "stopped answering") {
		b.Errorf("the leader missed heartbeats:\n%.3000s", s.leader.Stderr())
	}
}

func startMembers(b *testing.B, count int, leader string, id *security.Identity) {
	hosts := (&fleet{size: count, facts: readTwoRail(b).numbered}).simulate(b)
	log := logrus.New()
	log.Out = io.Discard
	states := b.TempDir()
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	for i := range count {
		m, err := member.Open(b.Context(), member.Config{
			System:   config.DefaultSystem,
			StateDir: filepath.Join(states, fmt.Sprint(i)),
			Port:     uint16(1 + i),
			Replicas: []string{leader},
			Hostname: fmt.Sprint("node", i),
			Identity: id,
			Log:      logrus.NewEntry(log),
			Engines:  runnertest.New(nil, 0, nil),
			Answer:   hosts.relayed(i),
		})
		must(b, err)
		running.Go(func() {
			defer m.Close()
			_ = m.Run(b.Context()) // a member that fails is missed in the scan
		})
	}
}
