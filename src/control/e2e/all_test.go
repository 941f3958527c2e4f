package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestTheWholeSystemInOneCall(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "provider: builtin+tcp")
	for _, n := range c.nodes {
		n.start(t)
	}
	c.await(t, "joined", c.nodes...)
	member, odd := c.nodes[3], c.nodes[4]
	odd.Must(t, "ip", "link", "set", "eth0", "mtu", "1400")
	c.network.Plug(t, odd.Host, "late0", "other", "10.9.0.5/24")
	dmg := func(words string) testbed.Result { return c.dmg(t, strings.Fields(words)...) }
	commands := []string{"network scan -v", "-j network scan", "network plan", "network check", "config generate"}
	direct := map[string]testbed.Result{}
	for _, command := range commands {
		direct[command] = dmg(command)
	}
	// From here on dmg cannot reach this member, so its answers can only come through the leader.
	c.admin.Must(t, "ip", "route", "add", "unreachable", odd.ip)

	for _, command := range commands {
		if all := dmg("-l " + member.ip + " " + command + " --all"); all != direct[command] {
			t.Errorf("%s gives with --all:\n%v\nand with a list:\n%v", command, all, direct[command])
		}
	}
	expectOutput(t, direct["network scan -v"], 0, "late0")
	expectOutput(t, direct["network check"], 0, odd.ip+": MTU is 1400")
	expectOutput(t, dmg("network scan --all -p ofi+efa"), 1, "10.0.0.[1-5]", "ofi+efa")
	dir := t.TempDir()
	expectOutput(t, dmg("network snapshot --all --dir "+dir), 0, filepath.Join(dir, odd.ip+".json"))
	expectOutput(t, c.admin.Run(t, testbed.Server(t), "network", "check", "--snapshot", dir), 0, odd.ip+": MTU is 1400")

	// Given a name, it goes by names. Only node1's leads to its control address.
	hosts := "10.0.0.1 node1\n10.0.0.4 node4\n10.0.0.99 node2\n"
	c.admin.Must(t, "mount", "--bind", testbed.WriteFile(t, "hosts", hosts), "/etc/hosts")
	c.admin.Must(t, "mount", "--bind", testbed.WriteFile(t, "nsswitch.conf", "hosts: files\n"), "/etc/nsswitch.conf")
	expectOutput(t, dmg("-l node4 network check --all"), 0, "node5: MTU is 1400", "node[1-5]")
	expectOutput(t, dmg("-l node4 config generate --all"), 0, "node1:10001", "10.0.0.2:10001", "10.0.0.3:10001")

	// With no host list, a check on any server covers the system.
	noList, _, _ := strings.Cut(string(must(os.ReadFile(c.control))), "hostlist")
	checkHere := []string{testbed.Dmg(t), "-o", testbed.WriteFile(t, "daos_control.yml", noList), "network", "check"}
	expectOutput(t, member.Run(t, checkHere...), 0, "Checked 5 hosts")
	expectOutput(t, member.With("RAILYARD_HOSTLIST=localhost").Run(t, checkHere...), 0, "Checked 1 host (localhost)")

	odd.Signal(t, syscall.SIGSTOP)
	expectOutput(t, dmg("network check --all"), 1, odd.ip+" the server", "with the leader", "Checked 4 hosts")
	c.await(t, "unresponsive", odd)
	expectOutput(t, dmg("network plan --all"), 1, odd.ip+" the server is not in touch with the leader")
	expectOutput(t, dmg("network snapshot --all --dir "+dir), 1, "its older file now ends in .stale")
	expectOutput(t, c.admin.Run(t, testbed.Server(t), "network", "check", "--snapshot", dir), 1,
		odd.ip+" the host failed to give a new snapshot", "Checked 4 hosts")
	aside := filepath.Join(dir, odd.ip+".json.stale")
	expectOutput(t, c.admin.Run(t, testbed.Server(t), "network", "scan", "--snapshot", aside), 0, "late0")

	c.nodes[0].stop(t, syscall.SIGKILL)
	c.nodes[1].stop(t, syscall.SIGKILL)
	expectOutput(t, member.Run(t, checkHere...), 1,
		"Checked 1 host (localhost)", "only localhost was checked", "no quorum")
}
