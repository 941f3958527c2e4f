package login

import (
	"slices"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// BenchmarkSSH is the wall time of a check of 32 hosts against that of clush running true. Both have a fan-out of 64.
// On a first run the hosts lack the program and the scan cache.
func BenchmarkSSH(b *testing.B) {
	r := newRig(b, 32)
	b.Run("own homes", r.compareWithClush)
	r.shareHome(b)
	b.Run("shared home", r.compareWithClush)
}

func (r *rig) compareWithClush(b *testing.B) {
	clush := r.asUser(testbed.NeedTool(b, "clush"), "-S", "-f", "64", "-w", "node[1-32]", "true")
	check := r.command(b, "-l node[1-32] --fanout 64 network check")
	seconds := func(command []string) float64 {
		began := time.Now()
		r.admin.Must(b, command...)
		return time.Since(began).Seconds()
	}
	var first, cached, yardstick []float64
	for b.Loop() {
		for _, node := range r.nodes {
			node.Must(b, "rm", "-rf", cache)
		}
		first = append(first, seconds(check))
		cached = append(cached, seconds(check))
		yardstick = append(yardstick, seconds(clush))
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(yardstick), "s-yardstick")
	b.ReportMetric(median(first)/median(yardstick), "ratio-first")
	b.ReportMetric(median(cached)/median(yardstick), "ratio-cached")
}
