package acceptance

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// BenchmarkNetworkTest is the wall time of `dmg network test` on six hosts with two rails, against one second of
// ucx_perftest on each of the same pairs and directions in turn. That runs once, and each test at most three times.
func BenchmarkNetworkTest(b *testing.B) {
	var yardstick time.Duration
	for _, c := range []struct {
		stack
		route route
	}{{oldUCX, direct}, {oldUCX, overSSH}, {oldOFI, direct}} {
		b.Run(c.name+"/"+c.route.name, func(b *testing.B) {
			cluster := c.route.prepare(newCluster(b, c.stack, 6, 2), b)
			var got outcome
			var times []time.Duration
			for b.Loop() {
				if len(times) < 3 {
					began := time.Now()
					got = cluster.test(b).requirePass(b)
					times = append(times, time.Since(began))
				}
			}
			if yardstick == 0 {
				yardstick = cluster.perftestInTurn(b, got.Result)
			}
			slices.Sort(times)
			took := times[len(times)/2]
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(len(got.Pairs)), "directions")
			b.ReportMetric(took.Seconds(), "s")
			b.ReportMetric(yardstick.Seconds(), "s-yardstick")
			b.ReportMetric(took.Seconds()/yardstick.Seconds(), "ratio")
			b.ReportMetric(0.2, "ratio-target")
		})
	}
}

// perftestInTurn counts only the time of the tool's client, which is ended after a second: it has no limit of its own.
func (c *cluster) perftestInTurn(b *testing.B, test nettest.Result) (total time.Duration) {
	tool := testbed.SystemLibraries(b).Tool(b, "ucx_perftest")
	for i, pair := range test.Pairs {
		from := port{int(pair.From)/c.rails + 1, int(pair.From)%c.rails + 1}
		to := port{int(pair.To)/c.rails + 1, int(pair.To)%c.rails + 1}
		on := func(p port) *testbed.Host { return c.hosts[p.host-1].With("UCX_TLS=tcp", "UCX_NET_DEVICES="+p.iface()) }
		args := []string{tool, "-p", fmt.Sprint(13337 + i), "-t", "ucp_put_bw", "-s", fmt.Sprint(test.Size), "-n", "1000000"}
		sent := func() int {
			return c.sent(b, from.host, "eth1") + c.sent(b, from.host, "eth2") + c.sent(b, from.host, "lo")
		}

		server := on(to).Start(b, args...)
		on(to).WaitForPort(b, 13337+i)
		before, began := sent(), time.Now()
		client := on(from).Run(b, slices.Concat([]string{"timeout", "-s", "KILL", "1"}, args, []string{to.ip()})...)
		total += time.Since(began)
		_ = syscall.Kill(server.PID, syscall.SIGKILL) // it may have ended with its client
		server.Wait(b)
		if moved := sent() - before; moved < 8*test.Size {
			b.Fatalf("ucx_perftest moved %d bytes from %+v to %+v: %v", moved, from, to, client)
		}
	}
	return total
}
