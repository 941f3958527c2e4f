// Package acceptance plants faults between namespaces, and checks what `dmg network test` makes of them.
package acceptance

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the faulty hosts and rails, and each fault's provider and route")
	full = flag.Bool("full", false, "run every fault with every provider by both routes, and the long runs in full")
)

func TestMain(m *testing.M) { testbed.Main(m) }

// stack is a provider with one version of its library.
type stack struct {
	name, provider string
	libraries      func(testing.TB) testbed.Libraries
}

var (
	builtin = stack{"builtin", "builtin+tcp", func(testing.TB) testbed.Libraries { return testbed.Libraries{} }}
	oldUCX  = stack{"ucx-system", "ucx+tcp", testbed.SystemLibraries}
	newUCX  = stack{"ucx-current", "ucx+tcp", testbed.CurrentLibraries}
	oldOFI  = stack{"libfabric-system", "ofi+tcp;ofi_rxm", testbed.SystemLibraries}
	newOFI  = stack{"libfabric-current", "ofi+tcp", testbed.CurrentLibraries}
	stacks  = []stack{builtin, oldUCX, newUCX, oldOFI, newOFI}
)

// cluster is hosts node1 and up. Each has mgmt for control, and eth1 and up on a switch and subnet for each rail.
type cluster struct {
	*testbed.Network
	stack
	admin   *testbed.Host
	hosts   []*testbed.Host
	rails   int
	servers []*testbed.Process
	logins  *testbed.Logins // nil unless dmg runs over ssh
	route   []string        // dmg's flags that reach the hosts
	flags   []string        // that each of its network tests gets

	engine func(host, rail int) string // further keys of an engine, each with a comma before it
}

// port is a host's interface on a rail. Both count from 1.
type port struct{ host, rail int }

func (p port) hostname() string { return fmt.Sprint("node", p.host) }
func (p port) iface() string    { return fmt.Sprint("eth", p.rail) }
func (p port) ip() string       { return fmt.Sprintf("10.%d.0.%d", p.rail, p.host) }
func (p port) enginePort() int  { return 30416 + 1000*p.rail }

func newCluster(t testing.TB, s stack, hosts, rails int) *cluster {
	testbed.Long(t)
	testbed.NeedTool(t, "nft")
	s.libraries(t)
	c := &cluster{Network: testbed.NewNetwork(t), stack: s, rails: rails, engine: func(int, int) string { return "" }}
	c.route = []string{"-i", "-l", "10.99.0.1"}
	if !s.crossesRails() {
		c.flags = []string{"--isolated-rails"}
	}
	c.admin = c.Host(t, "admin")
	c.Plug(t, c.admin, "mgmt", "control", "10.99.0.254/24")
	for n := 1; n <= hosts; n++ {
		h := c.Host(t, port{host: n}.hostname())
		c.hosts = append(c.hosts, h)
		c.Plug(t, h, "mgmt", "control", fmt.Sprintf("10.99.0.%d/24", n))
		for rail := 1; rail <= rails; rail++ {
			c.Plug(t, h, port{n, rail}.iface(), fmt.Sprint("rail", rail), port{n, rail}.ip()+"/24")
		}
		h.Sh(t, "for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done")
	}
	return c
}

func (c *cluster) config(host int) string {
	var config strings.Builder
	fmt.Fprintf(&config, "provider: %q\nengines:\n", c.provider)
	for rail := 1; rail <= c.rails; rail++ {
		p := port{host, rail}
		fmt.Fprintf(&config, "  - {fabric_iface: %s, fabric_iface_port: %d, env_pass_through: [LD_LIBRARY_PATH]%s}\n",
			p.iface(), p.enginePort(), c.engine(host, rail))
	}
	return config.String()
}

// start runs a server on each host, and waits for all engines.
func (c *cluster) start(t testing.TB) *cluster {
	for i, h := range c.hosts {
		dir := strings.TrimSpace(h.Must(t, "mktemp", "-d", "/dev/shm/XXXXXX")) // the host's own, and gone with it
		config := c.config(i+1) + fmt.Sprintf(
			"mgmt_svc_replicas: [10.99.0.1]\ncontrol_iface: mgmt\nsocket_dir: %s\ncontrol_metadata: {path: %[1]s}\n", dir)
		c.servers = append(c.servers, h.With(c.libraries(t).Env()...).
			Start(t, testbed.Server(t), "start", "-i", "-o", testbed.WriteFile(t, "daos_server.yml", config)))
	}
	testbed.WaitFor(t, "all ranks to join", func() bool {
		for _, server := range c.servers {
			if server.Exited() {
				t.Fatal(server.Wait(t))
			}
		}
		return strings.Count(c.dmg(t, "-j", "system", "query").Stdout, `"joined"`) == len(c.hosts)*c.rails
	})
	return c
}

func (c *cluster) command(t testing.TB, args ...string) []string {
	command := slices.Concat([]string{testbed.Dmg(t)}, c.route, args)
	if c.logins != nil {
		return c.logins.AsUser(command...)
	}
	return command
}

func (c *cluster) dmg(t testing.TB, args ...string) testbed.Result {
	t.Helper()
	return c.admin.Run(t, c.command(t, args...)...)
}

// outcome is a finished network test.
type outcome struct {
	nettest.Result
	status int
}

func parse(t testing.TB, result testbed.Result) outcome {
	t.Helper()
	var document struct{ Response nettest.Result }
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil || document.Response.Headline == "" {
		t.Fatalf("no result: %v", result)
	}
	return outcome{document.Response, result.Status}
}

func (c *cluster) test(t testing.TB, args ...string) outcome {
	t.Helper()
	return parse(t, c.dmg(t, slices.Concat([]string{"-j", "network", "test"}, c.flags, args)...))
}

// crossesRails is false for the UCX that refuses a peer to which its own interface has no route.
func (s stack) crossesRails() bool { return s.name != newUCX.name }

func (o outcome) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "exit status %d: %s", o.status, o.Headline)
	for _, f := range o.Findings {
		fmt.Fprintf(&text, "\n  %s %s [%s %s]: %v", f.Severity, f.Code, f.Hosts, f.Interface, f)
	}
	for _, p := range o.Ports {
		fmt.Fprintf(&text, "\n  %s %s: %.0f and %.0f MB/s", p.Host, p.Interface, p.SendMBs, p.ReceiveMBs)
	}
	return text.String()
}

// blamed leaves out notes, and what only says that something could not be judged, as it may on a busy machine.
func (o outcome) blamed() (findings finding.List) {
	for _, f := range o.Findings {
		if f.Code != "test-inconclusive" && f.Severity != finding.Info {
			findings = append(findings, f)
		}
	}
	return findings
}

func (o outcome) requirePass(t testing.TB) outcome {
	t.Helper()
	if o.status != 0 || len(o.blamed()) > 0 {
		t.Fatal(o)
	}
	return o
}

func (c *cluster) on(t testing.TB, p port, format string, args ...any) {
	t.Helper()
	c.hosts[p.host-1].Sh(t, fmt.Sprintf(format, args...))
}

// onSwitch runs a script in which $port is the switch's end of p's cable.
func (c *cluster) onSwitch(t testing.TB, p port, script string) {
	t.Helper()
	c.Switches().Sh(t, "port="+c.SwitchPort(c.hosts[p.host-1], p.iface())+"; "+script)
}

func (c *cluster) eachPort(do func(port)) {
	for host := 1; host <= len(c.hosts); host++ {
		for rail := 1; rail <= c.rails; rail++ {
			do(port{host, rail})
		}
	}
}

// filter adds a rule to a host's firewall for arriving packets.
func (c *cluster) filter(t testing.TB, p port, rule string) {
	t.Helper()
	c.on(t, p, "nft 'add table inet f; add chain inet f in { type filter hook input priority 0; }; add rule inet f in %s'",
		rule)
}

func shaper(device string, mbit int) string {
	return fmt.Sprintf("tc qdisc replace dev %s root tbf rate %dmbit burst 256k latency 50ms", device, mbit)
}

func (c *cluster) shapeSending(t testing.TB, p port, mbit int) {
	c.on(t, p, "%s", shaper(p.iface(), mbit))
}

func (c *cluster) shapeReceiving(t testing.TB, p port, mbit int) {
	c.onSwitch(t, p, shaper("$port", mbit))
}

// sent reads the kernel's count of an interface's bytes.
func (c *cluster) sent(t testing.TB, host int, iface string) int {
	t.Helper()
	text := c.hosts[host-1].Must(t, "cat", "/sys/class/net/"+iface+"/statistics/tx_bytes")
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		t.Fatal(err)
	}
	return count
}

// endpoints lists the endpoints that the servers have started.
func (c *cluster) endpoints() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		command, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline") // empty for what is no process
		if string(command) != "railyard-endpoint\x00" {
			continue
		}
		status, _ := os.ReadFile("/proc/" + entry.Name() + "/status")
		for _, server := range c.servers {
			if pid, _ := strconv.Atoi(entry.Name()); strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", server.PID)) {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
