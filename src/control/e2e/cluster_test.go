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

// cluster is five namespace hosts under TLS. The first three are the replicas, and dmg has a host of its own.
type cluster struct {
	nodes     []*node
	admin     *testbed.Host
	control   string // dmg's config
	network   *testbed.Network
	transport string // of a server
}

// node is a server whose two engines only note their rank and sleep.
type node struct {
	*testbed.Host
	*testbed.Process
	ip, dir  string
	port     int
	common   string // the part of its config that says which system it is in
	settings string // and the part that is in the contract; a last line "engine: KEY: VALUE" goes into each engine
}

func (n *node) addr() string { return fmt.Sprint(n.ip, ":", n.port) }

// shortDir is a temporary folder in which a socket's path stays under the kernel's limit.
func shortDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir puts the test's name in the path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// certificates makes a set, and returns the transport_config of each role.
func certificates(t testing.TB) (dir string, transport func(role string) string) {
	dir = t.TempDir()
	testbed.Local(t).Must(t, testbed.Server(t), "certs", "generate", "--dir", dir)
	return dir, func(role string) string {
		const format = "transport_config: {ca_cert: %[1]s/daosCA.crt, cert: %[1]s/%[2]s.crt, key: %[1]s/%[2]s.key}\n"
		return fmt.Sprintf(format, dir, role)
	}
}

func newCluster(t *testing.T, settings string) *cluster {
	network := testbed.NewNetwork(t)
	_, transport := certificates(t)
	c := &cluster{network: network, transport: transport("server"), admin: network.Host(t, "admin")}
	c.control = testbed.WriteFile(t, "daos_control.yml", transport("admin")+"hostlist: ['10.0.0.[1-5]']\n")
	network.Plug(t, c.admin, "eth0", "switch", "10.0.0.100/24")
	for i := 1; i <= 5; i++ {
		n := &node{
			Host: network.Host(t, fmt.Sprint("node", i)), ip: fmt.Sprint("10.0.0.", i), port: controlPort, dir: shortDir(t),
			settings: settings,
		}
		network.Plug(t, n.Host, "eth0", "switch", n.ip+"/24")
		c.nodes = append(c.nodes, n)
	}
	c.list(c.nodes[:3], c.nodes...)
	return c
}

func (n *node) config(t *testing.T) string {
	top, inEngine, _ := strings.Cut(n.settings, "\nengine:")
	engine := func(index int) string {
		return fmt.Sprintf(`
  - fabric_iface: eth0
    command: [/bin/sh, -c, 'echo %d $RAILYARD_RANK $$ >>%s/launches; RUN=%[2]s/$$/%[1]d exec /bin/sleep infinity']
   %[3]s`, index, n.dir, inEngine)
	}
	own := fmt.Sprintf("\nport: %d\nsocket_dir: %s\ncontrol_metadata: {path: %[2]s}\n", n.port, n.dir)
	return testbed.WriteFile(t, "daos_server.yml", n.common+top+own+"engines:"+engine(0)+engine(1))
}

func (n *node) start(t *testing.T) {
	n.Process = n.Start(t, testbed.Server(t), "start", "-o", n.config(t))
}

func (n *node) stop(t *testing.T, signal syscall.Signal) {
	t.Helper()
	n.Signal(t, signal)
	if result := n.Wait(t); signal == syscall.SIGTERM && result.Status != 0 {
		t.Fatal(result)
	}
}

// restart starts the server again with other settings.
func (n *node) restart(t *testing.T, settings string) {
	t.Helper()
	n.stop(t, syscall.SIGTERM)
	n.settings = settings
	n.start(t)
}

// launch is one start of an engine, as the engine saw it.
type launch struct{ index, rank, pid int }

func (n *node) launches() (all []launch) {
	text, _ := os.ReadFile(filepath.Join(n.dir, "launches")) // there is none before the first
	for line := range strings.Lines(string(text)) {
		var l launch
		if _, err := fmt.Sscan(line, &l.index, &l.rank, &l.pid); err == nil {
			all = append(all, l)
		}
	}
	return all
}

// running lists the launches whose process is still there. A long test sees process ids used again.
func (n *node) running() (alive []launch) {
	for _, l := range n.launches() {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", l.pid))
		if strings.Contains(string(environment), fmt.Sprintf("RUN=%s/%d/%d", n.dir, l.pid, l.index)) {
			alive = append(slices.DeleteFunc(alive, func(older launch) bool { return older.pid == l.pid }), l)
		}
	}
	return alive
}

func (c *cluster) dmg(t *testing.T, args ...string) testbed.Result {
	t.Helper()
	return c.admin.Run(t, append([]string{testbed.Dmg(t), "-o", c.control}, args...)...)
}

type systemMember struct {
	Addr, State, Info, UUID string
	Rank                    int
	FaultDomain             string `json:"fault_domain"`
}

func parseMembers(result testbed.Result) []systemMember {
	var document struct {
		Response struct{ Members []systemMember }
	}
	_ = json.Unmarshal([]byte(result.Stdout), &document) // a failed query has no members
	return document.Response.Members
}

// await waits until both ranks of each of the nodes are in the state, and returns all members.
func (c *cluster) await(t *testing.T, state string, nodes ...*node) (members []systemMember) {
	t.Helper()
	testbed.WaitFor(t, fmt.Sprintf("%d servers to be %s", len(nodes), state), func() bool {
		members = parseMembers(c.dmg(t, "-j", "system", "query"))
		count := map[string]int{}
		for _, m := range members {
			count[m.Addr+m.State]++
		}
		return !slices.ContainsFunc(nodes, func(n *node) bool {
			return count[n.addr()+state] != 2 || state == "joined" && len(n.running()) != 2
		})
	})
	return members
}

func expectOutput(t *testing.T, result testbed.Result, status int, wants ...string) {
	t.Helper()
	text := strings.Join(strings.Fields(result.Stdout+result.Stderr), " ")
	missing := func(want string) bool { return !strings.Contains(text, want) }
	if result.Status != status || slices.ContainsFunc(wants, missing) {
		t.Fatalf("want status %d and %q, got %v", status, wants, result)
	}
}
