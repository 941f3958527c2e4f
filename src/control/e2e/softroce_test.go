package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// cabledGuests hold the scan and the plan against a real RDMA stack.
type cabledGuests struct{ client, server *testbed.Guest }

func TestSoftRoCE(t *testing.T) {
	testbed.Server(t) // built before the guests compete for the processors
	guests := testbed.Guests(t, 2)
	g := cabledGuests{guests[0], guests[1]}
	for _, test := range []struct {
		name string
		run  func(*testing.T, testbed.Libraries)
	}{
		{"scan", g.testScan},
		{"rails", g.testRails},
		{"puts and gets", g.testPutsAndGets},
		{"CaRT", g.testCaRT},
		{"libfabric", g.testLibfabric},
		{"registration", g.testRegistration},
		{"binding", g.testBinding},
		{"traffic", g.testTraffic},
		{"generated", g.testGenerated},
		{"client", g.testClient},
		{"IPv6", g.testIPv6},
		{"port down", g.testPortDown},
	} {
		t.Run(test.name, func(t *testing.T) { testbed.EachLibraries(t, test.run) })
	}
}

func (g cabledGuests) testScan(t *testing.T, libs testbed.Libraries) {
	h := g.client.With(libs.Env()...)
	scan := scanHost(t, h, "all")
	if diff := cmp.Diff(toolOffers(t, h, libs, "lo"), scan.offers()); diff != "" {
		t.Errorf("the tools (-) and the scan (+) differ:\n%s", diff)
	}

	var links []struct{ Ifname, Netdev string }
	if err := json.Unmarshal([]byte(h.Must(t, "rdma", "-j", "link")), &links); err != nil {
		t.Fatal(err)
	}
	devices := map[string]string{}
	for _, link := range links {
		devices[link.Netdev] = link.Ifname
	}
	devices["eth0.100"], devices["eth1.100"] = devices["eth0"], devices["eth1"]
	if diff := cmp.Diff(devices, scan.domains("ofi+verbs;ofi_rxm")); diff != "" {
		t.Errorf("rdma link (-) and the scan (+) differ:\n%s", diff)
	}

	if diff := cmp.Diff(map[string]string{
		"eth0": "rxe0:1,rxe1:1", "eth0.100": "rxe0:1,rxe1:1",
		"eth1": "rxe1:1,rxe0:1", "eth1.100": "rxe1:1,rxe0:1",
		"bond0": "rxe2:1",
	}, scan.domains("ucx+all")); diff != "" {
		t.Errorf("multirail names:\n%s", diff)
	}
	for _, entry := range scan {
		if strings.HasPrefix(entry.Device, "eth1") != (entry.NumaNode == 1) {
			t.Errorf("wrong NUMA node: %+v", entry)
		}
	}
}

func (g cabledGuests) testPortDown(t *testing.T, libs testbed.Libraries) {
	setPort := func(state, portState string) {
		const script = "ip link set eth1 %s; until rdma link show rxe1/1 | grep -q 'state %s'; do :; done"
		g.client.Sh(t, fmt.Sprintf(script, state, portState))
	}
	setPort("down", "DOWN")
	defer setPort("up", "ACTIVE")
	want := map[string]string{"eth0": "rxe0:1", "eth0.100": "rxe0:1", "bond0": "rxe2:1"}
	if diff := cmp.Diff(want, scanHost(t, g.client.With(libs.Env()...), "ucx+all").domains("ucx+all")); diff != "" {
		t.Errorf("with eth1 down:\n%s", diff)
	}
}

// captures are the packets on each of the two rails.
type captures [2][]testbed.Packet

// exchange runs a tool on both guests with nothing but each one's plan, and
// returns the client's packet counts and the captures of the two rails.
func (g cabledGuests) exchange(t *testing.T, config engineConfig, port int, tool ...string) ([2]int, captures) {
	t.Helper()
	server := g.server.Start(t, only(config.plan(t, g.server.Host), tool...)...)
	clientEnv := config.plan(t, g.client.Host)
	g.server.WaitForPort(t, port)
	counters := func() [2]int { return [2]int{g.client.SentPackets(t, "rxe0"), g.client.SentPackets(t, "rxe1")} }

	before := counters()
	var wire captures
	var results [2]testbed.Result
	wire[0] = g.client.Capture(t, "eth0", func() {
		wire[1] = g.client.Capture(t, "eth1", func() {
			client := g.client.Start(t, only(clientEnv, append(tool, "10.0.2.2")...)...) // they meet over the bond
			results = [2]testbed.Result{client.Wait(t), server.Wait(t)}
		})
	})
	for _, result := range results {
		if result.Status != 0 || strings.Contains(result.String(), "unused") {
			t.Errorf("under %q: %v", clientEnv, result)
		}
	}
	after := counters()
	sent := [2]int{after[0] - before[0], after[1] - before[1]}
	t.Logf("packets sent on the rails: %v", sent)
	return sent, wire
}

// expectMarks fails unless each packet, other than the connection manager's, has the class and VLAN.
func expectMarks(t *testing.T, wire captures, class uint8, vlan int) {
	t.Helper()
	packets := slices.DeleteFunc(slices.Concat(wire[:]...), func(p testbed.Packet) bool { return p.QueuePair == 1 })
	if len(packets) == 0 {
		t.Error("no packet was captured")
	}
	congested := class
	if class&3 != 0 {
		congested |= 3 // a queue that backs up may set both ECN bits of a class that has one
	}
	if i := slices.IndexFunc(packets, func(p testbed.Packet) bool {
		return p.TrafficClass != class && p.TrafficClass != congested || p.VLAN != vlan
	}); i >= 0 {
		t.Errorf("packet %d of %d is %+v, want class %d on VLAN %d", i, len(packets), packets[i], class, vlan)
	}
	t.Logf("%d packets captured", len(packets))
}

// perftestPackets is what perftest sends: 4 MiB, in Soft-RoCE's packets of 1 KiB.
const perftestPackets = 4096

func (g cabledGuests) perftest(t *testing.T, libs testbed.Libraries, config engineConfig) ([2]int, captures) {
	t.Helper()
	config.Env = libs.Env()
	return g.exchange(t, config, defaultPerftestPort, perftestCommand(t, libs)...)
}

const defaultPerftestPort = 13337

func perftestCommand(t *testing.T, libs testbed.Libraries) []string {
	return []string{libs.Tool(t, "ucx_perftest"), "-t", "tag_bw", "-s", "1048576", "-n", "3", "-w", "1"}
}

func (g cabledGuests) testRails(t *testing.T, libs testbed.Libraries) {
	const ucxDefaultClass = 106
	for _, tc := range []struct {
		name   string
		config engineConfig
		rails  [2]bool
		class  uint8
		vlan   int
	}{
		{
			"both with a class",
			engineConfig{Provider: "ucx+all", Iface: "eth0", Fabric: "traffic_class: 160"}, bothRails, 160, 0,
		},
		{
			"one without a class",
			engineConfig{Provider: "ucx+all", Iface: "eth1", Fabric: "multirail: false, traffic_class: none"}, ownRail, 0, 0,
		},
		{"both on a VLAN", engineConfig{Provider: "ucx+rc_verbs", Iface: "eth0.100"}, bothRails, ucxDefaultClass, 100},
		{"both with datagrams", engineConfig{Provider: "ucx+ud", Iface: "eth0"}, bothRails, ucxDefaultClass, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			sent, wire := g.perftest(t, libs, tc.config)
			for rail, used := range tc.rails {
				if used && sent[rail] < perftestPackets/4 || !used && sent[rail] != 0 {
					t.Errorf("rxe%d sent %d of about %d packets", rail, sent[rail], perftestPackets)
				}
			}
			expectMarks(t, wire, tc.class, tc.vlan)
		})
	}
}

// UCX would take the parent's IPv4 GID, so the plan has to pin the VLAN's own.
func (g cabledGuests) testIPv6(t *testing.T, libs testbed.Libraries) {
	for i, guest := range []*testbed.Guest{g.client, g.server} {
		guest.Sh(t, fmt.Sprintf(`for rail in 0 1; do
			ip link add link eth$rail name six$rail up type vlan id 6
			ip address add fd00:$rail::%d/64 dev six$rail
		done`, i+1))
		defer guest.Sh(t, "ip link del six0; ip link del six1")
	}
	sent, wire := g.perftest(t, libs, engineConfig{Provider: "ucx+all", Iface: "six0"})
	if overIPv4 := len(wire[0]) + len(wire[1]); min(sent[0], sent[1]) < perftestPackets/4 || overIPv4 != 0 {
		t.Errorf("the rails sent %v packets, and %d went over IPv4", sent, overIPv4)
	}
}

// libfabric sets no class, so the plan objects to one until the host imposes it.
func (g cabledGuests) testLibfabric(t *testing.T, libs testbed.Libraries) {
	config := engineConfig{Provider: "ofi+verbs", Iface: "eth1", Fabric: "traffic_class: 160", Env: libs.Env()}
	objection := g.client.Run(t, testbed.Server(t), "network", "plan", "-o", config.write(t))
	fix := regexp.MustCompile(`mkdir .*default_roce_tos`).FindString(objection.String())
	if fix == "" {
		t.Fatalf("a class that the host does not have: %v", objection)
	}
	for _, guest := range []*testbed.Guest{g.client, g.server} {
		guest.Sh(t, fix)
		defer guest.Sh(t, strings.Replace(fix, "160", "0", 1))
	}

	const pingpongPort = 47592
	tool := []string{libs.Tool(t, "fi_pingpong"), "-e", "rdm", "-c", "-S", "65536", "-I", "8"}
	sent, wire := g.exchange(t, config, pingpongPort, tool...)
	if sent[0] != 0 || sent[1] < 8*64 {
		t.Errorf("the rails sent %v packets, want at least 512, all on the second", sent)
	}
	expectMarks(t, wire, 160, 0)
}

func (g cabledGuests) testRegistration(t *testing.T, libs testbed.Libraries) {
	auto := "inf"
	if libs.Current() {
		auto = "4G"
	}
	for setting, want := range map[string]string{"auto": auto, "on": "4G", "off": "inf"} {
		key := "multithreaded_registration: " + setting
		env := engineConfig{Provider: "ucx+all", Iface: "eth0", Fabric: key, Env: libs.Env()}.plan(t, g.client.Host)
		settings := g.client.Must(t, only(env, libs.Tool(t, "ucx_info"), "-c")...)
		if got := regexp.MustCompile(`UCX_IB_REG_MT_THRESH=.*`).FindString(settings); got != "UCX_IB_REG_MT_THRESH="+want {
			t.Errorf("with %s, UCX reports %q, want %s", setting, got, want)
		}
		if setting == "auto" && libs.Current() && strings.Contains(strings.Join(env, " "), "REG_MT") {
			t.Errorf("a sound UCX is not left its default: %q", env)
		}
	}
}

func (g cabledGuests) testBinding(t *testing.T, libs testbed.Libraries) {
	node := 0
	if libs.Current() {
		node = 1
	}
	report := []string{"sh", "-c", `echo bound $(grep Cpus_allowed_list /proc/self/status) \
		$(grep -om1 'prefer:[0-9]*' /proc/self/numa_maps); exec sleep 1000`}
	config := engineConfig{Provider: "ucx+all", Iface: "eth" + strconv.Itoa(node), Env: libs.Env(), Command: report}
	server := config.start(t, g.client.Host)
	server.WaitForOutput(t, fmt.Sprintf("bound Cpus_allowed_list: %d prefer:%[1]d", node))
}

// No EFA device is at hand, but libfabric can still confirm the names that a plan for one uses.
func TestLibfabricKnowsTheEFASettings(t *testing.T) {
	libs := testbed.CurrentLibraries(t)
	node := testbed.NewNetwork(t).Host(t, "node")
	sysroot := t.TempDir()
	if err := os.CopyFS(sysroot, synthetic.New().EFA("rdmap0s6", 0).Tree()); err != nil {
		t.Fatal(err)
	}
	config := engineConfig{Provider: "ofi+efa", Iface: "rdmap0s6"}.write(t)
	env := node.Must(t, testbed.Server(t), "network", "plan", "--sysroot", sysroot, "-o", config, "--format", "env")
	planned := regexp.MustCompile(`(?m)^FI_\w+`).FindAllString(env, -1)
	if !slices.Contains(planned, "FI_EFA_USE_UNSOLICITED_WRITE_RECV") {
		t.Errorf("the plan is:\n%s", env)
	}
	known := node.With(libs.Env()...).Must(t, libs.Tool(t, "fi_info"), "-e")
	for _, name := range planned {
		if !strings.Contains(known, "# "+name+": ") {
			t.Errorf("fi_info -e does not list %s", name)
		}
	}
}
