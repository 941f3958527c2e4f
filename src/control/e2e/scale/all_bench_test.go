package scale

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// BenchmarkAll is the CPU time of `dmg network scan --all` and of the leader meanwhile, against that of a plain gRPC
// client. The leader is a real server. Its members are the real join loop in this process, with a made-up reply.
func BenchmarkAll(b *testing.B) {
	const size = 1024
	certs := rsaCerts(b)
	port := testbed.FreePort(b)
	address := fmt.Sprint("127.0.0.1:", port)
	file := testbed.WriteFile(b, "daos_server.yml", transport(certs, "server")+fmt.Sprintf(
		"port: %d\ncontrol_iface: lo\nmgmt_svc_replicas: [%q]\nsocket_dir: %s\ncontrol_metadata: {path: %[3]s}\n",
		port, address, b.TempDir()))
	leader := testbed.Local(b).Start(b, testbed.Server(b), "start", "-o", file)
	leader.WaitForOutput(b, "joined the system")
	startMembers(b, size-1, address, identity(b, certs, security.Server))

	control := testbed.WriteFile(b, "daos_control.yml", transport(certs, "admin"))
	dmg := []string{testbed.Dmg(b), "-o", control, "-l", address}
	all := job{on: testbed.Local(b), command: append(dmg, "-j", "network", "scan", "--all")}
	testbed.WaitFor(b, "every member", func() bool {
		time.Sleep(time.Second) // the joins need the processors
		answered := 0
		for _, group := range parseOutcome(b, all.on.Run(b, all.command...)).groups {
			answered += group
		}
		return answered == size
	})
	plain := job{
		on:      fleet{size: size, certs: certs}.start(b).admin,
		command: []string{plainClient(b), "127.1.[0-3].[0-255]", certs},
	}

	var ours, theirs []float64
	for b.Loop() {
		before, _ := cpuOf(b, leader.PID)
		cpuMs := all.time(b).cpuMs
		after, _ := cpuOf(b, leader.PID)
		ours = append(ours, cpuMs+1000*(after-before).Seconds())
		theirs = append(theirs, plain.time(b).cpuMs)
	}
	report(b, "cpu-ms", median(ours), median(theirs), 0.1)
	b.ReportMetric(leader.PeakMiB(b), "leader-MiB")
	if strings.Contains(leader.Stderr(), "stopped answering") {
		b.Errorf("the leader missed heartbeats:\n%.3000s", leader.Stderr())
	}
}

func startMembers(b *testing.B, count int, leader string, id *security.Identity) {
	example := readTwoRail(b)
	scan, err := asServer(&example.Facts).Scan(b.Context(), answer.ScanRequest{})
	must(b, err)
	reply := func(context.Context, rpc.Call) ([]byte, error) { return proto.Marshal(rpc.ScanToProto(scan)) }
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
			Answer:   reply,
		})
		must(b, err)
		running.Go(func() {
			defer m.Close()
			_ = m.Run(b.Context()) // a member that fails is missed in the scan
		})
	}
}
