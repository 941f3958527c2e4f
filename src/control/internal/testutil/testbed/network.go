package testbed

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Network is a set of hosts made of namespaces, and the switches between them.
// A process holds each namespace in place of a name, so parallel runs cannot
// collide and a killed test leaves nothing behind. This machine's own network is never touched.
type Network struct {
	switches *Host
	holders  map[string]int    // by host name
	ports    map[string]string // the switch's end of each cable, by "host/interface"
}

// NewNetwork returns an empty network, or skips the test.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	NeedRoot(t)
	for _, tool := range []string{"ip", "nsenter", "unshare"} {
		NeedTool(t, tool)
	}
	if out, err := exec.Command("unshare", "--net", "--mount", "true").CombinedOutput(); err != nil {
		Skip(t, "needs the right to make namespaces: %s", out)
	}
	n := &Network{holders: map[string]int{}, ports: map[string]string{}}
	n.switches = n.Host(t, "switches")
	return n
}

// Host adds a host with only loopback. It has its own hostname, sysfs and
// shared memory, so that UCX takes two hosts for two machines. Files are shared.
func (n *Network) Host(t testing.TB, name string) *Host {
	t.Helper()
	holder := Local(t).start(t, []string{"unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-ec", `
		echo "$0" >/proc/sys/kernel/hostname
		mount -t sysfs sysfs /sys
		mount -t tmpfs tmpfs /dev/shm
		echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
		ip link set lo up
		echo ready
		exec sleep infinity`, name})
	holder.WaitForOutput(t, "ready")
	n.holders[name] = holder.PID
	return newHost(t, name, func(t testing.TB, p *Process) {
		enter := []string{"nsenter", "--target", strconv.Itoa(holder.PID), "--net", "--uts", "--ipc", "--mount",
			"--wd=" + p.dir}
		p.argv = slices.Concat(enter, p.argv)
		launchLocal(t, p)
	})
}

// Plug gives a host an interface with addresses such as "10.0.0.1/24", cabled
// to the named switch, and waits until it is up. A switch is made on first use.
func (n *Network) Plug(t testing.TB, h *Host, iface, switchName string, addresses ...string) {
	t.Helper()
	port := fmt.Sprintf("port%d", len(n.ports))
	n.ports[h.Name+"/"+iface] = port
	n.switches.Sh(t, fmt.Sprintf(`
		[ -e /sys/class/net/%[1]s ] || ip link add name %[1]s up type bridge
		ip link add name %[2]s master %[1]s mtu 9000 type veth peer name %[3]s netns %[4]d`,
		switchName, port, iface, n.holders[h.Name]))
	for _, address := range addresses {
		h.Must(t, "ip", "address", "add", address, "dev", iface)
	}
	h.Must(t, "ip", "link", "set", "dev", iface, "mtu", "1500", "up")
	n.SetCarrier(t, h, iface, true)
}

// SetCarrier pulls an interface's cable or puts it back, and waits until both ends have noticed.
func (n *Network) SetCarrier(t testing.TB, h *Host, iface string, on bool) {
	t.Helper()
	port, state := n.ports[h.Name+"/"+iface], "down"
	if on {
		state = "up"
	}
	n.switches.Must(t, "ip", "link", "set", "dev", port, state)
	WaitFor(t, fmt.Sprintf("%s of %s to go %s", iface, h.Name, state), func() bool {
		return h.linkIsUp(t, iface) == on && n.switches.linkIsUp(t, port) == on
	})
}

func (h *Host) linkIsUp(t testing.TB, iface string) bool {
	t.Helper()
	return strings.Contains(h.Must(t, "ip", "link", "show", "dev", iface), "state UP")
}
