package coordinator

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// BenchmarkTestGrowth is what `dmg network test` itself takes on simulated hosts, against ten times fewer.
// The rounds should be the same, and CPU time and memory at most ten times. Each size runs at most three times.
func BenchmarkTestGrowth(b *testing.B) {
	testbed.Long(b)
	for _, size := range []int{6, 100} {
		b.Run(fmt.Sprint(size, " to ", 10*size), func(b *testing.B) {
			fabrics := [2]*fabric{new(fabric).start(b, size), new(fabric).start(b, 10*size)}
			var costs [2][]cost
			for b.Loop() {
				for i := 0; i < len(fabrics) && len(costs[i]) < 3; i++ {
					costs[i] = append(costs[i], fabrics[i].runDmg(b))
				}
			}
			few, many := medianByCPU(costs[0]), medianByCPU(costs[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(few.rounds), "rounds-few")
			b.ReportMetric(float64(many.rounds), "rounds")
			b.ReportMetric(many.cpuSeconds, "cpu-s")
			b.ReportMetric(many.cpuSeconds/few.cpuSeconds, "ratio-cpu")
			b.ReportMetric(many.peakKiB/1024, "MiB")
			b.ReportMetric(many.peakKiB/few.peakKiB, "ratio-memory")
			b.ReportMetric(10, "ratio-target")
		})
	}
}

type cost struct {
	rounds              int
	cpuSeconds, peakKiB float64
}

func medianByCPU(costs []cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return int(1e6 * (a.cpuSeconds - b.cpuSeconds)) })
	return costs[len(costs)/2]
}

func (f *fabric) runDmg(b *testing.B) cost {
	// A process that Go starts inherits its parent's peak memory, so GNU time starts dmg.
	dmg := exec.Command(testbed.NeedTool(b, "time"), "--format", "%M",
		testbed.Dmg(b), "-i", "-l", f.addresses[0], "network", "test")
	var stderr bytes.Buffer
	dmg.Stderr, dmg.Env = &stderr, []string{"HOME=" + b.TempDir()}
	output, err := dmg.Output()
	if err != nil || !strings.HasPrefix(string(output), fmt.Sprintf("PASSED: all %d ports", rails*len(f.hosts))) {
		b.Fatalf("%v: %.2000s%.2000s", err, output, &stderr)
	}
	c := cost{rounds: f.takeRounds(), cpuSeconds: (dmg.ProcessState.UserTime() + dmg.ProcessState.SystemTime()).Seconds()}
	words := strings.Fields(stderr.String())
	if _, err := fmt.Sscan(words[len(words)-1], &c.peakKiB); err != nil {
		b.Fatal(err)
	}
	return c
}
