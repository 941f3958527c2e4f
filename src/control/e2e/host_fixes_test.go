package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

// configLine finds the line of the config that a fix asks for: the whole fix, or the end of its comment.
var configLine = regexp.MustCompile(`(?:^|then set )((\w+): [^#]*)`)

// applyFix does what an admin would: it pastes the command, and replaces the key of the config that the fix names.
func applyFix(t *testing.T, h *testbed.Host, config string, f finding.Finding) {
	t.Helper()
	line := configLine.FindStringSubmatch(f.Fix)
	if line == nil || !strings.HasPrefix(f.Fix, line[1]) {
		h.Sh(t, f.Fix)
	}
	if line == nil {
		return
	}
	text, err := os.ReadFile(config)
	key := regexp.MustCompile(`\b` + line[2] + `: .*`)
	if err != nil || !key.Match(text) {
		t.Fatalf("%s has no key for %q: %v", config, f.Fix, err)
	}
	if err := os.WriteFile(config, key.ReplaceAllLiteral(text, []byte(line[1])), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestOneHostsFixesPutTheTrafficOnTheFabric(t *testing.T) {
	t.Parallel()
	testbed.Long(t)
	const stacked = `a=$(ip -4 -br address show fab0 | awk '{print $3}')
		ip address flush fab0
		ip link set fab0 down name under
		echo 1 >/proc/sys/net/ipv4/conf/under/arp_ignore
		ip link add link under name fab0 type macvlan
		ip address add $a dev fab0`
	const bridged = `a=$(ip -4 -br address show fab0 | awk '{print $3}')
		ip address flush fab0
		ip link add name switch up type bridge
		ip link set fab0 master switch
		ip link add link switch name storage up type macvlan
		echo 1 >/proc/sys/net/ipv4/conf/switch/arp_ignore
		ip address add $a dev storage`
	// Each host reaches the other only by a route, which the kernel drops when the interface goes down.
	const routed = `a=$(ip -4 -br address show fab0 | awk '{print $3}')
		ip address flush fab0
		ip link set fab0 down; ip link set fab0 name a,b up
		ip address add ${a%/*}/32 dev a,b; ip route add 10.1.0.0/24 dev a,b`
	for name, test := range map[string]struct {
		plant, iface, port string // on both hosts
		want               finding.Code
	}{
		"switched off":                    {"ip link set fab0 down", "fab0", "31416", "link-down"},
		"off with its parent":             {stacked, "fab0", "31416", "link-down"},
		"no address":                      {"ip address flush fab0", "fab0", "31416", "no-address"},
		"off and without an address":      {"ip address flush fab0; ip link set fab0 down", "fab0", "31416", "link-down"},
		"a bridge's member":               {bridged, "fab0", "31416", "interface-is-member"},
		"a comma and a route":             {routed, "a,b", "31416", "interface-name"},
		"a route to a part of the subnet": {"ip route add 10.1.0.0/25 dev mgmt", "fab0", "31416", "subnet-detour"},
		"a self-assigned address": {
			"ip address flush fab0; ip address add 169.254.7.7/16 dev fab0", "fab0", "31416", "address-self-assigned",
		},
		"a comma":          {"ip link set fab0 down; ip link set fab0 name a,b up", "a,b", "31416", "interface-name"},
		"the control port": {"", "fab0", "10000", "port-overlap"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newManagedHosts(t, "10.1.0.1/24", "10.1.0.2/24")
			text := fmt.Sprintf("transport_config: {allow_insecure: true}\nmgmt_svc_replicas: [192.168.77.1]\n"+
				"provider: builtin+tcp\nengines:\n- fabric_iface: %q\n  fabric_iface_port: %s\n", test.iface, test.port)
			for _, h := range m.hosts {
				const management = "ip -4 address show dev mgmt; ip route show default; ip route show 192.168.77.0/24"
				before := h.Sh(t, management)
				m.config = testbed.WriteFile(t, "daos_server.yml", text)
				check := func() finding.List { return faults(t, h, testbed.Server(t), "-o", m.config) }
				h.Sh(t, test.plant)
				var found finding.List
				testbed.WaitFor(t, "the links to settle", func() bool {
					found = check()
					return len(found) != 1 || found[0].Code != "no-carrier"
				})
				applyFix(t, h, m.config, expectCodes(t, found, test.want)[0])
				testbed.WaitFor(t, "the finding to clear", func() bool { return len(check()) == 0 })
				if h.Sh(t, management) != before {
					t.Errorf("%v changed the management interface", found)
				}
			}
			if test.want == "interface-name" {
				m.stem = "fabric"
			}
			m.requireTrafficOnTheFabric(t)
		})
	}
}

// variableLine finds the entry of env_vars that a fix asks for.
var variableLine = regexp.MustCompile(`^(?:add|set) (\w+=\w+) (?:to|in) .*env_vars`)

func TestConfigFixesPutTheTrafficOnTheFabric(t *testing.T) {
	t.Parallel()
	testbed.Long(t)
	testbed.SystemLibraries(t)
	for name, test := range map[string]struct {
		provider, env string
		want          finding.Code
	}{
		"two providers":                 {"ofi+tcp;ofi_rxm,ucx+tcp", "", "provider-unsupported"},
		"plain tcp in an old libfabric": {"ofi+tcp", "", "provider-unavailable"},
		"the scan's word for all":       {"all", "", "provider-unknown"},
		"segments that do not fit":      {"ucx+tcp", "UCX_TCP_TX_SEG_SIZE=128k", "env-value"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newManagedHosts(t, "10.1.0.1/24", "10.1.0.2/24")
			write := func(env ...string) {
				m.config = testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf("transport_config: {allow_insecure: true}\n"+
					"mgmt_svc_replicas: [192.168.77.1]\nprovider: %s\nengines:\n- fabric_iface: fab0\n  env_vars: [%s]\n",
					test.provider, strings.Join(env, ", ")))
			}
			write(test.env)
			found := faults(t, m.hosts[0], testbed.Server(t), "-o", m.config)
			if len(found) == 0 && test.provider == "ofi+tcp" {
				t.Skip("this libfabric has plain tcp")
			}
			f := expectCodes(t, found, test.want)[0]
			if entry := variableLine.FindStringSubmatch(f.Fix); entry != nil {
				write(test.env, entry[1])
			} else {
				f.Fix = strings.TrimPrefix(f.Fix, "keep the first: ")
				applyFix(t, m.hosts[0], m.config, f)
			}
			m.requireTrafficOnTheFabric(t)
		})
	}
}

// overflowGIDs leaves eth0 with an address that has no GID. Soft-RoCE has room for 1,024, and the kernel does not
// try again when there is room.
const overflowGIDs = `ip link del eth0.100; ip -4 address flush eth0
	for i in 0 1 2 3; do seq 0 255 | sed "s|.*|address add 10.8.$i.&/32 dev eth0|"; done >/run/fill
	ip -batch /run/fill; ip address add 10.0.0.1/24 dev eth0
	gids=/sys/class/infiniband/rxe0/ports/1/gids
	until grep -q ffff $gids/1023; do :; done; sleep 1
	sed s/add\ 10/del\ 10/ /run/fill | ip -batch -
	while grep -q ffff $gids/1023; do :; done`

// repairUser follows the check as an ordinary user with a low limit on locked memory, and then sends as that user.
func (g cabledGuests) repairUser(t *testing.T, config engineConfig, libs testbed.Libraries) {
	limit := "ulimit -S -l 64"
	asUser := func(command ...string) []string {
		shell := []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sh", "-ec", limit + "\nexec \"$@\""}
		return slices.Concat(shell, []string{"sh"}, command)
	}
	const file = "/run/daos_server.yml" // the test's own folders are closed to that user
	g.client.Must(t, "install", "-m", "0644", config.write(t), file)
	check := func() finding.List {
		return faultsOf(t, g.client.Host, asUser(testbed.Server(t), "-j", "network", "check", "-i", "-o", file)...)
	}
	for range []string{"the folder", "the device's file"} {
		applyFix(t, g.client.Host, file, expectCodes(t, check(), "device-node")[0])
	}
	found := expectCodes(t, check(), "rdma-cm-missing", "memlock")
	limit += "\n" + found[1].Fix
	applyFix(t, g.client.Host, file, found[0])
	expectCodes(t, check())

	sent, _ := g.exchange(t, config, defaultPerftestPort, asUser(perftestCommand(t, libs)...)...)
	if sent[0] < perftestPackets/2 || sent[1] != 0 {
		t.Errorf("the rails sent %v of about %d packets", sent, perftestPackets)
	}
}

func TestOneHostsFixesPutTheTrafficOnEveryRail(t *testing.T) {
	testbed.Long(t)
	libs := testbed.CurrentLibraries(t)
	testbed.Server(t) // built before the guests compete for the processors
	guests := testbed.Guests(t, 2)
	g := cabledGuests{guests[0], guests[1]}

	// A guest has no index of its modules, so its modprobe loads their files.
	cache, _ := os.UserCacheDir()
	script := "#!/bin/sh\nexec busybox insmod " + cache + "/railyard/kernel/modules/$1.ko\n"
	modprobe := testbed.WriteFile(t, "modprobe", script)
	if err := os.Chmod(modprobe, 0o755); err != nil {
		t.Fatal(err)
	}
	h := g.client.With("PATH=" + filepath.Dir(modprobe) + ":" + os.Getenv("PATH") + ":/usr/sbin:/sbin")
	const awaitPort = "until rdma link show rxe1/1 | grep -q 'state %s'; do :; done"
	config := testbed.WriteFile(t, "daos_server.yml",
		"provider: ucx+all\nfabric: {}\nengines:\n- fabric_iface: eth0\n  pinned_numa_node: 1\n"+
			"  env_vars: ["+strings.Join(libs.Env(), ", ")+"]\n")
	check := func(t *testing.T) finding.List {
		return faultsOf(t, h, testbed.Server(t), "-j", "network", "check", "-i", "-o", config)
	}
	repair := func(t *testing.T, plant string, want ...finding.Code) {
		t.Helper()
		h.Sh(t, plant)
		for _, f := range expectCodes(t, check(t), want...) {
			applyFix(t, h, config, f)
		}
		h.Sh(t, fmt.Sprintf(awaitPort, "ACTIVE"))
	}
	expectRails := func(t *testing.T, fabric string, second bool) {
		t.Helper()
		sent, _ := g.perftest(t, libs, engineConfig{Provider: "ucx+all", Iface: "eth0", Fabric: fabric})
		if sent[0] < perftestPackets/4 || second && sent[1] < perftestPackets/4 || !second && sent[1] != 0 {
			t.Errorf("the rails sent %v of about %d packets", sent, perftestPackets)
		}
	}

	// Each step starts where the one before ended, so its check also shows that the earlier findings are gone.
	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
	step("a rail is off, RDMA-CM is missing and the engine is pinned away", func(t *testing.T) {
		repair(t, "busybox rmmod rdma_ucm; ip link set eth1 down; "+fmt.Sprintf(awaitPort, "DOWN"),
			"rdma-cm-missing", "rail-lost", "numa-mismatch")
	})
	step("a rail has no address", func(t *testing.T) {
		repair(t, "ip link del eth1.100; ip -4 address flush eth1", "rail-lost")
		// The peer joins the subnet of the trial address, as it would by its own fix.
		g.server.Sh(t, "ip link del eth1.100; ip -4 address flush eth1; ip address add 198.18.255.254/16 dev eth1")
		expectRails(t, "", true)
	})
	step("a rail is the management network", func(t *testing.T) {
		repair(t, "ip route add default dev eth1", "rail-on-management")
		expectCodes(t, check(t))
		text, _ := os.ReadFile(config)
		expectRails(t, regexp.MustCompile(`fabric: \{(.*)\}`).FindStringSubmatch(string(text))[1], false)
	})
	step("the engine is on a bond's member, and the other is off", func(t *testing.T) {
		config = engineConfig{Provider: "ucx+rc", Iface: "eth2", Env: libs.Env()}.write(t)
		repair(t, "", "interface-is-member")
		repair(t, "ip link set eth3 down", "bond-degraded")
		before := g.client.SentPackets(t, "rxe2")
		g.perftest(t, libs, engineConfig{Provider: "ucx+rc", Iface: "bond0"})
		if sent := g.client.SentPackets(t, "rxe2") - before; sent < perftestPackets/2 {
			t.Errorf("the bond sent %d of about %d packets", sent, perftestPackets)
		}
	})
	for name, test := range map[string]struct {
		provider, iface string
		want            finding.Code
	}{
		"the config names the device":  {"ucx+rc", "rxe0", "interface-unknown"},
		"the port lacks the transport": {"ucx+dc_x", "eth0", "provider-unavailable"},
	} {
		step(name, func(t *testing.T) {
			broken := engineConfig{Provider: test.provider, Iface: test.iface, Fabric: "multirail: false", Env: libs.Env()}
			config = broken.write(t)
			applyFix(t, h, config, expectCodes(t, check(t), test.want)[0])
			expectCodes(t, check(t))
			text, _ := os.ReadFile(config)
			value := func(key string) string {
				return regexp.MustCompile(key + `: "?([\w+]+)`).FindStringSubmatch(string(text))[1]
			}
			fixed := engineConfig{Provider: value("provider"), Iface: value("fabric_iface"), Fabric: broken.Fabric}
			if sent, _ := g.perftest(t, libs, fixed); sent[0] < perftestPackets/2 || sent[1] != 0 {
				t.Errorf("the rails sent %v of about %d packets", sent, perftestPackets)
			}
		})
	}
	step("the GID table was full when the interface got its address", func(t *testing.T) {
		config = engineConfig{Provider: "ucx+rc", Iface: "eth0", Fabric: "multirail: false", Env: libs.Env()}.write(t)
		repair(t, overflowGIDs, "gid-unusable")
	})
	step("an ordinary user may neither open the devices nor lock memory", func(t *testing.T) {
		h.Sh(t, "chmod 0600 /dev/infiniband/*; chmod 0700 /dev/infiniband")
		g.repairUser(t, engineConfig{Provider: "ucx+rc", Iface: "eth0", Fabric: "multirail: false", Env: libs.Env()}, libs)
	})
	step("UCX without rdmacm", func(t *testing.T) {
		config = engineConfig{Provider: "ucx+all", Iface: "bond0", Env: append(libs.Env(), "UCX_MODULES=ib")}.write(t)
		expectCodes(t, check(t), "rdma-cm-missing")
	})
}

func TestTheFixForABridgePutsUCXsTrafficOnIt(t *testing.T) {
	t.Parallel()
	testbed.Long(t)
	libs := testbed.CurrentLibraries(t)
	m := newManagedHosts(t, "10.1.0.1/24", "10.1.0.2/24")
	for i, h := range m.hosts {
		h.Sh(t, fmt.Sprintf(`ip address flush fab0; ip link add name bridge0 up type bridge; ip link set fab0 master bridge0
			ip address add 10.1.0.%d/24 dev bridge0; until grep -q 1 /sys/class/net/bridge0/carrier; do sleep 0.1; done`, i+1))
	}
	write := func(env ...string) {
		m.config = testbed.WriteFile(t, "daos_server.yml", fmt.Sprintf("transport_config: {allow_insecure: true}\n"+
			"fabric: {ignore_findings: [overlay-fabric]}\n"+ // a veth is no card
			"mgmt_svc_replicas: [192.168.77.1]\nprovider: ucx+tcp\nengines:\n- fabric_iface: bridge0\n  env_vars: [%s]\n",
			strings.Join(append(env, libs.Env()...), ", ")))
	}
	write()
	f := expectCodes(t, faults(t, m.hosts[0], testbed.Server(t), "-o", m.config), "provider-unavailable")[0]
	write(variableLine.FindStringSubmatch(f.Fix)[1])
	m.requireTrafficOnTheFabric(t)
}
