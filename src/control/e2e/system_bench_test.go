package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

func identityOf(b *testing.B, certs string, role security.Role) *security.Identity {
	base := filepath.Join(certs, string(role))
	files := config.Transport{CA: filepath.Join(certs, "daosCA.crt"), Cert: base + ".crt", Key: base + ".key"}
	id, err := security.Load(files, role)
	if err != nil {
		b.Fatal(err)
	}
	return id
}

// eagerClient tries again every millisecond while the server is not up.
func eagerClient(b *testing.B, addr string, security grpc.DialOption) mgmtpb.MgmtSvcClient {
	delays := backoff.Config{BaseDelay: time.Millisecond, MaxDelay: time.Millisecond}
	conn, err := grpc.NewClient(addr, security, grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: delays, MinConnectTimeout: time.Minute}))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { conn.Close() })
	return mgmtpb.NewMgmtSvcClient(conn)
}

func awaitRanks(b *testing.B, client mgmtpb.MgmtSvcClient, count int) {
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	for ; ; time.Sleep(time.Millisecond) {
		resp, err := client.SystemQuery(ctx, &mgmtpb.SystemQueryReq{StateMask: state.Joined.Mask()})
		if err != nil {
			b.Fatal(err)
		}
		if len(resp.Members) == count {
			return
		}
	}
}

// BenchmarkJoin has servers with two ranks each join three real replicas under TLS, all at
// once. The servers are the real join loop in this process, with goroutines for engines.
func BenchmarkJoin(b *testing.B) {
	for _, servers := range []int{128, 1024} {
		b.Run(fmt.Sprint(servers), func(b *testing.B) {
			var wall, cpu time.Duration
			var peak float64
			for range b.N {
				w, c, p := joinAll(b, servers)
				wall, cpu, peak = wall+w, cpu+c, max(peak, p)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(wall.Microseconds())/float64(b.N*servers), "µs/join")
			b.ReportMetric(float64(cpu.Microseconds())/float64(b.N*servers), "leader-CPU-µs/join")
			b.ReportMetric(peak, "leader-peak-MiB")
		})
	}
}

func joinAll(b *testing.B, servers int) (wall, leaderCPU time.Duration, leaderMiB float64) {
	certs, transport := certificates(b)
	var addrs []string
	for range 3 {
		addrs = append(addrs, fmt.Sprint("127.0.0.1:", testbed.FreePort(b)))
	}
	var replicas []*testbed.Process
	for _, addr := range addrs {
		file := testbed.WriteFile(b, "daos_server.yml", transport("server")+fmt.Sprintf(
			"port: %s\nmgmt_svc_replicas: [%s]\nsocket_dir: %s\ncontrol_metadata: {path: %[3]s}\n",
			strings.TrimPrefix(addr, "127.0.0.1:"), strings.Join(addrs, ", "), shortDir(b)))
		replica := testbed.Local(b).Start(b, testbed.Server(b), "start", "-o", file)
		defer replica.Signal(b, syscall.SIGKILL)
		replicas = append(replicas, replica)
	}
	for _, replica := range replicas {
		replica.WaitForOutput(b, "joined the system")
	}
	admin := eagerClient(b, addrs[0], identityOf(b, certs, security.Admin).DialOption())
	who, err := admin.LeaderQuery(b.Context(), &mgmtpb.LeaderQueryReq{})
	if err != nil {
		b.Fatal(err)
	}
	leader := replicas[slices.Index(addrs, who.CurrentLeader)].PID

	var started, running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	engine := func(ctx context.Context, rank state.Rank, _ <-chan struct{}, report func(runnertest.Status)) error {
		report(runnertest.Status{Ready: true, URI: fmt.Sprint("ucx+all://10.0.0.1:", rank)})
		started.Done()
		<-ctx.Done()
		return nil
	}
	log := logrus.New()
	log.Out = io.Discard
	id, states := identityOf(b, certs, security.Server), b.TempDir()
	shared := contract.Contract{
		contract.Provider: "ucx+all", contract.LinkLayer: "InfiniBand", contract.Timeout: "60", "UCX_IB_PKEY": "0x8001",
	}
	var services []*member.Member
	for i := range servers {
		service, err := member.Open(ctx, member.Config{
			System: config.DefaultSystem, StateDir: fmt.Sprint(states, "/", i), Port: uint16(1 + i), Replicas: addrs,
			Hostname: fmt.Sprint("node", i),
			Identity: id, Log: logrus.NewEntry(log),
			Engines: runnertest.New(shared, 2, engine),
		})
		if err != nil {
			b.Fatal(err)
		}
		services = append(services, service)
	}

	started.Add(2 * servers)
	began, cpuBefore := time.Now(), cpuTime(leader)
	for _, service := range services {
		running.Go(func() {
			defer service.Close()
			if err := service.Run(ctx); err != nil {
				b.Error(err)
			}
		})
	}
	started.Wait()
	awaitRanks(b, admin, 2*servers)
	wall, leaderCPU = time.Since(began), cpuTime(leader)-cpuBefore

	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", leader))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &leaderMiB); err != nil {
		b.Fatal(err)
	}
	if now, err := admin.LeaderQuery(ctx, &mgmtpb.LeaderQueryReq{}); now.GetCurrentLeader() != who.CurrentLeader {
		b.Logf("the joins cost %s its lead: %v, %v", who.CurrentLeader, now, err)
	}
	return wall, leaderCPU, leaderMiB / 1024
}

// cpuTime adds up the scheduler's nanoseconds over a process's threads.
func cpuTime(pid int) (total time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range files {
		var spent time.Duration
		text, _ := os.ReadFile(file)
		if _, err := fmt.Sscan(string(text), &spent); err == nil {
			total += spent
		}
	}
	return total
}

// BenchmarkStart times a new server with two built-in ucx+all engines until both have joined, and fi_info beside it.
func BenchmarkStart(b *testing.B) {
	fiInfo, local := testbed.SystemLibraries(b).Tool(b, "fi_info"), testbed.Local(b)
	certs, transport := certificates(b)
	var ours, yardstick []time.Duration
	for b.Loop() {
		port := testbed.FreePort(b)
		file := testbed.WriteFile(b, "daos_server.yml", transport("server")+fmt.Sprintf(`
port: %d
socket_dir: %s
control_metadata: {path: %[2]s}
provider: ucx+all
engines: [{fabric_iface: lo, fabric_iface_port: %d}, {fabric_iface: lo, fabric_iface_port: %d}]`,
			port, shortDir(b), testbed.FreePort(b), testbed.FreePort(b)))
		admin := eagerClient(b, fmt.Sprint("127.0.0.1:", port), identityOf(b, certs, security.Admin).DialOption())
		began := time.Now()
		server := local.Start(b, testbed.Server(b), "start", "-o", file)
		awaitRanks(b, admin, 2)
		ours = append(ours, time.Since(began))
		server.Signal(b, syscall.SIGTERM)
		server.Wait(b)

		began = time.Now()
		local.Must(b, fiInfo)
		yardstick = append(yardstick, time.Since(began))
	}
	b.ReportMetric(0, "ns/op")
	for unit, times := range map[string][]time.Duration{"median-ms-to-joined": ours, "median-ms-fi_info": yardstick} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds())/1000, unit)
	}
}
