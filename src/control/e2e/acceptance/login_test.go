package acceptance

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// useLogins has dmg log in to the hosts, with no system and without the right to raw sockets.
// env gives the variables that one host's engines get besides those of the others.
func (c *cluster) useLogins(t *testing.T, env map[int][]string) *cluster {
	testbed.NeedTool(t, "setpriv")
	script, passed := "#!/bin/sh\ncase $1 in\n", []string{"LD_LIBRARY_PATH"}
	for i, h := range c.hosts {
		holder := h.Start(t, "sh", "-c", "echo ready; exec sleep infinity")
		holder.WaitForOutput(t, "ready")
		variables := append(c.libraries(t).Env(), env[i+1]...)
		script += fmt.Sprintf("%s) exec nsenter -t %d -n -u -i -m setpriv --bounding-set -net_raw env %s sh -c \"$2\";;\n",
			h.Name, holder.PID, strings.Join(variables, " "))
		for _, variable := range env[i+1] {
			name, _, _ := strings.Cut(variable, "=")
			passed = append(passed, name)
		}
	}
	program := testbed.WriteFile(t, "login", script+"esac\n")
	if err := os.Chmod(program, 0o700); err != nil {
		t.Fatal(err)
	}
	config := strings.ReplaceAll(c.config(1), "LD_LIBRARY_PATH", strings.Join(passed, ", "))
	c.route = []string{
		"--ssh-command", program, "--remote-program", testbed.Server(t), "-l", fmt.Sprintf("node[1-%d]", len(c.hosts)),
		"--server-config", testbed.WriteFile(t, "daos_server.yml", config),
	}
	return c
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

func TestAnOrdinaryUserFindsADuplicateThatPeersSendTo(t *testing.T) {
	t.Parallel()
	c := newCluster(t, builtin, 4, 1).useLogins(t, nil)
	p := c.randomPort(t)
	wants := duplicateAddress(t, c, p)
	// The real owner neither answers nor asks by ARP, as if the stranger always answered first.
	c.on(t, p, "echo 8 >/proc/sys/net/ipv4/conf/%s/arp_ignore", p.iface())
	c.eachPort(func(peer port) {
		if peer != p {
			mac := c.hosts[peer.host-1].Must(t, "cat", "/sys/class/net/"+peer.iface()+"/address")
			c.on(t, p, "ip neigh replace %s lladdr %s dev %s", peer.ip(), strings.TrimSpace(mac), p.iface())
		}
	})
	c.test(t, quick...).require(t, wants...)
}
