package scale

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// job is a command to time.
type job struct {
	on      *testbed.Host
	command []string
	runs    int      // in each round
	prepare []string // before each run; may be nil
	status  int      // that it must end with
}

// cost is what one run of a job takes.
type cost struct{ wallMs, cpuMs float64 }

// measure returns the median cost of each job. They take turns, so that a change in the machine's load meets them all.
func measure(b *testing.B, jobs ...job) []cost {
	b.Helper()
	wall, cpu := make([][]float64, len(jobs)), make([][]float64, len(jobs))
	for b.Loop() {
		for i, j := range jobs {
			c := j.time(b)
			wall[i], cpu[i] = append(wall[i], c.wallMs), append(cpu[i], c.cpuMs)
		}
	}
	costs := make([]cost, len(jobs))
	for i := range jobs {
		costs[i] = cost{median(wall[i]), median(cpu[i])}
	}
	return costs
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (j job) time(b *testing.B) cost {
	b.Helper()
	file := filepath.Join(b.TempDir(), "times.json")
	hyperfine := []string{
		testbed.NeedTool(b, "hyperfine"), "--shell=none", "--ignore-failure",
		"--export-json", file, "--runs", fmt.Sprint(max(j.runs, 1)),
	}
	if j.prepare != nil {
		hyperfine = append(hyperfine, "--prepare", shellescape.QuoteCommand(j.prepare))
	}
	j.on.Must(b, append(hyperfine, shellescape.QuoteCommand(j.command))...)
	var times struct {
		Results [1]struct {
			Median, User, System float64
			Statuses             []int `json:"exit_codes"`
		}
	}
	data, err := os.ReadFile(file)
	must(b, err)
	must(b, json.Unmarshal(data, &times))
	r := times.Results[0]
	if !slices.Equal(slices.Compact(r.Statuses), []int{j.status}) {
		b.Fatalf("%v ended with %v; once more: %.2000s", j.command, r.Statuses, j.on.Run(b, j.command...))
	}
	return cost{1000 * r.Median, 1000 * (r.User + r.System)}
}

// peakMiB is the most memory that the job's process, or a child that it waited for, held.
func (j job) peakMiB(b *testing.B) float64 {
	b.Helper()
	if j.prepare != nil {
		j.on.Must(b, j.prepare...)
	}
	result := j.on.Run(b, append([]string{testbed.NeedTool(b, "time"), "--format", "%M"}, j.command...)...)
	expect(b, result, j.status)
	var kib float64
	words := strings.Fields(result.Stderr)
	_, err := fmt.Sscan(words[len(words)-1], &kib)
	must(b, err)
	return kib / 1024
}

// report prints a figure beside its yardstick, with their ratio and the most that the ratio should be.
func report(b *testing.B, unit string, ours, yardstick, target float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, unit)
	b.ReportMetric(yardstick, unit+"-yardstick")
	b.ReportMetric(ours/yardstick, "ratio")
	b.ReportMetric(target, "ratio-target")
}

func reportMemory(b *testing.B, j job, targetMiB float64) {
	b.ReportMetric(j.peakMiB(b), "MiB")
	b.ReportMetric(targetMiB, "MiB-target")
}
