package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// randomRouting writes commands for `ip -batch` that make routes and rules of every kind within 10.9.0.0/27.
func randomRouting(random *rand.Rand) string {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	prefix := func() string {
		addr := netip.AddrFrom4([4]byte{10, 9, 0, byte(random.IntN(32))})
		return netip.PrefixFrom(addr, 26+random.IntN(7)).Masked().String()
	}
	var lines []string
	for range 12 {
		to := pick(prefix(), prefix(), prefix(), "default")
		route := pick(to+" dev eth0", to+" dev eth1", to+" via 10.0.1.9", to+" dev eth0", "throw "+to, "prohibit "+to)
		lines = append(lines, fmt.Sprintf("route replace %s metric %d table %s", route, random.IntN(3),
			pick("main", "7", "300")))
	}
	for i := range 4 {
		selector := pick("from 10.0.0.1", "from 10.0.1.0/24", "to "+prefix(), "not to "+prefix(), "fwmark 5", "iif eth0",
			"iif lo", "ipproto tcp", "not ipproto tcp", "ipproto udp")
		action := pick("table 7", "table 300", "table 7 suppress_prefixlength 28", "goto 32766", "table 300", "prohibit")
		lines = append(lines, fmt.Sprintf("rule add priority %d %s %s", 100+i, selector, action))
	}
	return strings.Join(lines, "\n")
}

// The check looks routes up in a snapshot, so it must come to the kernel's own answer.
func TestRouteLookupAgreesWithTheKernel(t *testing.T) {
	testbed.Long(t)
	network := testbed.NewNetwork(t)
	var addresses []netip.Addr
	for i := range 40 {
		addresses = append(addresses, netip.AddrFrom4([4]byte{10, 9, 0, byte(i)}))
	}
	for seed := range uint64(8) {
		h := network.Host(t, fmt.Sprint("node", seed))
		network.Plug(t, h, "eth0", "a", "10.0.0.1/24")
		network.Plug(t, h, "eth1", "b", "10.0.1.1/24")
		commands := randomRouting(rand.New(rand.NewPCG(seed, 0)))
		h.Must(t, "ip", "-batch", testbed.WriteFile(t, "routes", commands))
		facts, err := host.ReadSnapshot(strings.NewReader(h.Must(t, testbed.Server(t), "network", "snapshot")))
		if err != nil {
			t.Fatal(err)
		}
		router := topology.NewRouter(facts.Routing)
		for _, from := range []string{"10.0.0.1", "10.0.1.1"} {
			port := topology.Port{Address: netip.MustParsePrefix(from + "/24"), Binding: topology.ToAddress}
			script := "for i in $(seq 0 39); do echo $(ip route get 10.9.0.$i from " + from + " ipproto tcp 2>&1); done"
			kernel := strings.Split(h.Sh(t, script), "\n")
			start := 0
			for _, end := range router.Split(addresses) {
				ours := ""
				if hops := router.Lookup(port, addresses[start]).Route.Hops; hops != nil {
					ours = hops[0].Interface
				}
				for ; start < end; start++ {
					if regexp.MustCompile(`eth\d`).FindString(kernel[start]) != ours {
						t.Fatalf("from %s we take %q to %s, and the kernel says %s\n%s", from, ours, addresses[start], kernel[start],
							commands)
					}
				}
			}
		}
	}
}

// managedHosts are hosts with a management network that has the default route, and fabric interfaces on one switch.
type managedHosts struct {
	network   *testbed.Network
	hosts     []*testbed.Host
	engines   int
	config    string
	ownConfig map[*testbed.Host]string // in place of config
	stem      string                   // of the fabric interfaces' names
}

// newManagedHosts makes a host for each list of addresses, with an engine on fab0, fab1 and so on.
func newManagedHosts(t *testing.T, addresses ...string) *managedHosts {
	network := testbed.NewNetwork(t)
	m := &managedHosts{network: network, stem: "fab", engines: len(strings.Fields(addresses[0]))}
	for i, own := range addresses {
		h := network.Host(t, fmt.Sprint("node", i+1))
		network.Plug(t, h, "mgmt", "management", fmt.Sprintf("192.168.77.%d/24", i+1))
		h.Sh(t, "ip route add default dev mgmt")
		for n, address := range strings.Fields(own) {
			network.Plug(t, h, fmt.Sprint("fab", n), "fabric", address)
		}
		m.hosts = append(m.hosts, h)
	}
	return m
}

func (m *managedHosts) useProvider(t *testing.T, provider string) {
	var text strings.Builder
	text.WriteString("transport_config: {allow_insecure: true}\nmgmt_svc_replicas: [192.168.77.1]\n" +
		"provider: " + provider + "\nengines:\n")
	for n := range m.engines {
		fmt.Fprintf(&text, "- fabric_iface: fab%d\n", n)
	}
	m.config = testbed.WriteFile(t, "daos_server.yml", text.String())
}

func (m *managedHosts) configOf(h *testbed.Host) string { return cmp.Or(m.ownConfig[h], m.config) }

// check judges a folder of the hosts' snapshots.
func (m *managedHosts) check(t *testing.T) finding.List {
	dir := t.TempDir()
	for _, h := range m.hosts {
		snapshot := h.Must(t, testbed.Server(t), "network", "snapshot", "-o", m.configOf(h))
		if err := os.WriteFile(filepath.Join(dir, h.Name+".json"), []byte(snapshot), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return faultsOf(t, m.hosts[0], testbed.Server(t), "-j", "network", "check", "--snapshot", dir)
}

// applyFixes pastes each fix on its hosts, and requires that this leaves the management interface alone.
func (m *managedHosts) applyFixes(t *testing.T, findings finding.List) {
	const management = "ip -4 address show dev mgmt; ip route show default; ip route show 192.168.77.0/24; " +
		"cd /proc/sys/net/ipv4/conf; grep . all/* mgmt/*"
	for _, h := range m.hosts {
		before := h.Sh(t, management)
		for _, f := range findings {
			if provider, ok := strings.CutPrefix(f.Fix, "provider: "); ok {
				m.useProvider(t, provider)
			} else if hosts, _ := hostlist.Expand([]string{f.Hosts}, 1); slices.Contains(hosts, h.Name+":1") {
				h.Sh(t, f.Fix)
			}
		}
		if h.Sh(t, management) != before {
			t.Errorf("a fix changed the management interface of %s: %v", h.Name, findings)
		}
	}
}

// requireTrafficOnTheFabric runs the network test, and reads from the kernel where its bytes went.
func (m *managedHosts) requireTrafficOnTheFabric(t *testing.T) {
	for _, h := range m.hosts {
		h.With("RAILYARD_CONTROL_METADATA_PATH="+t.TempDir()).Start(t, testbed.Server(t), "start", "-o", m.configOf(h))
	}
	dmg := func(args ...string) testbed.Result {
		return m.hosts[0].Run(t, append([]string{testbed.Dmg(t), "-i"}, args...)...)
	}
	joined := fmt.Sprintf("[0-%d] Joined", len(m.hosts)*m.engines-1)
	testbed.WaitFor(t, "all to join", func() bool { return strings.Contains(dmg("system", "query").Stdout, joined) })
	expectCodes(t, faults(t, m.hosts[0], testbed.Dmg(t), "-i", "-l", fmt.Sprintf("192.168.77.[1-%d]", len(m.hosts))))
	expectOutput(t, dmg("network", "test", "--duration", "20ms", "--pair-timeout", "1m"), 0)
	for _, h := range m.hosts {
		moved := func(iface string) (sum int) {
			for counter := range strings.FieldsSeq(h.Sh(t, "cat /sys/class/net/"+iface+"/statistics/[rt]x_bytes")) {
				n, _ := strconv.Atoi(counter)
				sum += n
			}
			return sum
		}
		for n := range m.engines {
			if fabric, management := moved(fmt.Sprint(m.stem, n)), moved("mgmt"); fabric < 1<<20 || management > 1<<20 {
				t.Errorf("%s moved %d bytes on fab%d and %d on mgmt", h.Name, fabric, n, management)
			}
		}
	}
}

func TestTheFixForAWrongInterfacePutsTheTrafficOnTheFabric(t *testing.T) {
	t.Parallel()
	testbed.Long(t)
	m := newManagedHosts(t, "10.1.0.1/24", "10.1.0.2/24", "10.1.0.3/24")
	m.useProvider(t, "builtin+tcp")
	odd := m.hosts[0]
	odd.Sh(t, "ip link add spare up type veth peer name other; ip link set other up; ip address add 10.9.0.1/24 dev spare")
	text := strings.Replace(string(must(os.ReadFile(m.config))), "fab0", "spare", 1)
	config := testbed.WriteFile(t, "daos_server.yml", text)
	m.ownConfig = map[*testbed.Host]string{odd: config}
	applyFix(t, odd, config, expectCodes(t, m.check(t), "route-outside-fabric")[0])
	m.requireTrafficOnTheFabric(t)
}

func TestRouteFixesPutTheTrafficOnTheFabric(t *testing.T) {
	t.Parallel()
	testbed.Long(t)
	testbed.NeedTool(t, "sysctl")
	flat := []string{"10.1.0.1/24", "10.1.0.2/24"}
	for name, test := range map[string]struct {
		provider  string
		addresses []string
		plant     string // on the first host
		want      []finding.Code
	}{
		"own subnets": {
			"ofi+tcp;ofi_rxm", []string{"10.1.0.1/24", "10.2.0.1/24"}, "",
			[]finding.Code{"route-outside-fabric", "route-outside-fabric"},
		},
		"own subnets in IPv6": {
			"builtin+tcp", []string{"fd00:1::1/64", "fd00:2::1/64"}, "", []finding.Code{"route-missing", "route-missing"},
		},
		"a route by management": {
			"ucx+tcp", flat, "ip route add 10.1.0.0/25 dev mgmt metric 5", []finding.Code{"route-outside-fabric"},
		},
		"a policy rule": {
			"ofi+tcp;ofi_rxm", flat, "ip route add default dev mgmt table 9; ip rule add from 10.1.0.1 table 9",
			[]finding.Code{"route-outside-fabric"},
		},
		"a rule that refuses": {"builtin+tcp", flat, "ip rule add to 10.1.0.2 prohibit", []finding.Code{"route-missing"}},
		"a wrong subnet": {
			"builtin+tcp", []string{"10.9.0.1/24", "10.1.0.2/24", "10.1.0.3/24"}, "", []finding.Code{"route-outside-fabric"},
		},
		"a wrong netmask": {"builtin+tcp", []string{"10.1.0.1/25", "10.1.0.2/24"}, "", []finding.Code{"netmask-differs"}},
		"a narrower subnet on another interface": {
			"builtin+tcp", flat,
			"ip link add spare up type veth peer name other; ip link set other up; ip address add 10.1.0.99/25 dev spare",
			[]finding.Code{"route-outside-fabric"},
		},
		"a smaller MTU": {"builtin+tcp", flat, "ip link set fab0 mtu 1400", []finding.Code{"mtu-differs"}},
		"a peer's address on another interface": {
			"builtin+tcp", flat, "ip link add spare type veth; ip address add 10.1.0.2/32 dev spare",
			[]finding.Code{"address-duplicate"},
		},
		"strict reverse paths on two subnets": {
			"ofi+tcp;ofi_rxm", []string{"10.1.0.1/24 10.2.0.1/24", "10.1.0.2/24 10.2.0.2/24"},
			"sysctl -w net.ipv4.conf.all.rp_filter=1", []finding.Code{"subnet-sysctl", "subnet-sysctl"},
		},
		"UCX on two interfaces of one subnet": {
			"ucx+tcp", []string{"10.1.0.1/24 10.1.0.11/24", "10.1.0.2/24 10.1.0.12/24"}, "",
			[]finding.Code{"subnet-shared", "subnet-sysctl", "subnet-route", "subnet-route"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if test.provider != "builtin+tcp" {
				testbed.NeedTool(t, "ucx_info")
				testbed.NeedTool(t, "fi_info")
			}
			m := newManagedHosts(t, test.addresses...)
			m.useProvider(t, test.provider)
			m.hosts[0].Sh(t, test.plant)
			m.applyFixes(t, expectCodes(t, m.check(t), test.want...))
			expectCodes(t, m.check(t))
			m.requireTrafficOnTheFabric(t)
		})
	}
}

// Each host has a subnet of its own behind a router. With more than eight, the fix has one wide route.
func TestTheFixesOfRoutedHostsPutTheTrafficOnTheFabric(t *testing.T) {
	t.Parallel()
	testbed.Long(t)
	for name, size := range map[string]int{"a route for each subnet": 3, "one wide route": 10} {
		t.Run(name, func(t *testing.T) {
			var addresses []string
			for n := 1; n <= size; n++ {
				addresses = append(addresses, fmt.Sprintf("10.1.%d.1/24", n))
			}
			m := newManagedHosts(t, addresses...)
			m.useProvider(t, "builtin+tcp")
			router := m.network.Switches()
			router.Sh(t, "cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 | tee conf/*/send_redirects")
			for i, h := range m.hosts {
				router.Sh(t, fmt.Sprintf("ip address add 10.1.%d.254/24 dev fabric", i+1))
				h.Sh(t, fmt.Sprintf("ip route add 172.16.0.0/16 via 10.1.%d.254", i+1))
			}
			everyHost := slices.Repeat([]finding.Code{"route-outside-fabric"}, size)
			m.applyFixes(t, expectCodes(t, m.check(t), everyHost...))
			expectCodes(t, m.check(t))
			m.requireTrafficOnTheFabric(t)
		})
	}
}
