package endpoint

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// BenchmarkAgainstTheLibrariesOwnTools runs the engines and ucx_perftest or
// fi_pingpong in turn, between two namespaces under one environment, and
// reports the medians. Use -benchtime 9x.
func BenchmarkAgainstTheLibrariesOwnTools(b *testing.B) {
	for _, f := range fabrics[1:] {
		b.Run(f.String(), func(b *testing.B) {
			one, two := twoHosts(b)
			env := f.env(b, "eth0")
			leader, follower := start(b, one, env), start(b, two, env)
			y := yardstick{b, f, one.With(env...), two.With(env...)}
			figures := map[string][]float64{}
			for b.Loop() {
				ours := mustMeet(b, leader, follower, nettest.Defaults)
				latency, bandwidth := y.measure()
				for unit, value := range map[string]float64{
					"µs": ours.LatencyUs, "latency-ratio": ours.LatencyUs / latency,
					"MB/s": ours.BandwidthMbS, "bandwidth-ratio": ours.BandwidthMbS / bandwidth,
				} {
					figures[unit] = append(figures[unit], value)
				}
			}
			b.ReportMetric(0, "ns/op")
			for unit, values := range figures {
				b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
			}
		})
	}
}

// BenchmarkIdle reports what an engine costs after a test, while it waits for the next.
func BenchmarkIdle(b *testing.B) {
	for _, f := range fabrics {
		b.Run(f.String(), func(b *testing.B) {
			one, other := start(b, testbed.Local(b), f.env(b, "lo")), start(b, testbed.Local(b), f.env(b, "lo"))
			mustMeet(b, other, one, nettest.Defaults)
			time.Sleep(500 * time.Millisecond)
			before := cpuTime(b, one)
			for b.Loop() {
				time.Sleep(idleTidying)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*float64(cpuTime(b, one)-before)/float64(b.Elapsed()), "%core")
			b.ReportMetric(float64(sumOf(b, one, "status", `VmRSS:\s+(\d+)`))/1024, "MiB")
			b.ReportMetric(float64(len(one.FullAddress)), "full-bytes")
			b.ReportMetric(float64(len(one.NetAddress)), "net-only-bytes")
		})
	}
}

type yardstick struct {
	b              *testing.B
	fabric         fabric
	client, server *testbed.Host
}

func (y yardstick) measure() (microseconds, megabytesPerSecond float64) {
	size := strconv.Itoa(nettest.Defaults.Size)
	if provider, isOFI := strings.CutPrefix(y.fabric.provider, "ofi+"); isOFI {
		pingpong := []string{"-p", provider, "-d", "eth0", "-e", "rdm", "-m", "tagged"}
		return y.run("fi_pingpong", 47592, 6, append(pingpong, "-S", "8", "-I", "10000")...),
			y.run("fi_pingpong", 47592, 5, append(pingpong, "-S", size, "-I", "500")...)
	}
	const mebibyte = 1.048576 // which ucx_perftest calls MB
	return y.run("ucx_perftest", 13337, 1, "-f", "-t", "tag_lat", "-s", "8", "-n", "5000", "-w", "1000"),
		y.run("ucx_perftest", 13337, 5, "-f", "-t", "tag_bw", "-s", size, "-n", "500", "-w", "50") * mebibyte
}

// run returns a column of the last line that the tool's client prints.
func (y yardstick) run(tool string, port, column int, args ...string) float64 {
	command := append([]string{y.fabric.libraries(y.b).Tool(y.b, tool)}, args...)
	server := y.server.Start(y.b, command...)
	y.server.WaitForPort(y.b, port)
	lines := strings.Split(strings.TrimSpace(y.client.Must(y.b, append(command, "10.0.0.2")...)), "\n")
	server.Wait(y.b)
	value, err := strconv.ParseFloat(strings.Fields(lines[len(lines)-1])[column], 64)
	if err != nil {
		y.b.Fatal(err, lines)
	}
	return value
}
