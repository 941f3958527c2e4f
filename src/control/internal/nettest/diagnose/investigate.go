package diagnose

import (
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/schedule"
)

// Investigate leads a test through its stages. measure adds a measurement of each pair to the record, and returns
// false if the test was called off.
func Investigate(r *nettest.Record, measure func(stage string, pairs []nettest.Pair) bool) {
	const mostPasses = 8 // each asks for a bounded amount, and three usually settle everything
	running := true
	run := func(stage string, passes int, next func(*nettest.Record) []nettest.Pair) {
		for pass := 0; pass < passes && running; pass++ {
			pairs := next(r)
			if len(pairs) == 0 {
				return
			}
			running = measure(stage, pairs)
		}
	}
	run("Testing ports", 1, schedule.Ports)
	run("Looking for causes", mostPasses, causePairs)
	run("Testing listeners", 1, listenerPairs)
	run("Looking for causes", mostPasses, causePairs)
	run("Testing engines", 1, enginePairs)
	run("Looking for causes", mostPasses, causePairs)
	run("Measuring again alone", 2*mostPasses, speedPairs)
}
