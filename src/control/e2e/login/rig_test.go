// Package login tests `dmg --ssh` against real OpenSSH, with an sshd in each namespace and an ordinary user.
package login

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const (
	home  = testbed.Home
	cache = home + "/.cache/railyard"
)

// rig is a login node and hosts node1, node2 and so on, each with a management port and two rails.
type rig struct {
	network *testbed.Network
	logins  *testbed.Logins
	admin   *testbed.Host
	nodes   []*testbed.Host // nodes[0] is node1
	uid     int             // of the users, and of no other process on this machine
}

func newRig(t testing.TB, size int) *rig {
	t.Helper()
	testbed.Long(t)
	testbed.NeedTool(t, "csh")
	r := &rig{network: testbed.NewNetwork(t)}
	r.logins = testbed.NewLogins(t, "192.168.0.", size+1) // the last is for a test's own use
	r.uid = r.logins.UID
	r.admin = r.addHost(t, "admin", 250)
	r.logins.AddClient(t, r.admin)
	for n := 1; n <= size; n++ {
		node := r.addHost(t, fmt.Sprint("node", n), n)
		r.network.Plug(t, node, "rail0", "switch0", fmt.Sprintf("10.0.0.%d/24", n))
		r.network.Plug(t, node, "rail1", "switch1", fmt.Sprintf("10.0.1.%d/24", n))
		r.logins.AddNode(t, node)
		r.nodes = append(r.nodes, node)
	}
	return r
}

func (r *rig) addHost(t testing.TB, name string, number int) *testbed.Host {
	t.Helper()
	h := r.network.Host(t, name)
	r.network.Plug(t, h, "mgmt0", "management", fmt.Sprintf("192.168.0.%d/24", number))
	return h
}

// shareHome gives all nodes one empty home.
func (r *rig) shareHome(t testing.TB) {
	t.Helper()
	shared := t.TempDir()
	for _, node := range r.nodes {
		node.Sh(t, fmt.Sprintf("mount --bind %s %s; chown tester %[2]s", shared, home))
	}
}

// asUser is a command line that runs in the ordinary user's home.
func (r *rig) asUser(command ...string) []string { return r.logins.AsUser(command...) }

// command is the command line of `dmg --ssh`, with more words.
func (r *rig) command(t testing.TB, words string) []string {
	return r.asUser(slices.Concat([]string{testbed.Dmg(t), "--ssh"}, strings.Fields(words))...)
}

func (r *rig) dmg(t testing.TB, words string) testbed.Result {
	t.Helper()
	return r.admin.Run(t, r.command(t, words)...)
}

var put = testbed.Put

// processes lists the command lines of the ordinary user on all hosts.
func (r *rig) processes(t testing.TB) string {
	t.Helper()
	listed := testbed.Local(t).Run(t, testbed.NeedTool(t, "ps"), "-ww", "-o", "stat=,args=", "-u", fmt.Sprint(r.uid))
	isZombie := func(line string) bool { return strings.HasPrefix(line, "Z") }
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(listed.Stdout)), isZombie), "")
}

func (r *rig) awaitNoProcess(t testing.TB) {
	t.Helper()
	testbed.WaitFor(t, "the user's processes to end", func() bool { return r.processes(t) == "" })
}

// expect checks a command's exit status, and that it wrote each text. Runs of spaces count as one.
func expect(t testing.TB, result testbed.Result, status int, texts ...string) {
	t.Helper()
	output := strings.Join(strings.Fields(result.Stdout+" "+result.Stderr), " ")
	missing := slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return strings.Contains(output, text) })
	if result.Status != status || len(missing) > 0 {
		t.Errorf("want exit status %d and %q, got %.6000s", status, missing, result)
	}
}
