package acceptance

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// times is how often a long run repeats.
func times(usually, inFull int) int {
	if *full {
		return inFull
	}
	return usually
}

func (c *cluster) requireEnginesUntouched(t *testing.T) {
	t.Helper()
	for _, server := range c.servers {
		if log := server.Stderr(); strings.Count(log, "engine starting") != c.rails || strings.Contains(log, "restarting") {
			t.Fatal("an engine was started again: ", log)
		}
	}
}

// startLongTest returns when payloads flow.
func (c *cluster) startLongTest(t *testing.T, duration string) *testbed.Process {
	before := c.sent(t, 1, "eth1") + c.sent(t, 2, "eth1")
	dmg := c.admin.Start(t, c.command(t, "-j", "network", "test", "--duration", duration, "--pair-timeout", "1m")...)
	testbed.WaitFor(t, "payloads", func() bool { return c.sent(t, 1, "eth1")+c.sent(t, 2, "eth1") > before+4<<20 })
	return dmg
}

func TestInterruptsLeaveNothingBehind(t *testing.T) {
	c := newCluster(t, oldUCX, 2, 1).start(t)
	started := time.Now()
	c.test(t, "--duration", "50ms").requirePass(t)
	whole, random := time.Since(started), rand.New(rand.NewPCG(*seed, 0))
	for range times(15, 100) {
		dmg := c.admin.Start(t, c.command(t, "network", "test", "--duration", "50ms")...)
		time.Sleep(time.Duration(random.Int64N(int64(whole))))
		_ = syscall.Kill(dmg.PID, syscall.SIGINT) // it may have finished
		dmg.Wait(t)
		testbed.WaitFor(t, "the endpoints to end", func() bool { return len(c.endpoints()) == 0 })
	}
	c.test(t, "--duration", "50ms").requirePass(t)
	c.requireEnginesUntouched(t)
}

func TestCtrlCPrintsWhatWasFoundSoFar(t *testing.T) {
	t.Parallel()
	c := newCluster(t, builtin, 3, 1).useLogins(t, nil)
	c.SetCarrier(t, c.hosts[2], "eth1", false)
	dmg := c.startLongTest(t, "30s")
	if err := syscall.Kill(-dmg.PID, syscall.SIGINT); err != nil { // to the whole group, as a terminal does
		t.Fatal(err)
	}
	got := parse(t, dmg.Wait(t))
	got.require(t, at(port{3, 1}, "path-unreachable", "no carrier"))
	if !got.Interrupted || !strings.HasPrefix(got.Headline, "INTERRUPTED") {
		t.Error(got)
	}
}

func TestEndpointsEndWhenDmgFallsSilent(t *testing.T) {
	t.Parallel()
	c := newCluster(t, builtin, 2, 1).start(t)
	c.shapeSending(t, port{1, 1}, 100)
	dmg := c.startLongTest(t, "30s")
	dmg.Signal(t, syscall.SIGSTOP)
	testbed.WaitFor(t, "the endpoints to end", func() bool { return len(c.endpoints()) == 0 })
	// Left alone, the first direction would go on for 15 s and send 180 MB.
	if sent := c.sent(t, 1, "eth1"); sent > 100e6 {
		t.Errorf("%d bytes were sent", sent)
	}
}

func TestACrashCostsOnlyItsPair(t *testing.T) {
	c := newCluster(t, builtin, 3, 1).start(t)
	dmg := c.startLongTest(t, "1s")
	if err := syscall.Kill(c.endpoints()[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	got := parse(t, dmg.Wait(t))
	failed := 0
	for _, pair := range got.Pairs {
		if !pair.OK {
			failed++
		}
	}
	blamed := got.blamed()
	if failed != 2 || len(got.Pairs) != 6 || len(blamed) != 1 || blamed[0].Code != "endpoint-failed" {
		t.Fatal(failed, " directions failed: ", got)
	}
}

func TestASilentHostIsTheOnlyOneBlamed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, newOFI, 4, 1).start(t)
	dmg := c.startLongTest(t, "300ms")
	c.Switches().Must(t, "ip", "link", "set", c.SwitchPort(c.hosts[2], "mgmt"), "nomaster")
	parse(t, dmg.Wait(t)).require(t, want{code: "host-untested", hosts: "node3"})
}

func TestTestsTakeTurns(t *testing.T) {
	c := newCluster(t, builtin, 3, 1).start(t)
	var tests []*testbed.Process
	for range 3 {
		tests = append(tests, c.admin.Start(t, c.command(t, "-j", "network", "test", "--duration", "50ms")...))
	}
	for _, dmg := range tests {
		parse(t, dmg.Wait(t)).requirePass(t)
	}
}

func TestCommandEnginesNoticeNothing(t *testing.T) {
	c := newCluster(t, oldUCX, 3, 1)
	c.engine = func(int, int) string { return fmt.Sprintf(", ready: notify, command: [%s, engine]", testbed.Server(t)) }
	c.start(t)
	c.eachPort(func(p port) { c.filter(t, p, fmt.Sprintf("tcp dport %d counter", p.enginePort())) })
	got := c.test(t, "--duration", "20ms").requirePass(t)
	if !strings.Contains(got.Findings.Error(), "another program holds the engine's port") {
		t.Error(got)
	}
	for _, h := range c.hosts {
		if rules := h.Must(t, "nft", "list", "ruleset"); !strings.Contains(rules, "packets 0 ") {
			t.Errorf("the engine of %s was called: %s", h.Name, rules)
		}
	}
	c.requireEnginesUntouched(t)
}

func TestAPortIsLeftToAStockServer(t *testing.T) {
	c := newCluster(t, builtin, 3, 1).useLogins(t, nil)
	stock := c.hosts[1].Start(t, "bash", "-c", "exec -a /usr/bin/daos_server sleep infinity")
	testbed.WaitFor(t, "its name", func() bool {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", stock.PID))
		return strings.HasPrefix(string(command), "/usr/bin/daos_server")
	})
	// On node1 an ordinary user sees no processes but its own, and only the server's socket tells.
	c.hosts[0].Sh(t, "mount -t proc -o hidepid=2 proc /proc; install -D /dev/null /run/daos_server/daos_server.sock")
	got := c.test(t, "--duration", "20ms").requirePass(t)
	if !strings.Contains(strings.Join(got.Verdict, "\n"), "node[1-2]: a stock daos_server runs here") {
		t.Error(got)
	}
}

func TestFilteredTestPortsAreNoFault(t *testing.T) {
	t.Parallel()
	c := newCluster(t, oldUCX, 3, 1).start(t)
	c.eachPort(func(p port) {
		c.filter(t, p, "iifname eth1 meta l4proto udp drop")
		open := fmt.Sprintf("{ %d, 20000-20009 }", p.enginePort())
		c.filter(t, p, "iifname eth1 tcp flags syn / syn,ack tcp dport != "+open+" drop")
	})
	got := c.test(t, quick...).requirePass(t)
	if !strings.HasPrefix(got.Headline, "INCONCLUSIVE") || !strings.Contains(got.Findings.Error(), "--port-range") {
		t.Fatal(got)
	}
	got = c.test(t, "--duration", "20ms", "--port-range", "20000-20009").requirePass(t)
	if !strings.HasPrefix(got.Headline, "INCONCLUSIVE") || !strings.Contains(got.Headline, "packet loss and MTU") {
		t.Error(got)
	}
	for _, p := range got.Ports {
		if !p.OK {
			t.Errorf("%+v", p)
		}
	}
}

// Such a firewall lets its own host's connections and probes out, and their answers in.
func TestAStatefulFirewallIsPlacedOnItsHost(t *testing.T) {
	t.Parallel()
	c := newCluster(t, builtin, 4, 2).start(t)
	for host := 1; host <= times(1, 4); host++ {
		p := port{host%4 + 1, 2}
		c.filter(t, p, "ct state established,related accept")
		c.filter(t, p, "iifname eth2 meta l4proto { tcp, udp } reject")
		got := c.test(t, quick...)
		got.require(t, at(p, "port-blocked"))
		if strings.Contains(got.Findings.Error(), "own ports") {
			t.Error(got)
		}
		c.on(t, p, "nft flush ruleset")
	}
}

func TestCablesThatAreSwappedUnderWarmARPCaches(t *testing.T) {
	t.Parallel()
	c := newCluster(t, builtin, 4, 2).start(t)
	c.test(t, quick...).requirePass(t)
	swapCables(t, c, port{2, 1})
	// The code depends on when the stale entries expire.
	got := c.test(t, quick...)
	for _, f := range got.blamed() {
		if f.Hosts != "node2" {
			t.Error(got)
		}
	}
	if got.status != 1 || strings.Contains(got.Findings.Error(), "own ports") {
		t.Error(got)
	}
}

// flood keeps a connection from one port to another full, until the test ends.
func (c *cluster) flood(t *testing.T, from, to port) {
	var listener net.Listener
	var conn net.Conn
	err := c.Inside(c.hosts[to.host-1], func() (err error) {
		listener, err = net.Listen("tcp", to.ip()+":0")
		return err
	})
	if err == nil {
		t.Cleanup(func() { listener.Close() })
		err = c.Inside(c.hosts[from.host-1], func() (err error) {
			conn, err = net.Dial("tcp", listener.Addr().String())
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	go func() {
		if sink, err := listener.Accept(); err == nil {
			_, _ = io.Copy(io.Discard, sink)
			sink.Close()
		}
	}()
	go func() {
		for block := make([]byte, 1<<20); ; {
			if _, err := conn.Write(block); err != nil {
				return
			}
		}
	}()
}

func TestAHealthyClusterIsNotBlamedForItsLoad(t *testing.T) {
	for name, disturb := range map[string]func(*testing.T, *cluster){
		"busy cores": func(t *testing.T, c *cluster) {
			for range 2 {
				c.admin.Start(t, "sh", "-c", "while :; do :; done")
			}
		},
		"other traffic": func(t *testing.T, c *cluster) {
			c.eachPort(func(p port) { c.shapeSending(t, p, 1000) }) // so that the traffic fills links, and not CPUs
			c.flood(t, port{1, 1}, port{2, 1})
			c.flood(t, port{4, 2}, port{3, 2})
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, oldUCX, 6, 2).start(t)
			disturb(t, c)
			for range times(1, 20) {
				t.Log(c.test(t).requirePass(t).Headline)
			}
		})
	}
}
