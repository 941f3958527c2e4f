package scale

import (
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// timedDmg is a dmg that lacks only the command's own words, and how to get the CPU time of such a command.
type timedDmg struct {
	job
	cpuMs func(*testing.B, job) float64
}

func ownCPU(b *testing.B, j job) float64 { return j.time(b).cpuMs }

var routes = []struct {
	name  string
	usual int // hosts, or interfaces on each
	start func(b *testing.B, size int) timedDmg
}{
	{"direct", 100, func(b *testing.B, hosts int) timedDmg {
		f := fleet{size: hosts, certs: generateCerts(b), facts: readTwoRail(b).numbered}
		return timedDmg{f.start(b).job(), ownCPU}
	}},
	{"direct-to-crowded-hosts", 40, func(b *testing.B, interfaces int) timedDmg {
		crowded := readTwoRail(b).crowded(8, interfaces/10, interfaces*9/10-8)
		f := fleet{size: 100, certs: generateCerts(b), facts: func(int) *host.Facts { return crowded }}
		return timedDmg{f.start(b).job(), ownCPU}
	}},
	{"all", 100, func(b *testing.B, hosts int) timedDmg {
		s := startSystem(b, hosts, generateCerts(b))
		return timedDmg{s.dmg, s.cpuMs}
	}},
	// The hosts' programs are dmg's children, and count as its time. BenchmarkSSH adds OpenSSH.
	{"ssh", 16, func(b *testing.B, hosts int) timedDmg {
		return timedDmg{localLogins(b, withVeths(b, testbed.NewNetwork(b), 2), hosts, ""), ownCPU}
	}},
}

// BenchmarkRoutes is the CPU time of each command by each way to reach hosts, on ten times a usual input against that
// on the usual one.
func BenchmarkRoutes(b *testing.B) {
	for _, route := range routes {
		b.Run(route.name, func(b *testing.B) {
			sizes := []timedDmg{route.start(b, 10*route.usual), route.start(b, route.usual)}
			for _, args := range []string{
				"network scan", "network plan", "network check", "network snapshot", "config generate",
			} {
				b.Run(args, func(b *testing.B) { compareSizes(b, args, sizes) })
			}
		})
	}
}

// answered completes a job of dmg, and runs it once to fill the caches. Its verdict may be any, as long as every
// host answers.
func (j job) answered(b *testing.B, args string) job {
	j = j.with(command{args: args}, "")
	result := j.on.Run(b, j.command...)
	if j.status = result.Status; j.status > 1 || strings.Contains(result.Stderr, "hosts failed") {
		b.Fatalf("%.3000s", result)
	}
	return j
}

func compareSizes(b *testing.B, args string, sizes []timedDmg) {
	if args == "network snapshot" {
		args += " --dir " + b.TempDir()
	}
	var jobs []job
	for _, dmg := range sizes {
		jobs = append(jobs, dmg.answered(b, args))
	}
	times := make([][]float64, len(jobs))
	for b.Loop() {
		for i, j := range jobs {
			times[i] = append(times[i], sizes[i].cpuMs(b, j))
		}
	}
	report(b, "cpu-ms", median(times[0]), median(times[1]), 10)
}
