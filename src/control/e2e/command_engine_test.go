package e2e

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// perftestPort is the fabric_iface_port of an engineConfig.
const perftestPort = 31416

// enginePID returns the process of a server's only engine, which is its keeper's child.
func enginePID(t *testing.T, h *testbed.Host, server *testbed.Process) string {
	t.Helper()
	pgrep := testbed.NeedTool(t, "pgrep")
	keeper := strings.TrimSpace(h.Must(t, pgrep, "-x", "-P", strconv.Itoa(server.PID), "railyard-keeper"))
	return strings.TrimSpace(h.Must(t, pgrep, "-P", keeper))
}

func TestPerftestRunsAsAnEngine(t *testing.T) {
	t.Parallel()
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		for name, addresses := range map[string][2]string{"IPv4": {"10.0.0.1", "10.0.0.2"}, "IPv6": {"fd00::1", "fd00::2"}} {
			t.Run(name, func(t *testing.T) {
				// ucx_perftest meets its peer over a control link, and must then take the fabric.
				network := testbed.NewNetwork(t)
				var hosts [2]*testbed.Host
				for i, address := range addresses {
					hosts[i] = network.Host(t, "node"+strconv.Itoa(i)).With("UCX_TLS=self", "STRAY=1")
					network.Plug(t, hosts[i], "control0", "control", "10.9.0."+strconv.Itoa(i+1)+"/24")
					network.Plug(t, hosts[i], "fabric0", "fabric", address+"/24")
				}
				command := []string{libs.Tool(t, "ucx_perftest"), "-p", "$(D_PORT)"}
				config := engineConfig{Provider: "ucx+all", Iface: "fabric0", Env: libs.Env(), Command: command}
				server := config.start(t, hosts[0])
				hosts[0].WaitForPort(t, perftestPort)

				got := splitEnviron(hosts[0].Must(t, "cat", "/proc/"+enginePID(t, hosts[0], server)+"/environ"))
				got = slices.DeleteFunc(got, func(entry string) bool {
					return strings.HasPrefix(entry, "RAILYARD_")
				})
				if diff := cmp.Diff(config.plan(t, hosts[0]), got); diff != "" || !slices.Contains(got, "UCX_NET_DEVICES=fabric0") {
					t.Errorf("the engine has %q; against the plan:\n%s", got, diff)
				}

				config.Command = append(config.Command, "10.9.0.1", "-t", "tag_bw", "-s", "1048576", "-n", "16", "-w", "1")
				config.start(t, hosts[1]).WaitForOutput(t, "Final:")
				counter := hosts[0].Must(t, "cat", "/sys/class/net/fabric0/statistics/rx_bytes")
				received, _ := strconv.Atoi(strings.TrimSpace(counter))
				if received < 16<<20 {
					t.Errorf("only %d bytes crossed the fabric", received)
				}
			})
		}
	})
}

func TestKilledServerLeavesNoProcess(t *testing.T) {
	t.Parallel()
	node := testbed.NewNetwork(t).Host(t, "node")
	// The engine, a child, and an orphan in a session of its own; none heeds SIGTERM.
	const family = `trap '' TERM HUP; sleep 1000 & (setsid sleep 1000 &); exec sleep 1000`
	mark := "MARK=" + t.TempDir()
	command := []string{"sh", "-c", family}
	server := engineConfig{Provider: "builtin+tcp", Iface: "lo", Env: []string{mark}, Command: command}.start(t, node)

	marked := func() int {
		return len(strings.Fields(node.Run(t, "sh", "-c", `grep -slzxF "$0" /proc/[0-9]*/environ`, mark).Stdout))
	}
	testbed.WaitFor(t, "the engine and its children", func() bool { return marked() == 3 })
	server.Signal(t, syscall.SIGKILL)
	testbed.WaitFor(t, "them to end", func() bool { return marked() == 0 })
}
