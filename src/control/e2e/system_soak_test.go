package e2e

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var (
	soakRounds = flag.Int("rounds", 4, "how many faults each soak of the system causes")
	soakSeed   = flag.Uint64("seed", 1, "the seed of those soaks")
)

// In each round new servers join while a fault strikes.
// A rank counts as acknowledged once an engine was started with it.
func TestRanksSurviveFaults(t *testing.T) {
	testbed.NeedTool(t, "nft")
	c := newCluster(t, "provider: builtin+tcp")
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	for _, n := range c.nodes {
		n.start(t)
	}
	c.await(t, "joined", c.nodes...)
	everyone := slices.Clone(c.nodes)

	for round := range *soakRounds {
		leader, engines := c.leader(t), map[*node][]launch{}
		for _, n := range c.nodes {
			engines[n] = n.running()
		}
		var newcomers []*node
		for range 3 {
			n := *c.nodes[3+random.IntN(2)]
			n.port, n.dir = controlPort+len(everyone), shortDir(t)
			newcomers, everyone = append(newcomers, &n), append(everyone, &n)
		}
		live := slices.Concat(c.nodes, newcomers)
		for _, n := range newcomers {
			n.start(t)
		}
		newcomers[random.IntN(3)].WaitForOutput(t, "listening")
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)

		var killed []*node
		switch round % 4 {
		case 0:
			killed = []*node{leader}
			leader.stop(t, syscall.SIGKILL)
			c.await(t, "joined", newcomers...)
		case 1:
			victim := []*node{leader, c.nodes[random.IntN(3)]}[random.IntN(2)]
			heal := cutOff(t, victim)
			c.await(t, "joined", newcomers...)
			heal()
		case 2:
			killed = live
			for _, i := range random.Perm(len(live)) {
				live[i].Signal(t, syscall.SIGKILL)
			}
		case 3:
			spared := random.IntN(3)
			healFirst, healSecond := cutOff(t, c.nodes[(spared+1)%3]), cutOff(t, c.nodes[(spared+2)%3])
			expectOutput(t, c.dmg(t, "--timeout", "5s", "-l", c.nodes[3].ip, "system", "query"), 1, "no quorum")
			healFirst()
			healSecond()
		}
		for _, n := range killed {
			n.Wait(t)
			testbed.WaitFor(t, "the engines to end with their server", func() bool { return len(n.running()) == 0 })
			delete(engines, n)
			n.start(t)
		}

		members := c.await(t, "joined", live...)
		for n, before := range engines {
			if now := n.running(); !slices.Equal(before, now) {
				t.Fatalf("round %d: the engines of %s were %v, and are %v", round, n.addr(), before, now)
			}
		}
		checkRanks(t, members, everyone)
		for _, n := range newcomers {
			n.stop(t, syscall.SIGTERM)
		}
		t.Logf("round %d: %d ranks stand", round, len(members))
	}
}

// checkRanks holds the record against every rank that an engine was ever given.
func checkRanks(t *testing.T, members []systemMember, nodes []*node) {
	t.Helper()
	if len(members) != 2*len(nodes) {
		t.Fatalf("%d servers have the ranks %v", len(nodes), members)
	}
	for _, n := range nodes {
		var ranks []int
		for _, m := range members {
			if m.Addr == n.addr() {
				ranks = append(ranks, m.Rank)
			}
		}
		for _, l := range n.launches() {
			if len(ranks) != 2 || ranks[l.index] != l.rank {
				t.Fatalf("engine %d of %s was given rank %d, but the record has %v", l.index, n.addr(), l.rank, ranks)
			}
		}
	}
}

func (c *cluster) leader(t *testing.T) (leader *node) {
	testbed.WaitFor(t, "a leader", func() bool {
		var document struct {
			Response struct {
				Leader string `json:"current_leader"`
			}
		}
		_ = json.Unmarshal([]byte(c.dmg(t, "-j", "system", "leader-query").Stdout), &document)
		for _, n := range c.nodes {
			if n.addr() == document.Response.Leader {
				leader = n
			}
		}
		return leader != nil
	})
	return leader
}

// cutOff drops all of a host's packets.
func cutOff(t *testing.T, n *node) (heal func()) {
	n.Must(t, "nft", `table inet cut {
		chain in { type filter hook input priority 0; iifname "eth0" drop; }
		chain out { type filter hook output priority 0; oifname "eth0" drop; }
	}`)
	return func() { n.Must(t, "nft", "delete table inet cut") }
}
