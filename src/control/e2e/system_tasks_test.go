package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// These tests follow the procedures of docs/reference/system.md for each task.

func TestReplicasChangeWithoutARestart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "provider: builtin+tcp")
	n := c.nodes
	c.list(n[:1], n...)
	n[0].common = c.transport // it has no list, and knows itself only by loopback
	startAll(t, n...)
	c.await(t, "joined", n[1:]...)
	testbed.WaitFor(t, "the first host's engines", func() bool { return strings.Count(c.ranks(t), "joined") == 10 })
	before, unchanged := c.ranks(t), watchEngines(t, n...)

	c.refuses(t, "system replicas remove node1", "is the only replica")
	c.must(t, "system replicas add node2")
	c.must(t, "system replicas add 10.0.0.3")
	c.must(t, "system replicas add node3")
	c.awaitReplicas(t, n[:3]...)
	n[0].WaitForOutput(t, `msg="asked to add a replica" caller="admin at 10.0.0.100:`)
	c.must(t, "system replicas add node4")
	c.must(t, "system replicas remove node1", "Replica Set: 10.0.0.2:10001, 10.0.0.3:10001, 10.0.0.4:10001")
	c.refuses(t, "system replicas remove node1", "node1 is not a replica")
	c.must(t, "system replicas remove node2")
	c.must(t, "system replicas remove node3")
	c.awaitReplicas(t, n[3])
	c.awaitRanks(t, before)
	unchanged()

	// The only replica that any config names is gone.
	n[4].Sh(t, "until [ $(grep -o '\"voter\"' "+n[4].state("membership.json")+" | wc -l) = 1 ]; do sleep 0.1; done")
	stopAll(t, syscall.SIGTERM, n[0], n[4])
	n[4].start(t)
	c.await(t, "joined", n[4])
}

func TestAChangeThatWouldLoseTheQuorumIsRefused(t *testing.T) {
	c := newSystem(t, 3, 3)
	stopAll(t, syscall.SIGKILL, c.nodes[2])
	c.refuses(t, "system replicas remove node1", "would lose its quorum")
	c.refuses(t, "system replicas add node4", "no running server of this system is on node4")
	expectOutput(t, c.dmg(t, "system", "replicas", "add", "node[4-5]"), 2, "one at a time")
	c.must(t, "system replicas remove node3")
	c.awaitReplicas(t, c.nodes[:2]...)
}

func TestRetiringAHost(t *testing.T) {
	c := newSystem(t, 1, 1)
	retired, next := c.nodes[1], c.nodes[2]
	retired.start(t)
	c.await(t, "joined", retired)
	c.refuses(t, "system remove --ranks 1-3", "nothing was removed: ranks 1-3 are neither stopped nor excluded")
	c.must(t, "system exclude --rank-hosts node2")
	stopAll(t, syscall.SIGTERM, retired)
	c.must(t, "system remove --rank-hosts node2", "[2-3] remove OK")
	c.refuses(t, "system query --ranks 1-3", "non-existent ranks 2-3")
	next.start(t)
	c.await(t, "joined", next)
	retired.start(t)
	c.awaitRanks(t, "0=node1:joined 1=node1:joined 4=node3:joined 5=node3:joined 6=node2:joined 7=node2:joined")
}

func TestServersKeepTheirRanksAtOtherAddresses(t *testing.T) {
	c := newSystem(t, 3, 1)
	c.must(t, "system exclude --rank-hosts node3")
	before, pair := c.ranks(t), c.nodes[1:3]
	stopAll(t, syscall.SIGTERM, pair...)
	c.move(t, pair, pair[1].ip, pair[0].ip)
	startAll(t, pair...)
	c.await(t, "joined", pair[0])
	c.await(t, "adminexcluded", pair[1])

	unchanged := watchEngines(t, c.nodes...)
	c.move(t, pair[:1], "10.0.0.42") // while it runs
	c.await(t, "joined", pair[0])
	c.awaitRanks(t, before)
	unchanged()
}

func TestAllReplicasChangeTheirPort(t *testing.T) {
	c := newSystem(t, 3, 3)
	before, replicas := c.ranks(t), c.nodes[:3]
	stopAll(t, syscall.SIGTERM, replicas...)
	for _, n := range replicas {
		n.port++
	}
	c.list(replicas, replicas...)
	c.control = testbed.WriteFile(t, "daos_control.yml",
		strings.ReplaceAll(c.transport, "/server.", "/admin.")+"hostlist: ['10.0.0.[1-3]:10002']\n")
	startAll(t, replicas...)
	c.awaitRanks(t, before)
	c.awaitReplicas(t, replicas...)
}

// cloneOf starts a server with a copy of a state folder, on another host and port.
func cloneOf(t *testing.T, backup string, on *node) *node {
	clone := *on
	clone.port, clone.dir = controlPort+1, shortDir(t)
	clone.restore(t, backup)
	clone.start(t)
	return &clone
}

func TestACloneIsRefused(t *testing.T) {
	c := newSystem(t, 2, 1)
	stopAll(t, syscall.SIGTERM, c.nodes[:2]...)
	backups := []string{c.nodes[0].backUp(t), c.nodes[1].backUp(t)}
	startAll(t, c.nodes[:2]...)
	c.await(t, "joined", c.nodes[:2]...)
	before, unchanged := c.ranks(t), watchEngines(t, c.nodes...)
	for i, backup := range backups {
		clone := cloneOf(t, backup, c.nodes[2+i])
		clone.WaitForOutput(t, "server-clone: this server is refused as a clone: the running server at "+c.nodes[i].addr())
		stopAll(t, syscall.SIGTERM, clone)
		if unchanged(); len(clone.launches()) > 0 || c.ranks(t) != before {
			t.Fatalf("the clone launched %v, and the ranks are %s", clone.launches(), c.ranks(t))
		}
		expectOutput(t, clone.ms(t, "reset"), 0)
		clone.start(t)
		c.await(t, "joined", clone)
		before = c.ranks(t)
	}
}

func TestACopyOfTheOnlyReplicaWaitsUntilItIsListed(t *testing.T) {
	c := newSystem(t, 1, 1)
	original, other := c.nodes[0], c.nodes[1]
	stopAll(t, syscall.SIGTERM, original)
	other.restore(t, original.backUp(t))
	for range 2 {
		other.start(t)
		other.WaitForOutput(t, "its state folder is a copy of that of the only replica, "+original.addr())
		stopAll(t, syscall.SIGTERM, other)
	}
	if launches := other.launches(); len(launches) > 0 {
		t.Fatalf("the copy launched %v", launches)
	}
	c.list([]*node{other}, other)
	other.start(t)
	c.awaitRanks(t, "0=node2:joined 1=node2:joined")

	// The folder itself may change its address, whatever the config says.
	stopAll(t, syscall.SIGTERM, other)
	c.move(t, []*node{other, c.nodes[2]}, c.nodes[2].ip, "10.0.0.42")
	other.start(t)
	c.await(t, "joined", other)

	// A recovery also says that this copy is the one to go on with.
	stopAll(t, syscall.SIGTERM, other)
	c.nodes[3].restore(t, other.backUp(t))
	expectOutput(t, c.nodes[3].ms(t, "recover"), 0)
	c.nodes[3].start(t)
	c.awaitRanks(t, "0=node4:joined 1=node4:joined")
}

func TestAMemberStaysInOneOfTwoSystems(t *testing.T) {
	c := newSystem(t, 1, 1)
	other, torn := c.nodes[1], c.nodes[2]
	c.list([]*node{other}, other)
	other.start(t)
	other.WaitForOutput(t, "joined the system")
	c.list(c.nodes[:2], torn)
	first := ""
	for range 8 {
		torn.start(t)
		torn.WaitForOutput(t, "joined the system")
		if first == "" {
			first = torn.systemID()
		}
		stopAll(t, syscall.SIGTERM, torn)
	}
	both := c.ranks(t, "-l", "10.0.0.1") + c.ranks(t, "-l", "10.0.0.2")
	if strings.Count(both, "node3") != 2 || torn.systemID() != first {
		t.Errorf("the two systems have %s", both)
	}
}

func TestEqualHostNamesAreNamed(t *testing.T) {
	c := newSystem(t, 2, 1)
	twin := c.nodes[2]
	twin.Sh(t, "echo node2 >/proc/sys/kernel/hostname")
	twin.start(t)
	c.await(t, "joined", twin)
	const warning = "the hosts 10.0.0.2, 10.0.0.3 all have the name node2"
	c.must(t, "system query", warning)
	c.must(t, "-l 10.0.0.1 network check", warning)
	c.refuses(t, "system stop --rank-hosts node2", warning)
	c.must(t, "system stop --rank-hosts 10.0.0.3", "[4-5] stop OK")
}

// A member loses its address, and a host without state gets it before the member has another.
func TestANewHostDoesNotTakeTheRanksOfALiveMember(t *testing.T) {
	c := newSystem(t, 2, 1)
	member, newcomer, unchanged := c.nodes[1], c.nodes[2], watchEngines(t, c.nodes[1])
	c.move(t, c.nodes[1:3], "10.0.0.42", member.ip)
	newcomer.start(t)
	c.await(t, "joined", c.nodes[:3]...)
	unchanged()
}
