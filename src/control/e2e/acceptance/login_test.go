package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// useLogins has an ordinary user run dmg over real ssh, to hosts on which nothing is installed.
// env gives the variables that one host's engines get besides those of the others.
func (c *cluster) useLogins(t testing.TB, env map[int][]string) *cluster {
	c.logins = testbed.NewLogins(t, "10.99.0.", len(c.hosts))
	c.logins.AddClient(t, c.admin)
	passed := []string{"LD_LIBRARY_PATH"}
	for i, h := range c.hosts {
		c.logins.AddNode(t, h, append(c.libraries(t).Env(), env[i+1]...)...)
		for _, variable := range env[i+1] {
			name, _, _ := strings.Cut(variable, "=")
			passed = append(passed, name)
		}
	}
	config := strings.ReplaceAll(c.config(1), "LD_LIBRARY_PATH", strings.Join(passed, ", "))
	c.route = []string{
		"--ssh", "-l", fmt.Sprintf("node[1-%d]", len(c.hosts)), "--server-config", c.file(t, "daos_server.yml", config),
	}
	return c
}

// file writes a file that dmg can read, and returns its path.
func (c *cluster) file(t testing.TB, name, content string) string {
	if c.logins == nil {
		return testbed.WriteFile(t, name, content)
	}
	testbed.Put(t, c.admin, testbed.Home+"/"+name, "600", content)
	return testbed.Home + "/" + name
}

// A system refuses such a host, so only a test without one meets it.
func TestAHostWhoseSettingsBreakItsPeers(t *testing.T) {
	segments := []string{"UCX_TCP_TX_SEG_SIZE=256k", "UCX_TCP_RX_SEG_SIZE=256k"}
	buffers := []string{"FI_OFI_RXM_BUFFER_SIZE=262144"}
	newRXM := stack{newOFI.name, oldOFI.provider, newOFI.libraries}
	for i, c := range []struct {
		stack
		env []string
	}{{oldUCX, segments}, {newUCX, segments}, {oldOFI, buffers}, {newRXM, buffers}} {
		if !*full && i != int(*seed)%4 {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			cluster := newCluster(t, c.stack, 4, 1)
			p := cluster.randomPort(t)
			cluster.useLogins(t, map[int][]string{p.host: c.env})
			cluster.test(t, quick...).require(t, at(p, "endpoint-failed", "env_vars"))
		})
	}
}

// withoutArping hides the program from all hosts.
func (c *cluster) withoutArping(t *testing.T) *cluster {
	for _, h := range c.hosts {
		h.Sh(t, "for f in /usr/bin/arping /usr/sbin/arping; do [ ! -e $f ] || mount --bind /dev/null $f; done")
	}
	return c
}

func TestAnOrdinaryUserFindsADuplicateThatNobodySendsTo(t *testing.T) {
	t.Parallel()
	testbed.NeedTool(t, "arping")
	c := newCluster(t, builtin, 2, 1).useLogins(t, nil)
	p, peer := port{1, 1}, port{2, 1}
	wants := duplicateAddress(t, c, p)
	c.pinNeighbour(t, peer, p)
	c.test(t, quick...).require(t, wants...)

	got := c.withoutArping(t).test(t, quick...).requirePass(t)
	passesOverIt := strings.HasPrefix(got.Headline, "PASSED") && !strings.Contains(got.Headline, "Duplicate addresses")
	if passesOverIt || !strings.Contains(got.Findings.Error(), "a duplicate address shows only if") {
		t.Error(got)
	}
}

// pinNeighbour has a port reach a peer without ARP.
func (c *cluster) pinNeighbour(t *testing.T, p, peer port) {
	mac := c.hosts[peer.host-1].Must(t, "cat", "/sys/class/net/"+peer.iface()+"/address")
	c.on(t, p, "ip neigh replace %s lladdr %s dev %s", peer.ip(), strings.TrimSpace(mac), p.iface())
}

func TestWithoutAConfigADeadPortIsStillNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, oldUCX, 3, 2).useLogins(t, nil)
	c.route = c.route[:slices.Index(c.route, "--server-config")]
	p := c.randomPort(t)
	c.SetCarrier(t, c.hosts[p.host-1], p.iface(), false)
	c.test(t, quick...).require(t, at(p, "path-unreachable", "no carrier"))
}

func TestWithoutAConfigAMissingPortAndAnOddMTUAreNamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, oldUCX, 3, 2).useLogins(t, nil)
	c.route = c.route[:slices.Index(c.route, "--server-config")]
	c.eachPort(func(p port) {
		c.on(t, p, "ip link set %s mtu 9000; ip route replace default via 10.99.0.254", p.iface())
		c.onSwitch(t, p, "ip link set $port mtu 9000")
	})
	c.on(t, port{3, 2}, "ip -4 address flush dev eth2")
	c.on(t, port{1, 1}, "ip link set eth1 mtu 1500")
	got := c.test(t, quick...)
	mtu := slices.IndexFunc(got.Findings, func(f finding.Finding) bool {
		return f.Code == "mtu-differs" && f.Hosts == "node1" && strings.HasPrefix(f.Fix, "ip link set dev eth1 mtu 9000")
	})
	if mtu < 0 {
		t.Fatal(got)
	}
	got.Findings = slices.Delete(got.Findings, mtu, mtu+1)
	got.require(t, at(port{3, 2}, "path-unreachable", "no usable port on the rail of eth2"))
}

func TestAnotherUsersLockOnlyDelaysATest(t *testing.T) {
	t.Parallel() // it mostly waits
	c := newCluster(t, builtin, 2, 1).useLogins(t, nil)
	stopped := c.startLongTest(t, "30s")
	for line := range strings.Lines(c.hosts[1].Must(t, "ss", "-xlp", "src", "@railyard-network-test/eth1")) {
		var pid int
		if _, holder, found := strings.Cut(line, "pid="); found {
			_, _ = fmt.Sscanf(holder, "%d", &pid)
			if pid > 0 && syscall.Kill(pid, syscall.SIGSTOP) == nil { // it keeps the lock for good
				t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) })
			}
		}
	}
	stopped.Signal(t, syscall.SIGKILL)

	c.logins, c.route = nil, []string{"-i", "-l", "10.99.0.1"}
	got := c.start(t).test(t, quick...)
	held := slices.IndexFunc(got.Findings, func(f finding.Finding) bool { return f.Code == "test-lock-held" })
	if got.status != 0 || held < 0 || got.Findings[held].Hosts != "node2" || len(got.Pairs) != 2 || !got.Pairs[0].OK {
		t.Error(got)
	}
}

func TestAnOrdinaryUserFindsADuplicateThatPeersSendTo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, builtin, 4, 1).useLogins(t, nil).withoutArping(t)
	p := c.randomPort(t)
	wants := duplicateAddress(t, c, p)
	// The real owner neither answers nor asks by ARP, as if the stranger always answered first.
	c.on(t, p, "echo 8 >/proc/sys/net/ipv4/conf/%s/arp_ignore", p.iface())
	c.eachPort(func(peer port) {
		if peer != p {
			c.pinNeighbour(t, p, peer)
		}
	})
	c.test(t, quick...).require(t, wants...)
}
