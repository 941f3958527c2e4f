package render

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// madeUpTraffic is all pairs of hosts with two rails, of which node-bad's ib1 is dead and node-slow uses one.
func madeUpTraffic(t *testing.T, hosts, bad, slow int) Traffic {
	result := nettest.Result{Provider: "ucx+all", Size: 1 << 20}
	for i := range 2 * hosts {
		result.Ranks = append(result.Ranks, nettest.Rank{Rank: state.Rank(i), Host: fmt.Sprintf("node%03d", i/2+1), Interface: fmt.Sprint("ib", i%2)})
	}
	rounds, err := nettest.Rounds(result.Ranks, true)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, p := range slices.Concat(rounds...) {
		from, to := int(p.From/2+1), int(p.To/2+1)
		p.OK, p.Address, p.Transports = true, nettest.NetOnly, []string{"rc_mlx5/mlx5_0:1", "rc_mlx5/mlx5_1:1"}
		p.LatencyUS, p.BandwidthMBs = 1.5, 47000+1000*random.Float64()
		if (from-1)/16 != (to-1)/16 { // another leaf switch
			p.LatencyUS, p.BandwidthMBs = 2, p.BandwidthMBs-5000
		}
		switch dead := state.Rank(2*bad - 1); {
		case from == to:
			p.Address, p.Transports, p.LatencyUS, p.BandwidthMBs = nettest.Full, []string{"sysv/memory"}, 0.4, 15000
		case p.From == dead || p.To == dead:
			p = nettest.Pair{From: p.From, To: p.To, Error: "no answer over the fabric"}
		case from == slow || to == slow:
			p.Transports, p.BandwidthMBs = p.Transports[:1], p.BandwidthMBs/2
		}
		result.Pairs = append(result.Pairs, p)
	}
	result.Conclude()
	return Traffic{Result: result}
}

func TestTrafficText(t *testing.T) {
	var text strings.Builder
	if err := Write(&text, madeUpTraffic(t, 3, 2, 0)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(`
Pairs Address  Transports                        Latency (us) Bandwidth (MB/s)
----- -------  ----------                        ------------ ----------------
3     full     sysv/memory                       0.40         15000
8     net-only rc_mlx5/mlx5_0:1,rc_mlx5/mlx5_1:1 1.50         47697 (47430-47973)

From             To               Result
----             --               ------
0 (node001, ib0) 3 (node002, ib1) failed: no answer over the fabric
3 (node002, ib1) 1 (node001, ib1) failed: no answer over the fabric
3 (node002, ib1) 4 (node003, ib0) failed: no answer over the fabric
5 (node003, ib1) 3 (node002, ib1) failed: no answer over the fabric

Tested 15 pairs of 6 ranks over ucx+all, with messages of 1048576 bytes: 11 passed, 4 failed.
Every failed pair involves node002, ib1 (rank 3).
Next: dmg -l HOSTS network check looks for a cause on the hosts, and dmg system query -v shows the engines.
`[1:], text.String()); diff != "" {
		t.Error(diff)
	}
}
