package render

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// madeUpResult is a healthy fabric. Each host has one engine, which sends to the next host and to no other.
func madeUpResult(hosts, rails int) nettest.Result {
	result := nettest.Result{
		System: "daos_server", Provider: "ucx+all", Size: 1 << 20, Headline: "No fault was found.",
		Date: time.Date(2027, 1, 4, 9, 30, 0, 0, time.UTC),
	}
	random := rand.New(rand.NewPCG(1, 2))
	bandwidth := func() float64 { return 23500 + 900*random.Float64() }
	for i := range hosts {
		name := fmt.Sprint("node", i+1)
		result.Ranks = append(result.Ranks, nettest.Rank{Rank: state.Rank(i), Host: name, Interface: "ib0"})
		result.Pairs = append(result.Pairs, nettest.PairResult{
			From: state.Rank(i), To: state.Rank((i + 1) % hosts), OK: true,
			BandwidthMBs: float64(rails) * bandwidth(), LatencyUS: 1.6, Transports: []string{"rc_mlx5/mlx5_0:1"},
		})
		for rail := range rails {
			result.Ports = append(result.Ports, nettest.PortResult{
				Host: name, Interface: fmt.Sprint("ib", rail), Device: fmt.Sprintf("mlx5_%d:1", rail), Rail: rail,
				OK: true, SendMBs: bandwidth(), ReceiveMBs: bandwidth(), LatencyUS: 1.5 + random.Float64()/4,
			})
		}
	}
	return result
}

// faultyResult has one dead port, one that is slow to send, and one that counts errors.
func faultyResult(hosts, rails int) nettest.Result {
	result := madeUpResult(hosts, rails)
	result.Headline = "The fabric has 2 faults."
	result.LeftOut = []string{"Not tested: rank 9999 on spare (excluded)."}
	blame := func(host, rail int, f finding.Finding) *nettest.PortResult {
		port := &result.Ports[host*rails+rail]
		port.OK = f.Severity != finding.Error
		port.Code = f.Code
		f.Hosts, f.Interface = port.Host, port.Interface
		result.Findings.Add(f)
		return port
	}
	dead := blame(hosts/4, 1, finding.New(finding.Error, "path-unreachable", "ib1 reaches none of its peers").
		WithFix("check its cable and its switch port"))
	dead.SendMBs, dead.ReceiveMBs, dead.LatencyUS = 0, 0, 0
	blame(hosts/2, 0, finding.New(finding.Error, "link-slow", "ib0 sends at half the rate of its equals").
		WithFix("check the width of its link and of its PCIe slot")).SendMBs /= 2
	blame(hosts-1, 1, finding.New(finding.Warning, "link-errors", "symbol_error rose by 3 during the test").
		WithFix("reseat its cable"))
	pair := &result.Pairs[hosts/4]
	*pair = nettest.PairResult{From: pair.From, To: pair.To, Error: "no answer over the fabric"}
	return result
}

// reportOf checks that the page has each text. With -artifacts it also keeps the page, to be looked at.
func reportOf(t *testing.T, result nettest.Result, wants ...string) string {
	t.Helper()
	var page strings.Builder
	if err := (Traffic{Result: result}).WriteReport(&page); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(t.ArtifactDir(), "report.html"), []byte(page.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	return page.String()
}

func TestReportOf4Hosts(t *testing.T) {
	page := reportOf(t, faultyResult(4, 2), "2027-01-04 09:30:00 UTC", "of daos_server", `"box failed">The fabric has`,
		"ib1 reaches none of its peers", "check its cable", "4 hosts, 8 ports", "3 of 4", "rank 9999")
	for part, want := range map[string]int{
		"port failed":                 2,
		"port warned":                 1,
		"port passed":                 5,
		"<small>not measured</small>": 2,
		`<td class="passed"`:          3, // and none for the directions back, which were not measured
		`<td class="failed"`:          1,
	} {
		if got := strings.Count(page, part); got != want {
			t.Errorf("%q is there %d times, want %d", part, got, want)
		}
	}
}

func TestReportOf1024Hosts(t *testing.T) {
	page := reportOf(t, faultyResult(1024, 8), "node1 – node32", "node993 – node1024",
		`class="failed" title="node257 ib1: path-unreachable"`, `class="warned" title="node1024 ib1: link-errors, sends`)
	if squares := strings.Count(page, ` title="node`); squares != 8192 || len(page) > 1<<20 {
		t.Errorf("%d squares in %d bytes; want one for each port, and few enough bytes to mail", squares, len(page))
	}
}

func TestTheVerdictsColour(t *testing.T) {
	warning := madeUpResult(2, 1)
	warning.Findings.Add(finding.New(finding.Warning, "test-inconclusive", "the hosts were busy"))
	for name, c := range map[string]struct {
		result nettest.Result
		want   outcome
	}{
		"healthy":            {madeUpResult(2, 1), passed},
		"inconclusive":       {warning, warned},
		"a replica left out": {nettest.Result{Unjoined: []string{"node3"}}, warned},
		"interrupted":        {nettest.Result{Interrupted: true}, failed},
		"nothing measured":   {nettest.Result{Findings: finding.List{{Severity: finding.Error}}}, failed},
	} {
		t.Run(name, func(t *testing.T) { reportOf(t, c.result, fmt.Sprintf(`id="verdict" class="box %s"`, c.want)) })
	}
}

func TestReportKeepsTextAsText(t *testing.T) {
	const markup = `"><img src=x>{{.}}`
	for _, hosts := range []int{4, 2 * tableHosts} {
		result := faultyResult(hosts, 2)
		result.System, result.Headline, result.Findings[0].Fix = markup, markup, markup
		result.Ports[3].Host, result.Ports[3].Code = markup, markup
		result.Ranks[0].Host, result.Pairs[hosts/4].Error, result.LeftOut = markup, markup, []string{markup}
		if page := reportOf(t, result, "&lt;img src=x&gt;{{.}}"); strings.Contains(page, "<img") {
			t.Error(page)
		}
	}
}
