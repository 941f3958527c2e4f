// Package manual runs the manual's commands as they are written, on hosts made of namespaces with real OpenSSH.
package manual

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// site has an admin host and node1 to node4. Each has a management port, and the rails ib0 and ib1 on one switch.
type site struct {
	network *testbed.Network
	logins  *testbed.Logins
	hosts   map[string]*testbed.Host
	path    string // the PATH of every command
	asRoot  bool   // otherwise, commands run as the ordinary user
}

const admin = "admin"

var nodes = []string{"node1", "node2", "node3", "node4"}

// serviceManager stands in for systemd. It runs the server for as long as the unit is switched on.
const serviceManager = `while sleep 0.1; do
	[ -e /run/unit.on ] || continue
	daos_server start &
	echo $! >/run/unit.pid
	wait $! || rm /run/unit.on
	rm /run/unit.pid
done`

// standIns are the programs of the manual that are not the real ones.
var standIns = map[string]string{
	"systemctl": `if [ -e /run/unit.pid ] && [ $1 = stop -o $1 = restart ]; then
			rm /run/unit.on; kill $(cat /run/unit.pid)
			while [ -e /run/unit.pid ]; do sleep 0.1; done
		fi
		[ $1 != stop ] || exit 0
		touch /run/unit.on
		until ss -Hltn sport 10001 | grep -q .; do [ -e /run/unit.on ] || exit; sleep 0.1; done`,
	"srun":       `while [ "${1#-}" != "$1" ]; do shift; done; exec "$@"`,
	"simulation": `printenv D_PROVIDER`,
}

func newSite(t *testing.T) *site {
	testbed.SystemLibraries(t)
	for _, tool := range []string{"clush", "curl", "ss", "sysctl"} {
		testbed.NeedTool(t, tool)
	}
	s := &site{network: testbed.NewNetwork(t), hosts: map[string]*testbed.Host{}}
	s.logins = testbed.NewLogins(t, "192.168.0.", len(nodes))
	s.path = filepath.Dir(testbed.Server(t)) + ":/run/bin:/usr/bin:/bin:/usr/sbin:/sbin"
	for i, name := range nodes {
		node := s.addHost(t, name, i+1)
		s.logins.AddNode(t, node, "PATH="+s.path)
		s.furnish(t, node)
		node.Start(t, "sh", "-c", serviceManager)
	}
	s.logins.AddClient(t, s.addHost(t, admin, 250))
	s.furnish(t, s.hosts[admin])
	s.hosts[admin].Sh(t, "cp -r "+testbed.Home+"/.ssh /root; cp /run/bin/simulation /root")
	return s
}

func (s *site) addHost(t *testing.T, name string, number int) *testbed.Host {
	h := s.network.Host(t, name).With("PATH="+s.path, "HOME=/root")
	s.network.Plug(t, h, "mgmt0", "management", fmt.Sprintf("192.168.0.%d/24", number))
	s.network.Plug(t, h, "ib0", "fabric", fmt.Sprintf("10.0.0.%d/24", number))
	s.network.Plug(t, h, "ib1", "fabric", fmt.Sprintf("10.0.1.%d/24", number))
	h.Sh(t, `sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.accept_local=1
		ip link set ib0 mtu 9000; ip link set ib1 mtu 9000; ip route add default dev mgmt0`)
	s.hosts[name] = h
	return h
}

// furnish gives a host the stand-ins, and folders of its own for root and for the server's state.
func (s *site) furnish(t *testing.T, h *testbed.Host) {
	h.Sh(t, "for folder in /root /var/lib; do mount -t tmpfs -o mode=755 tmpfs $folder; done")
	for name, script := range standIns {
		testbed.Put(t, h, "/run/bin/"+name, "0755", "#!/bin/sh\n"+script+"\n")
	}
}

func (s *site) run(t *testing.T, host, script string) testbed.Result {
	t.Helper()
	command := []string{"env", "-C", "/root", "sh", "-ec", script}
	if !s.asRoot {
		command = s.logins.AsUser("sh", "-ec", script)
	}
	return s.hosts[host].Run(t, command...)
}

func (s *site) awaitJoined(t *testing.T) {
	t.Helper()
	testbed.WaitFor(t, "every rank to join", func() bool {
		return strings.Contains(s.run(t, admin, "dmg system query").Stdout, "[0-3] Joined")
	})
}
