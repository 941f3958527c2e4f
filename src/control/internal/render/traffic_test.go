package render

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

func TestTrafficTextStartsWithTheVerdict(t *testing.T) {
	dead := finding.New(finding.Error, "path-unreachable", "ib1 reaches none of its peers").WithFix("check its cable")
	dead.Hosts = "node2"
	result := nettest.Result{
		Provider: "ucx+all", Size: 1 << 20, Headline: "FAILED: 1 fault.", Findings: finding.List{dead},
		Ranks: []nettest.Rank{{Rank: 0, Host: "node1"}, {Rank: 1, Host: "node2"}},
		Ports: []nettest.PortResult{
			{Host: "node1", Interface: "ib0", OK: true, SendMBs: 24100, ReceiveMBs: 24000, LatencyUS: 1.5},
			{Host: "node2", Interface: "ib0", OK: true, SendMBs: 24000, ReceiveMBs: 24100, LatencyUS: 1.5},
			{Host: "node2", Interface: "ib1", Rail: 1},
		},
		Pairs: []nettest.PairResult{
			{From: 0, To: 1, OK: true, Address: nettest.NetOnly}, {From: 1, To: 0, OK: true, Address: nettest.NetOnly},
		},
		LeftOut: []string{"Not tested: rank 2 on node3 (excluded)."},
	}
	var text strings.Builder
	if err := Write(&text, Traffic{Result: result}); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(`
FAILED: 1 fault.

error: node2: ib1 reaches none of its peers [path-unreachable]
    fix: check its cable

Rail Ports OK Send (MB/s) Receive (MB/s) Latency (us)
---- -------- ----------- -------------- ------------
ib0  2 of 2   24000-24100 24000-24100    1.50
ib1  0 of 1   -           -              -

Tested 1 pair of 2 ranks both ways over ucx+all, with payloads of 1 MiB.
Not tested: rank 2 on node3 (excluded).
`[1:], text.String()); diff != "" {
		t.Error(diff)
	}
}

func TestASlowPairIsNotCountedAsPassed(t *testing.T) {
	pairs := []nettest.PairResult{
		{From: 0, To: 1, OK: true, Slow: true}, {From: 1, To: 0, OK: true},
		{From: 0, To: 2, OK: true, Slow: true}, {From: 2, To: 0, OK: true, Slow: true},
		{From: 1, To: 2, OK: true}, {From: 2, To: 1, OK: true},
	}
	result := nettest.Result{Findings: finding.List{finding.New(finding.Error, nettest.CodeLinkSlow, "it is slow")}}
	if got := (Traffic{Result: result}).tally(pairs); got != ": 1 passed, 2 too slow" {
		t.Error(got)
	}
}
