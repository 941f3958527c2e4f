package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// newSystem starts the first count hosts of a cluster, of which the first few are the replicas.
// The test runs beside others, since it mostly waits.
func newSystem(t *testing.T, count, replicas int) *cluster {
	t.Parallel()
	c := newCluster(t, "provider: builtin+tcp")
	c.list(c.nodes[:replicas], c.nodes...)
	startAll(t, c.nodes[:count]...)
	c.await(t, "joined", c.nodes[:count]...)
	return c
}

// list writes mgmt_svc_replicas for the next start of the nodes.
func (c *cluster) list(replicas []*node, nodes ...*node) {
	var entries []string
	for _, n := range replicas {
		entries = append(entries, "'"+n.addr()+"'")
	}
	for _, n := range nodes {
		n.common = c.transport + "mgmt_svc_replicas: [" + strings.Join(entries, ", ") + "]\n"
	}
}

func startAll(t *testing.T, nodes ...*node) {
	for _, n := range nodes {
		n.start(t)
	}
}

// stopAll also waits for the engines to end.
func stopAll(t *testing.T, signal syscall.Signal, nodes ...*node) {
	t.Helper()
	for _, n := range nodes {
		n.Signal(t, signal)
	}
	for _, n := range nodes {
		n.Wait(t)
		testbed.WaitFor(t, "the engines to end with their server", func() bool { return len(n.running()) == 0 })
	}
}

// must runs a dmg command that has to succeed.
func (c *cluster) must(t *testing.T, command string, wants ...string) {
	t.Helper()
	expectOutput(t, c.withQuorum(t, command), 0, wants...)
}

func (c *cluster) refuses(t *testing.T, command string, wants ...string) {
	t.Helper()
	expectOutput(t, c.withQuorum(t, command), 1, wants...)
}

// withQuorum waits out an election, which can be long on a busy machine. A command without a quorum changes nothing.
func (c *cluster) withQuorum(t *testing.T, command string) (result testbed.Result) {
	t.Helper()
	testbed.WaitFor(t, "a quorum for "+command, func() bool {
		result = c.dmg(t, strings.Fields(command)...)
		return !strings.Contains(result.Stderr, "system-no-quorum")
	})
	return result
}

func (n *node) ms(t *testing.T, args ...string) testbed.Result {
	t.Helper()
	return n.Run(t, slices.Concat([]string{testbed.Server(t), "ms"}, args, []string{"-o", n.config(t)})...)
}

func (n *node) state(elem ...string) string {
	return filepath.Join(n.dir, "railyard", filepath.Join(elem...))
}

// systemID is the one that the node has stored, or empty.
func (n *node) systemID() string {
	var membership struct {
		SystemID string `json:"system_id"`
	}
	text, _ := os.ReadFile(n.state("membership.json"))
	_ = json.Unmarshal(text, &membership)
	return membership.SystemID
}

const stateFiles = "record record.held membership.json"

// backUp copies a stopped node's state to a new folder.
func (n *node) backUp(t *testing.T) string {
	dir := t.TempDir()
	n.Sh(t, fmt.Sprintf(`cd %s; for f in %s; do [ ! -e $f ] || cp -a $f %s; done`, n.state(), stateFiles, dir))
	return dir
}

func (n *node) wipe(t *testing.T) {
	if err := os.RemoveAll(n.state()); err != nil {
		t.Fatal(err)
	}
}

func (n *node) restore(t *testing.T, backup string) {
	n.wipe(t)
	if err := os.CopyFS(n.state(), os.DirFS(backup)); err != nil {
		t.Fatal(err)
	}
}

// move gives each node the IP address of that position.
func (c *cluster) move(t *testing.T, nodes []*node, ips ...string) {
	for i, n := range nodes {
		n.ip = ips[i]
		n.Sh(t, "ip address flush dev eth0; ip address add "+n.ip+"/24 dev eth0")
	}
	c.admin.Must(t, "ip", "neighbour", "flush", "all")
	for _, n := range c.nodes {
		n.Must(t, "ip", "neighbour", "flush", "all")
	}
}

// ranks gives the record as "0=node1:joined ...", or nothing without a quorum.
func (c *cluster) ranks(t *testing.T, flags ...string) string {
	var parts []string
	for _, m := range parseMembers(c.dmg(t, append(flags, "-j", "system", "query")...)) {
		parts = append(parts, fmt.Sprintf("%d=%s:%s", m.Rank, strings.TrimPrefix(m.FaultDomain, "/"), m.State))
	}
	return strings.Join(parts, " ")
}

func (c *cluster) awaitRanks(t *testing.T, want string) {
	t.Helper()
	got := ""
	defer func() {
		if got != want {
			t.Logf("the ranks are %s", got)
		}
	}()
	testbed.WaitFor(t, "the ranks "+want, func() bool {
		got = c.ranks(t)
		return got == want
	})
}

// awaitReplicas waits until these are the replicas, and each has the whole record.
func (c *cluster) awaitReplicas(t *testing.T, replicas ...*node) {
	t.Helper()
	var want []string
	for _, n := range replicas {
		want = append(want, n.addr())
	}
	slices.Sort(want)
	testbed.WaitFor(t, fmt.Sprint("the replicas ", want), func() bool {
		return strings.HasSuffix(c.dmg(t, "system", "leader-query").Stdout, "Replica Set: "+strings.Join(want, ", ")+"\n")
	})
}

// watchEngines returns a check that no engine of the nodes has been started or stopped since.
func watchEngines(t *testing.T, nodes ...*node) (unchanged func()) {
	describe := func() (text string) {
		for _, n := range nodes {
			text += fmt.Sprintln(n.Name, len(n.launches()), "launches, running", n.running())
		}
		return text
	}
	before := describe()
	return func() {
		t.Helper()
		if now := describe(); now != before {
			t.Fatalf("the engines were\n%sand are\n%s", before, now)
		}
	}
}
