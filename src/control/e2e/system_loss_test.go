package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// These tests follow the procedures of docs/reference/system.md for each kind of loss.

func TestADamagedReplicaCopiesTheRecord(t *testing.T) {
	c := newSystem(t, 3, 3)
	n, before := c.nodes[0], c.ranks(t)
	stopAll(t, syscall.SIGTERM, n)
	n.Sh(t, "truncate -s 9000 "+n.state("record", "raft.db"))
	n.start(t)
	expectOutput(t, n.Wait(t), 1, "is damaged", "move that folder away")
	n.Must(t, "mv", n.state("record"), n.state("damaged"))
	n.start(t)
	c.awaitReplicas(t, c.nodes[:3]...)
	stopAll(t, syscall.SIGKILL, c.nodes[1]) // the majority now needs the copy
	c.nodes[1].wipe(t)
	c.must(t, "system exclude --ranks 0")
	c.must(t, "system clear-exclude --ranks 0")
	c.nodes[1].start(t)
	c.awaitReplicas(t, c.nodes[:3]...)
	c.must(t, "system start")
	c.awaitRanks(t, before)
}

func TestTwoEmptiedReplicasDoNotEraseTheThird(t *testing.T) {
	c := newSystem(t, 4, 3)
	c.must(t, "system exclude --rank-hosts node4")
	before, id, survivor, member := c.ranks(t), c.nodes[0].systemID(), c.nodes[2], c.nodes[3]
	testbed.WaitFor(t, "the survivor to have the exclusion", func() bool {
		return strings.Count(survivor.ms(t, "status").Stdout, "AdminExcluded") == 2
	})
	expectOutput(t, survivor.ms(t, "status"), 0, "its server is running", id)
	expectOutput(t, survivor.ms(t, "recover"), 1, "stop it first")
	stopAll(t, syscall.SIGKILL, c.nodes[:2]...)
	c.nodes[0].Must(t, "mv", c.nodes[0].state("record"), c.nodes[0].state("damaged"))
	c.nodes[1].wipe(t)
	startAll(t, c.nodes[:2]...)
	c.nodes[1].WaitForOutput(t, "listening")
	expectOutput(t, c.dmg(t, "-l", survivor.ip, "system", "query"), 1,
		"no quorum", "10.0.0.1:10001: its record is missing", "ms recover")
	expectOutput(t, c.nodes[0].ms(t, "status"), 0, "Record: missing")

	stopAll(t, syscall.SIGTERM, survivor)
	expectOutput(t, survivor.ms(t, "recover"), 0, "Replicas: 10.0.0.3:10001 Record", "now the only one")
	survivor.start(t)
	c.awaitRanks(t, before)
	c.must(t, "system replicas add node1")
	c.must(t, "system replicas add node2")
	c.awaitReplicas(t, c.nodes[:3]...)
	if len(member.launches()) != 2 || c.nodes[1].systemID() != id {
		t.Errorf("node4 launched %v, and node2 is in the system %s, not %s", member.launches(), c.nodes[1].systemID(), id)
	}
}

// The two were only cut off. With their old records they would be a majority of the old list.
func TestReplicasThatReturnAfterARecoveryGiveWay(t *testing.T) {
	c := newSystem(t, 4, 3)
	before, survivor, unchanged := c.ranks(t), c.nodes[2], watchEngines(t, c.nodes[3])
	testbed.WaitFor(t, "the survivor to have all ranks", func() bool {
		return strings.Count(survivor.ms(t, "status").Stdout, "Joined ") == 9
	})
	stopAll(t, syscall.SIGKILL, c.nodes[:3]...)
	expectOutput(t, survivor.ms(t, "recover"), 0)
	survivor.start(t)
	c.awaitReplicas(t, survivor)
	startAll(t, c.nodes[:2]...)
	for _, n := range c.nodes[:2] {
		n.WaitForOutput(t, "no longer a replica")
	}
	c.awaitRanks(t, before)
	unchanged()
}

func TestTwoRecordsAreNeverTakenForOne(t *testing.T) {
	c := newSystem(t, 4, 3)
	old, oldID := c.nodes[2:4], c.nodes[0].systemID()
	stopAll(t, syscall.SIGKILL, c.nodes[:4]...)
	c.nodes[0].wipe(t)
	c.nodes[1].wipe(t)
	startAll(t, c.nodes[0], c.nodes[1], c.nodes[4])
	c.await(t, "joined", c.nodes[0], c.nodes[1], c.nodes[4])
	before, unchanged := c.ranks(t), watchEngines(t, c.nodes...)
	startAll(t, old...)
	for _, n := range old {
		n.WaitForOutput(t, "system-changed")
	}
	c.refuses(t, "system query", "system-changed", "node[3-4]", oldID[:8])
	c.refuses(t, "network check --all", "[system-changed]", "were not checked with it: node[3-4]")
	expectOutput(t, old[0].ms(t, "status"), 0, oldID, "/node4")
	if unchanged(); c.ranks(t) != before {
		t.Fatalf("the ranks were %s, and are %s", before, c.ranks(t))
	}

	c.must(t, "system adopt", "node3", "node4")
	c.await(t, "joined", c.nodes...)
	c.awaitReplicas(t, c.nodes[:3]...)
	old[0].Sh(t, "ls "+old[0].state("reset-*", "record", "raft.db"))
}

func TestALostStateFolderIsNoticed(t *testing.T) {
	c := newSystem(t, 3, 1)
	c.must(t, "system exclude --rank-hosts node3")
	replica, before, unchanged := c.nodes[0], c.ranks(t), watchEngines(t, c.nodes[1:3]...)
	stopAll(t, syscall.SIGTERM, replica)
	disk := replica.backUp(t)
	lose := func() {
		replica.wipe(t)
		replica.start(t)
		replica.WaitForOutput(t, "this is a new system")
		testbed.WaitFor(t, "both members to be listed", func() bool {
			return strings.Contains(c.dmg(t, "system", "query").Stderr, "wait to join this one: node[2-3]")
		})
	}
	lose()
	c.refuses(t, "-l 10.0.0.2 network check", "system-changed")
	unchanged()

	// The disk is mounted again.
	stopAll(t, syscall.SIGTERM, replica)
	replica.restore(t, disk)
	replica.start(t)
	c.awaitRanks(t, before)
	c.must(t, "system query")
	unchanged()

	// It is lost for good.
	stopAll(t, syscall.SIGTERM, replica)
	lose()
	c.must(t, "system adopt --rank-hosts node2", "node2")
	c.await(t, "joined", c.nodes[:2]...)
	c.refuses(t, "system query", "wait to join this one: node3;")
	if running := c.nodes[2].running(); len(running) > 0 {
		t.Errorf("the excluded host runs %v", running)
	}
}

func TestMembersRepairARestoredBackup(t *testing.T) {
	c := newSystem(t, 2, 1)
	replica := c.nodes[0]
	stopAll(t, syscall.SIGTERM, replica)
	backup := replica.backUp(t)
	startAll(t, replica, c.nodes[2])
	c.await(t, "joined", c.nodes[:3]...)
	c.must(t, "system exclude --rank-hosts node2")
	before, unchanged := c.ranks(t), watchEngines(t, c.nodes[1])
	stopAll(t, syscall.SIGKILL, replica)
	replica.restore(t, backup)
	replica.start(t)
	c.awaitRanks(t, before)
	unchanged()
}

func TestARestoredBackupGivesNoRankTwice(t *testing.T) {
	for name, c := range map[string]struct{ diskIsLost, ownerRuns bool }{
		"the replica's folder remembers": {},
		"the owner of the ranks runs":    {diskIsLost: true, ownerRuns: true},
	} {
		t.Run(name, func(t *testing.T) {
			system := newSystem(t, 1, 1)
			replica, owner, newcomer := system.nodes[0], system.nodes[1], system.nodes[2]
			stopAll(t, syscall.SIGTERM, replica)
			backup := replica.backUp(t)
			startAll(t, replica, owner)
			system.await(t, "joined", replica, owner)
			stopAll(t, syscall.SIGTERM, replica)
			if !c.ownerRuns {
				stopAll(t, syscall.SIGKILL, owner)
			}
			if c.diskIsLost {
				replica.wipe(t)
			}
			const putBack = "mkdir -pm 700 %s; cd %[1]s; rm -rf %s; cp -a %s/* ."
			replica.Sh(t, fmt.Sprintf(putBack, replica.state(), stateFiles, backup))
			startAll(t, newcomer, replica)
			system.await(t, "joined", newcomer)
			if !c.ownerRuns {
				owner.start(t)
			}
			system.awaitRanks(t, "0=node1:joined 1=node1:joined 2=node2:joined 3=node2:joined 4=node3:joined 5=node3:joined")
		})
	}
}

func TestADeadLeadersRanksNeverPassForJoined(t *testing.T) {
	c := newSystem(t, 4, 3)
	dead := c.leader(t)
	stopAll(t, syscall.SIGKILL, dead)
	result := c.withQuorum(t, "-j system query --not-ok")
	listed := parseMembers(result)
	if result.Status != 1 || len(listed) != 2 || listed[0].Addr != dead.addr() || listed[0].State != "unresponsive" {
		t.Error(result)
	}
}

func TestOnlyAResetLetsAReplicaBeginAnew(t *testing.T) {
	c := newSystem(t, 2, 1)
	n, id := c.nodes[0], c.nodes[0].systemID()
	expectOutput(t, n.ms(t, "reset"), 1, "stop it first")
	stopAll(t, syscall.SIGTERM, n)
	n.Must(t, "mv", n.state("record"), n.state("damaged"))
	expectOutput(t, n.ms(t, "recover"), 1, "holds no whole system record")
	n.start(t)
	n.WaitForOutput(t, "its record is missing")
	stopAll(t, syscall.SIGTERM, n)
	expectOutput(t, n.ms(t, "reset"), 0, "Moved this server's record and membership to "+n.state("reset-"))
	expectOutput(t, n.ms(t, "reset"), 0, "nothing was moved")
	n.Sh(t, "grep "+id+" "+n.state("reset-*", "membership.json"))
	n.start(t)
	n.WaitForOutput(t, "this is a new system")
	c.must(t, "system adopt", "node2")
	c.await(t, "joined", c.nodes[:2]...)
}

func TestTheDefaultStateFolderNeverMovesSilently(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	host := testbed.NewNetwork(t).Host(t, "lone").With("HOME=" + home)
	host.Must(t, "mount", "-t", "tmpfs", "tmpfs", "/var/lib")
	config := testbed.WriteFile(t, "daos_server.yml", "socket_dir: "+shortDir(t)+
		"\nprovider: builtin+tcp\nengines: [{fabric_iface: lo, fabric_iface_port: 31416, command: [/bin/sleep, infinity]}]")
	daosServer := func(args ...string) []string {
		return append(append([]string{testbed.Server(t)}, args...), "-o", config)
	}
	run := func(port string, wants ...string) {
		server := host.Start(t, daosServer("start", "-i", "-p", port)...)
		for _, want := range append(wants, "joined the system") {
			server.WaitForOutput(t, want)
		}
		host.Must(t, testbed.Dmg(t), "-i", "-l", "localhost:"+port, "system", "exclude", "--ranks", "0")
		server.Signal(t, syscall.SIGTERM)
		server.Wait(t)
	}
	run("10001")
	id := strings.Fields(host.Sh(t, `cut -d'"' -f4 /var/lib/railyard/membership.json`))[0]

	host.Must(t, "mount", "-o", "remount,ro", "/var/lib")
	expectOutput(t, host.Run(t, daosServer("start", "-i")...), 1, "/var/lib/railyard", "read-only")
	if entries, _ := os.ReadDir(home); len(entries) > 0 {
		t.Errorf("the home has %v", entries)
	}
	host.Must(t, "mount", "-o", "remount,rw", "/var/lib")

	run("10002", "but /var/lib/railyard has", "this is a new system")
	host.Must(t, daosServer("ms", "reset", "-p", "10002")...)
	host.Sh(t, "cd /var/lib/railyard; mv "+stateFiles+" port-10002")
	run("10002", "system_id="+id)
}

func TestAStopThatMayTakeEffectLaterSaysSo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "provider: builtin+tcp")
	replicas := c.nodes[:3]
	for _, n := range replicas {
		n.Sh(t, fmt.Sprintf("mkdir -m 700 %s; mount -t tmpfs -o size=1m,mode=700 tmpfs %[1]s", n.state()))
	}
	startAll(t, replicas...)
	c.await(t, "joined", replicas...)
	leader := c.leader(t)
	for _, n := range replicas {
		if n != leader {
			n.Run(t, "cp", "/dev/zero", n.state("filler"))
		}
	}
	var result testbed.Result
	testbed.WaitFor(t, "the followers to use up their files' free pages", func() bool {
		result = c.dmg(t, "--timeout", "3s", "system", "start")
		return result.Status != 0
	})
	expectOutput(t, c.dmg(t, "--timeout", "3s", "-l", leader.ip, "system", "stop"), 1, "the outcome is unknown")
}

func TestAnUnconfirmedStopIsShown(t *testing.T) {
	testbed.NeedTool(t, "nft")
	c := newSystem(t, 2, 1)
	heal := cutOff(t, c.nodes[1])
	c.refuses(t, "system stop --rank-hosts node2", "stop not confirmed", "dmg system exclude")
	c.must(t, "system exclude --rank-hosts node2", "ranks", "stop not confirmed, so their engines may still run")
	c.refuses(t, "system query --not-ok", "AdminExcluded", "node2 stop not confirmed")
	heal()
	testbed.WaitFor(t, "the confirmation", func() bool {
		return !strings.Contains(c.dmg(t, "system", "query").Stdout, "not confirmed")
	})
	if running := c.nodes[1].running(); len(running) > 0 {
		t.Errorf("the stop is confirmed, but %v run", running)
	}
}

func TestABackupFromBeforeAChangeOfReplicasNeedsARecovery(t *testing.T) {
	c := newSystem(t, 2, 1)
	replica, before := c.nodes[0], c.ranks(t)
	stopAll(t, syscall.SIGTERM, replica)
	backup := replica.backUp(t)
	replica.start(t)
	c.must(t, "system replicas add node2")
	c.must(t, "system replicas remove node2")
	c.nodes[1].WaitForOutput(t, "no longer a replica")
	stopAll(t, syscall.SIGTERM, replica)
	replica.restore(t, backup)
	replica.start(t)
	c.nodes[1].WaitForOutput(t, "its record is older than")
	stopAll(t, syscall.SIGTERM, replica)
	expectOutput(t, replica.ms(t, "recover"), 0)
	replica.start(t)
	c.awaitRanks(t, before)
}
