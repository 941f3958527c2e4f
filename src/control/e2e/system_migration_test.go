package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var newRecords = flag.Bool("new-records", false, "have the programs of release 0.1.0 write testdata/format1 again")

// releasedRanks is what release 0.1.0 was made to record.
const releasedRanks = "0=node1:joined 1=node1:joined 2=node2:joined 3=node2:adminexcluded 4=node3:joined " +
	"5=node3:joined 6=node4:adminexcluded 7=node4:adminexcluded 8=node5:joined 9=node5:joined"

func (n *node) startReleased(t *testing.T, programs string) {
	n.Process = n.Start(t, filepath.Join(programs, "daos_server"), "start", "-o", n.config(t))
}

// releasedSystem runs release 0.1.0 until it has releasedRanks.
func releasedSystem(t *testing.T, replicas int) *cluster {
	programs := os.Getenv("RAILYARD_TEST_RELEASED")
	if programs == "" {
		t.Skip("needs RAILYARD_TEST_RELEASED, the folder with the programs of release 0.1.0")
	}
	c := newCluster(t, "provider: builtin+tcp")
	c.list(c.nodes[:replicas], c.nodes...)
	// A replica without engines first, so that the ranks are given in the order of the hosts.
	var helper *testbed.Process
	if second := c.nodes[1]; replicas > 1 {
		config := fmt.Sprintf("%ssocket_dir: %s\ncontrol_metadata: {path: %[2]s}", second.common, second.dir)
		helper = second.Start(t, filepath.Join(programs, "daos_server"), "start", "-o",
			testbed.WriteFile(t, "daos_server.yml", config))
	}
	for i, n := range c.nodes {
		if i == 1 && helper != nil {
			helper.Signal(t, syscall.SIGTERM)
			helper.Wait(t)
		}
		n.startReleased(t, programs)
		testbed.WaitFor(t, "its ranks", func() bool { return strings.Count(c.ranks(t), n.Name) == 2 })
	}
	c.admin.Must(t, filepath.Join(programs, "dmg"), "-o", c.control, "system", "exclude", "--ranks", "3,6-7")
	c.awaitRanks(t, releasedRanks)
	return c
}

func eachReplicaCount(t *testing.T, test func(t *testing.T, replicas int, records string)) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			t.Parallel()
			test(t, replicas, fmt.Sprintf("testdata/format1/%d-replicas", replicas))
		})
	}
}

// The servers are upgraded one after another, as the changelog says.
func TestUpgradeOfARunningSystem(t *testing.T) {
	eachReplicaCount(t, func(t *testing.T, replicas int, records string) {
		c := releasedSystem(t, replicas)
		if *newRecords {
			stopAll(t, syscall.SIGKILL, c.nodes...)
			for _, n := range c.nodes[:replicas] {
				if err := os.CopyFS(filepath.Join(records, n.Name), os.DirFS(n.backUp(t))); err != nil {
					t.Fatal(err)
				}
			}
			return
		}
		for i, n := range c.nodes {
			n.restart(t, n.settings)
			if i == replicas-1 {
				c.nodes[4].WaitForOutput(t, "cannot work together: run the same release on all servers")
			}
		}
		c.awaitRanks(t, releasedRanks)
	})
}

// The servers are killed again and again while they migrate the records that release 0.1.0 wrote.
func TestRecordsOfFormat1(t *testing.T) {
	eachReplicaCount(t, func(t *testing.T, count int, records string) {
		c := newCluster(t, "provider: builtin+tcp")
		replicas := c.nodes[:count]
		c.list(replicas, c.nodes...)
		for _, n := range replicas {
			n.restore(t, filepath.Join(records, n.Name))
		}
		_, id, _ := strings.Cut(replicas[0].ms(t, "status").Stdout, "System id:")
		id = strings.Fields(id)[0]

		random := rand.New(rand.NewPCG(1, 1))
		for round := range 6 {
			startAll(t, replicas...)
			replicas[random.IntN(count)].WaitForOutput(t, "listening")
			time.Sleep(time.Duration(random.IntN(1000<<round)) * time.Microsecond)
			stopAll(t, syscall.SIGKILL, replicas...)
		}
		startAll(t, c.nodes...)
		c.awaitRanks(t, releasedRanks)
		c.must(t, "-j system query", `"system_id": "`+id)
		for _, n := range c.nodes {
			testbed.WaitFor(t, n.Name+" to store the id", func() bool { return n.systemID() == id })
		}
		if launches := c.nodes[3].launches(); len(launches) > 0 {
			t.Errorf("the excluded host launched %v", launches)
		}
		c.must(t, "system replicas add node5") // it replays the entries of format 1
		c.must(t, "system replicas remove node1")
		c.awaitRanks(t, releasedRanks)
	})
}
