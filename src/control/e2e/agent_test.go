package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/agent"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// computeNode is a host with a daos_agent.yml and no other config.
type computeNode struct {
	*testbed.Host
	config string
}

func (n computeNode) agent(t *testing.T, args ...string) []string {
	return append([]string{testbed.Agent(t), "-o", n.config}, args...)
}

func (n computeNode) with(env ...string) computeNode { return computeNode{n.With(env...), n.config} }

// awaitEngine waits until the system has a joined rank.
func (n computeNode) awaitEngine(t *testing.T) {
	t.Helper()
	testbed.WaitFor(t, "an engine to join", func() bool {
		return strings.Contains(n.Run(t, n.agent(t, "-j", "dump-attachinfo")...).Stdout, `"rank": 0`)
	})
}

// perftest sends some MiB to an engine that runs ucx_perftest, and which it meets at that address.
func (n computeNode) perftest(t *testing.T, libs testbed.Libraries, address string, mib int) testbed.Result {
	t.Helper()
	return n.Run(t, n.agent(t, "exec", "--", libs.Tool(t, "ucx_perftest"), address, "-p", strconv.Itoa(perftestPort),
		"-t", "tag_bw", "-s", "1048576", "-n", strconv.Itoa(mib-1), "-w", "1")...)
}

// counter reads a number from a file of the host's.
func (n computeNode) counter(t *testing.T, path, pattern string) int {
	t.Helper()
	return must(strconv.Atoi(regexp.MustCompile(pattern).FindStringSubmatch(n.Must(t, "cat", path))[1]))
}

// site is a server and a compute node that share a management network and a fabric, under different names.
// The node also has a network that the server lacks, whose interface comes first.
type site struct {
	network *testbed.Network
	server  *testbed.Host
	node    computeNode
}

func newSite(t *testing.T) site {
	testbed.Long(t)
	network := testbed.NewNetwork(t)
	s := site{network: network, server: network.Host(t, "server")}
	s.node = computeNode{network.Host(t, "compute"), testbed.WriteFile(t, "daos_agent.yml",
		"access_points: [10.9.0.1]\ntransport_config: {allow_insecure: true}\n")}
	network.Plug(t, s.server, "control0", "control", "10.9.0.1/24")
	network.Plug(t, s.server, "fabric0", "fabric", "10.0.0.1/24")
	network.Plug(t, s.node.Host, "eno1", "control", "10.9.0.2/24")
	network.Plug(t, s.node.Host, "ens1", "other", "10.5.0.2/24")
	network.Plug(t, s.node.Host, "ens2", "fabric", "10.0.0.2/24")
	s.node.Must(t, "ip", "route", "add", "default", "via", "10.9.0.1")
	return s
}

func TestAClientReachesAnEngineByItsNetwork(t *testing.T) {
	t.Parallel()
	testbed.EachLibraries(t, func(t *testing.T, libs testbed.Libraries) {
		s, perftest := newSite(t), libs.Tool(t, "ucx_perftest")
		// Without this setting on both sides, they could not read each other's addresses.
		env := append(libs.Env(), "UCX_UNIFIED_MODE=y")
		command := []string{perftest, "-p", "$(D_PORT)"}
		engineConfig{Provider: "ucx+all", Iface: "fabric0", Env: env, Command: command}.start(t, s.server)
		s.server.WaitForPort(t, perftestPort)
		node := s.node.with(libs.Env()...)
		node.awaitEngine(t)

		expectOutput(t, node.Run(t, node.agent(t, "check")...), 0, "can be a client of daos_server, with ucx+all on ens2")
		// They meet over the management network, and must then take the fabric.
		expectOutput(t, node.perftest(t, libs, "10.9.0.1", 16), 0, "Final:")
		sent := func(iface string) int {
			return node.counter(t, "/sys/class/net/"+iface+"/statistics/tx_bytes", `(\d+)`)
		}
		if sent("ens2") < 16<<20 || sent("eno1")+sent("ens1") > 1<<20 {
			t.Errorf("sent %d bytes on the fabric, and %d and %d on the others", sent("ens2"), sent("eno1"), sent("ens1"))
		}
	})
}

func TestAClientThatCannotMatchRunsNothing(t *testing.T) {
	t.Parallel()
	testbed.SystemLibraries(t)
	s := newSite(t)
	engineConfig{Provider: "ucx+tcp", Iface: "fabric0", Command: []string{"/bin/sleep", "infinity"}}.start(t, s.server)
	s.node.awaitEngine(t)
	refused := func(node computeNode, why ...string) {
		t.Helper()
		trace := filepath.Join(t.TempDir(), "ran")
		expectOutput(t, node.Run(t, node.agent(t, "exec", "touch", trace)...), 1, why...)
		expectOutput(t, node.Run(t, node.agent(t, "check")...), 1, append(why, "is not fit")...)
		if result := node.Run(t, node.agent(t, "env")...); result.Status != 1 || result.Stdout != "" {
			t.Error(result)
		}
		if _, err := os.Stat(trace); err == nil {
			t.Error("the program ran")
		}
	}
	refused(s.node.with("UCX_UNIFIED_MODE=y"), "[contract-unmet]", "unset UCX_UNIFIED_MODE")
	home := filepath.Dir(testbed.WriteFile(t, "ucx.conf", "UCX_UNIFIED_MODE=y\n"))
	refused(s.node.with("HOME="+home), "[contract-unmet]", "ucx.conf")
	inHome := append([]string{"env", "-C", home}, s.node.agent(t, "exec", "true")...)
	expectOutput(t, s.node.Run(t, inHome...), 1, "[contract-unmet]", "ucx.conf")
	s.network.SetCarrier(t, s.node.Host, "ens2", false)
	refused(s.node, "ens2", "carrier")
	s.network.SetCarrier(t, s.node.Host, "ens2", true)

	s.node.Must(t, "ip", "route", "add", "10.0.0.1", "via", "10.9.0.1")
	refused(s.node, "[route-outside-fabric]")
	result := s.node.Run(t, s.node.agent(t, "check")...)
	s.node.Sh(t, regexp.MustCompile(`ip route replace .*`).FindString(result.Stdout))
	expectOutput(t, s.node.Run(t, s.node.agent(t, "check")...), 0)

	s.node.Must(t, "ip", "link", "del", "ens2")
	refused(s.node, "only the default route, by eno1")
}

func TestOnlyAServersHostMayHaveAnEnginesAddress(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	engineConfig{Provider: "builtin+tcp", Iface: "fabric0"}.start(t, s.server)
	s.node.awaitEngine(t)
	onServer := s.server.Run(t, s.node.agent(t, "check")...)
	if onServer.Status != 0 || strings.Contains(onServer.Stdout, "address-duplicate") {
		t.Error(onServer)
	}
	s.node.Sh(t, "ip address flush dev ens2; ip address add 10.0.0.1/24 dev ens2")
	expectOutput(t, s.node.Run(t, s.node.agent(t, "check")...), 1, "ens2 has the address 10.0.0.1", "[address-duplicate]")
}

func TestAServerOnAnotherPortMayHaveItsEnginesAddress(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	engineConfig{Provider: "builtin+tcp", Iface: "fabric0"}.start(t, s.server)
	s.node.Start(t, testbed.Server(t), "start", "-i", "-o", testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(`
port: 10002
mgmt_svc_replicas: ["10.9.0.1:10001"]
socket_dir: %s
control_metadata: {path: %[1]s}
provider: builtin+tcp
engines: [{fabric_iface: ens2, fabric_iface_port: 31416}]`, shortDir(t))))
	testbed.WaitFor(t, "both engines", func() bool {
		return strings.Contains(s.node.Run(t, s.node.agent(t, "dump-attachinfo")...).Stdout, "size 2")
	})
	if result := s.node.Run(t, s.node.agent(t, "check")...); result.Status != 0 {
		t.Error(result)
	}
}

func TestAClientWhoseUCXCannotConnectRunsNothing(t *testing.T) {
	t.Parallel()
	testbed.SystemLibraries(t)
	current, s := testbed.CurrentLibraries(t), newSite(t)
	if !strings.Contains(s.node.Must(t, testbed.SystemLibraries(t).Tool(t, "ucx_info"), "-v"), "1.13") {
		t.Skip("the system's UCX is not 1.13")
	}
	sleep := []string{"/bin/sleep", "infinity"}
	engineConfig{Provider: "ucx+tcp", Iface: "fabric0", Env: current.Env(), Command: sleep}.start(t, s.server)
	s.node.awaitEngine(t)
	for _, command := range [][]string{{"check"}, {"env"}, {"exec", "true"}} {
		expectOutput(t, s.node.Run(t, s.node.agent(t, command...)...), 1, "UCX is 1.13", "[library-differs]")
		expectOutput(t, s.node.with(current.Env()...).Run(t, s.node.agent(t, command...)...), 0)
	}
}

func TestASecretForClientsReachesOnlyTheirEnvironment(t *testing.T) {
	t.Parallel()
	const secret = "open-sesame"
	s, dir := newSite(t), shortDir(t)
	file := testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(`
transport_config: {allow_insecure: true}
socket_dir: %s
control_metadata: {path: %[1]s}
provider: builtin+tcp
client_env_vars: [SITE_TOKEN=%s]
engines: [{fabric_iface: fabric0, fabric_iface_port: 31416}]`, dir, secret))
	server := s.server.Start(t, testbed.Server(t), "start", "-b", "-o", file)
	s.node.awaitEngine(t)
	expectOutput(t, s.node.Run(t, s.node.agent(t, "exec", "printenv", "SITE_TOKEN")...), 0, secret)
	expectOutput(t, s.node.Run(t, s.node.agent(t, "env")...), 0, "SITE_TOKEN="+secret)

	for _, command := range [][]string{
		s.node.agent(t, "-d", "-j", "env"),
		s.node.agent(t, "-d", "-j", "check"),
		s.node.agent(t, "-d", "-j", "dump-attachinfo"),
		s.node.agent(t, "-d", "exec", "true"),
		{testbed.Dmg(t), "-i", "-l", "10.9.0.1", "-j", "network", "plan"},
		{testbed.Dmg(t), "-i", "-l", "10.9.0.1", "-j", "network", "check"},
		{testbed.Dmg(t), "-i", "-l", "10.9.0.1", "network", "snapshot", "--dir", dir + "/snapshots"},
	} {
		if result := s.node.Run(t, command...); result.Status != 0 || strings.Contains(result.Stdout+result.Stderr, secret) {
			t.Error(result)
		}
	}
	files := s.server.Run(t, "grep", "-rl", secret, dir).Stdout
	if files != "" || strings.Contains(server.Stderr(), secret) {
		t.Errorf("the secret is in the server's log, or in these files: %s", files)
	}
}

func TestAClientsWarningCanBeAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.network.Plug(t, s.server, "fabric1", "unconfigured", "169.254.0.1/16")
	s.network.Plug(t, s.node.Host, "ens9", "unconfigured", "169.254.0.2/16")
	engineConfig{Provider: "builtin+tcp", Iface: "fabric1"}.start(t, s.server)
	s.node.awaitEngine(t)
	expectOutput(t, s.node.Run(t, s.node.agent(t, "check")...), 0, "[address-self-assigned]")
	expectOutput(t, s.node.Run(t, s.node.agent(t, "check", "--ignore", "address-self-assigned")...), 0, ", 1 ignored.")
}

func TestExecBecomesTheProgram(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	certs, transport := certificates(t)
	file := testbed.WriteFile(t, "daos_server.yml", transport("server")+fmt.Sprintf(`
socket_dir: %s
control_metadata: {path: %[1]s}
provider: builtin+tcp
crt_timeout: 30
client_env_vars: ["GREETING=it's $(two) words", MINE=system]
engines: [{fabric_iface: fabric0, command: [/bin/sleep, infinity]}]`, shortDir(t)))
	s.server.Start(t, testbed.Server(t), "start", "-o", file)
	node := computeNode{s.node.Host, testbed.WriteFile(t, "a.yml", transport("agent")+"access_points: [10.9.0.1]")}
	node.awaitEngine(t)

	// This engine has told no address, so the client goes by the planned one.
	expectOutput(t, node.Run(t, node.agent(t, "dump-attachinfo")...), 0, "size 0 all")
	caller := node.with("MINE=caller", "OTHER=1")
	want := slices.Concat(splitEnviron(caller.Must(t, "env", "-0")), []string{
		"CRT_TIMEOUT=30", "D_DOMAIN=ens2", "D_INTERFACE=ens2", "D_PROVIDER=builtin+tcp", "GREETING=it's $(two) words",
	})
	slices.Sort(want)
	if diff := cmp.Diff(want, splitEnviron(caller.Must(t, node.agent(t, "exec", "env", "-0")...))); diff != "" {
		t.Error(diff)
	}
	printed := testbed.WriteFile(t, "env", node.Must(t, node.agent(t, "env")...))
	expectOutput(t, node.Run(t, "sh", "-c", `. "$0"; echo $GREETING $MINE`, printed), 0, "it's $(two) words system")

	// The process, its limits, its open files and what it ignores are as the launcher left them.
	// The shell reads its signals itself, because it blocks them all while it starts a program.
	const state = `while read -r line; do case $line in SigIgn*|SigBlk*) echo "$line"; esac; done </proc/$$/status
		echo $$; ulimit -Sn; ls /proc/$$/fd; echo; `
	launcher := []string{"sh", "-c", `ulimit -Sn 500; trap '' INT HUP; exec 7</dev/null; ` + state + `exec "$@"`, "sh"}
	result := node.Run(t, append(launcher, node.agent(t, "exec", "--", "sh", "-c", state+"exit 42")...)...)
	if parts := strings.Split(result.Stdout, "\n\n"); result.Status != 42 || len(parts) != 3 || parts[0] != parts[1] {
		t.Error(result)
	}
	expectOutput(t, node.Run(t, node.agent(t, "exec", "no-such-program")...), 1, "cannot run no-such-program")

	// An ordinary user reads the key through a group, and has a cache of their own.
	node.Must(t, "chmod", "a+rX", certs, filepath.Dir(certs), filepath.Dir(node.config), node.config)
	node.Sh(t, fmt.Sprintf("chgrp 65534 %s/agent.key; chmod 440 %[1]s/agent.key", certs))
	user := []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
	expectOutput(t, node.Run(t, append(user, node.agent(t, "env")...)...), 0, "D_INTERFACE=ens2")
	expectOutput(t, node.Run(t, "stat", "-c", "%u %a", "/dev/shm/railyard-0", "/dev/shm/railyard-65534"), 0,
		"0 700 65534 700")
}

func TestAJobAsksOnceOnEachHost(t *testing.T) {
	t.Parallel()
	testbed.SystemLibraries(t)
	s := newSite(t)
	server := engineConfig{Provider: "ucx+tcp", Iface: "fabric0", Command: []string{"/bin/sleep", "infinity"}}.
		start(t, s.server)
	s.node.awaitEngine(t)
	connections := func() int { return s.node.counter(t, "/proc/net/snmp", `Tcp: \d+ \d+ \d+ \S+ (\d+)`) }

	const processes = 128
	before, began := connections(), time.Now()
	job := fmt.Sprintf(`for i in $(seq %d); do SLURM_LOCALID=$i "$@" & done; wait`, processes)
	each := s.node.agent(t, "exec", "printenv", "D_INTERFACE")
	out := s.node.Must(t, append([]string{"sh", "-c", job, "sh"}, each...)...)
	asked, allowed := connections()-before, 1+int(time.Since(began)/agent.MaxAge)
	if out != strings.Repeat("ens2\n", processes) || asked < 1 || asked > allowed {
		t.Errorf("%d calls, where %d are allowed, gave:\n%s", asked, allowed, out)
	}

	server.Signal(t, syscall.SIGKILL)
	server.Wait(t)
	time.Sleep(agent.MaxAge)
	expectOutput(t, s.node.Run(t, s.node.agent(t, "exec", "true")...), 1, "10.9.0.1:10001", "refused")
}

func TestTheAgentsCommandLine(t *testing.T) {
	bad := testbed.WriteFile(t, "daos_agent.yml", "name: a\nport: none\n")
	empty := testbed.WriteFile(t, "daos_agent.yml", "")
	for name, c := range map[string]struct {
		args   []string
		status int
		want   string
	}{
		"as a service":          {nil, 2, "not a daemon"},
		"with a daemon's flags": {[]string{"-i", "-o", bad, "-s", "/run/x", "-l", "log"}, 2, "not a daemon"},
		"started by name":       {[]string{"-d", "start", "-s", "/run/x"}, 2, "not a daemon"},
		"a mistyped command":    {[]string{"exce"}, 2, "did you mean exec?"},
		"no program":            {[]string{"exec", "--"}, 2, "name a program"},
		"-o before":             {[]string{"-j", "-o", bad, "env"}, 1, bad + ":2"},
		"-o after":              {[]string{"exec", "-o", bad, "true", "-o", "x"}, 1, bad + ":2"},
		"-o as the output":      {[]string{"-o", empty, "dump-attachinfo", "-o", bad}, 2, "would overwrite"},
	} {
		t.Run(name, func(t *testing.T) {
			expectOutput(t, testbed.Local(t).Run(t, append([]string{testbed.Agent(t)}, c.args...)...), c.status, c.want)
		})
	}
}

// testClient runs ucx_perftest against an engine, from each of the client's two NUMA nodes.
func (g cabledGuests) testClient(t *testing.T, libs testbed.Libraries) {
	env := "[" + strings.Join(libs.Env(), ", ") + "]"
	g.server.Start(t, testbed.Server(t), "start", "-i", "-o", testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf(`
socket_dir: /run/client-%t
control_metadata: {path: /run/client-%[1]t}
provider: ucx+all
fabric: {traffic_class: 160}
engines:
  - {fabric_iface: eth0, env_vars: %s, command: [%s, -p, %d]}
  - {fabric_iface: eth1, env_vars: %[2]s, command: [/bin/sleep, infinity]}`,
		libs.Current(), env, libs.Tool(t, "ucx_perftest"), perftestPort)))
	g.server.WaitForPort(t, perftestPort)
	node := computeNode{g.client.With(libs.Env()...), testbed.WriteFile(t, "daos_agent.yml",
		"access_points: [10.0.2.2]\ntransport_config: {allow_insecure: true}\n")}
	for cpu, want := range []string{"eth0\nrxe0:1,rxe1:1\n", "eth1\nrxe1:1,rxe0:1\n"} {
		bound := []string{"taskset", "-c", strconv.Itoa(cpu)}
		got := node.Must(t, append(bound, node.agent(t, "exec", "printenv", "D_INTERFACE", "UCX_NET_DEVICES")...)...)
		if got != want {
			t.Errorf("on NUMA node %d, got %q", cpu, got)
		}
	}

	before := [2]int{g.client.SentPackets(t, "rxe0"), g.client.SentPackets(t, "rxe1")}
	var wire [2][]testbed.Packet
	wire[0] = g.client.Capture(t, "eth0", func() {
		expectOutput(t, node.perftest(t, libs, "10.0.2.2", 4), 0, "Final:")
	})
	for rail := range before {
		sent := g.client.SentPackets(t, fmt.Sprint("rxe", rail)) - before[rail]
		t.Logf("rxe%d sent %d of about %d packets", rail, sent, perftestPackets)
		if sent < perftestPackets/4 {
			t.Errorf("rxe%d is all but idle", rail)
		}
	}
	expectMarks(t, wire, 160, 0)
}
