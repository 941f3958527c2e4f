package check

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

const (
	twoEngines  = "provider: ucx+all\nengines:\n- fabric_iface: ib0\n- fabric_iface: ib1\n"
	roceEngines = "provider: ucx+all\nengines:\n- fabric_iface: eth0\n- fabric_iface: eth1\n"
)

func oneEngine(provider, iface string) string {
	return fmt.Sprintf("provider: %s\nengines:\n- fabric_iface: %s\n", provider, strconv.Quote(iface))
}

func report(t *testing.T, name string, facts *host.Facts, text string) Report {
	t.Helper()
	cfg, findings := config.ParseServer(config.Source{Path: "f", Data: []byte(text)})
	if findings.Err() != nil {
		t.Fatal(findings)
	}
	r := Run(cfg, plan.Build(cfg, facts, nil))
	r.Hosts, r.Machine = []string{name}, name
	return r
}

// expect compares findings with lines of "severity code words".
func expect(t testing.TB, findings finding.List, want ...string) {
	t.Helper()
	if len(findings) != len(want) {
		t.Fatalf("got %v\nwant %q", findings, want)
	}
	for i, f := range findings {
		words, ok := strings.CutPrefix(want[i], fmt.Sprintf("%s %s ", f.Severity, f.Code))
		if !ok || !strings.Contains(f.Hosts+": "+f.Error(), words) || f.Fix == "" {
			t.Errorf("got %s %s %s: %v\nwant %s", f.Severity, f.Code, f.Hosts, f, want[i])
		}
	}
}

func current(h *synthetic.Host, edits ...func(*host.Facts)) *host.Facts {
	facts := h.WithLibraries("1.22.0", "2.6")
	for _, edit := range edits {
		edit(facts)
	}
	return facts
}

func oneSubnet() *synthetic.Host {
	return synthetic.New().RoCE("mlx5_0", "eth0", 0, "10.0.0.1/24").RoCE("mlx5_1", "eth1", 1, "10.0.0.2/24").
		Write("proc/sys/net/ipv4/conf/all", "accept_local=0", "arp_ignore=0")
}

func TestOneFindingForEachCause(t *testing.T) {
	ib, roce := synthetic.TwoRails, synthetic.TwoRoCERails
	const conf = "proc/sys/net/ipv4/conf"
	tuned := func() *synthetic.Host { return oneSubnet().Write(conf+"/all", "accept_local=1", "arp_ignore=2") }
	bond := func() *synthetic.Host {
		return synthetic.New().NIC("eth0", 0, "").NIC("eth1", 0, "").Virtual("bond0", "bond", "10.0.0.1/24", "eth0", "eth1").
			Set("bond0", "bonding/mode=802.3ad 4")
	}
	memlock := func(bytes int64) func(*host.Facts) { return func(f *host.Facts) { f.Tuning.Memlock = &bytes } }
	byEth0 := func(f *host.Facts) {
		f.Tuning.Egress = map[netip.Addr]string{
			netip.MustParseAddr("10.0.0.1"): "eth0", netip.MustParseAddr("10.0.0.2"): "eth0",
		}
	}
	ports := func(first, second int, more string) string {
		return fmt.Sprintf("provider: ucx+tcp\nengines:\n- {fabric_iface: eth0, fabric_iface_port: %d%s}\n"+
			"- {fabric_iface: eth0, fabric_iface_port: %d}\n", first, more, second)
	}
	runHostCases(t, map[string]hostCase{
		"healthy InfiniBand": {current(ib(), memlock(-1)), twoEngines, ""},
		"healthy RoCE":       {current(roce()), roceEngines, ""},
		"healthy EFA":        {current(synthetic.New().EFA("efa_0", 0)), oneEngine("ofi+efa", "efa_0"), ""},
		"healthy IPv6": {
			current(synthetic.New().RoCE("mlx5_0", "eth0", 0, "fd00::1/64")), oneEngine("ucx+all", "eth0"), "",
		},
		"healthy bond":        {current(bond()), oneEngine("ucx+all", "bond0"), ""},
		"faults not planned":  {current(ib().Set("eth0", "flags=0", "../../current_link_width=1")), twoEngines, ""},
		"unreadable GID slot": {current(roce().Unreadable("mlx5_0:1", "gids/0", "gid_attrs/types/1")), roceEngines, ""},

		"no subnet manager": {
			current(ib().Set("mlx5_1:1", "state=2: INIT").Set("ib1", "operstate=down")), twoEngines,
			"error no-subnet-manager mlx5_1:1",
		},
		"no cable": {
			current(ib().Set("mlx5_1:1", "state=1: DOWN", "phys_state=2: Polling", "rate=10 Gb/sec").
				Set("ib1", "operstate=down")),
			twoEngines, "error port-down Polling",
		},
		"switched off": {
			current(roce().Set("mlx5_1:1", "state=1: DOWN").Set("eth1", "flags=0x1002")), roceEngines,
			"error link-down ip link set dev eth1 up",
		},
		"no carrier": {
			current(roce().Set("mlx5_1:1", "state=1: DOWN").
				Set("eth1", "operstate=down")), roceEngines, "error no-carrier eth1",
		},
		"no address": {
			current(synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24").IB("mlx5_1", "ib1", 1, "")), twoEngines,
			"error no-address dev ib1",
		},
		"a rail is down": {
			current(ib().Set("mlx5_1:1", "state=1: DOWN")), oneEngine("ucx+all", "ib0"), "warning rail-not-ready mlx5_1:1",
		},
		"a slow rail": {
			current(ib().Set("mlx5_1:1", "rate=10 Gb/sec")), oneEngine("ucx+all", "ib0"),
			"warning rail-slow mlx5_1:1 runs at 10 Gb/s",
		},
		"a slower fabric": {
			current(ib().Set("mlx5_1:1", "rate=10 Gb/sec", "sm_lid=0x9")), oneEngine("ucx+all", "ib0"), "",
		},
		"no DHCP answer": {
			current(ib().NIC("eth1", 0, "169.254.7.7/16")), oneEngine("ofi+tcp", "eth1"), "warning address-self-assigned eth1",
		},
		"a node without CPUs": {
			current(ib().Write("sys/devices/system/node", "node1/cpulist=")), twoEngines + "  pinned_numa_node: 0", "",
		},
		"memlock as root": {
			current(ib(), memlock(64<<10), func(f *host.Facts) { f.Tuning.MemlockExempt = true }), twoEngines,
			"warning memlock spares root",
		},
		"a rail unnamed": {current(ib()), oneEngine("ucx+all", "ib0"), "info rail-without-engine mlx5_1:1"},
		"a bond member": {
			current(bond().Set("eth1", "operstate=down")), oneEngine("ucx+all", "bond0"),
			"warning bond-degraded (mode 802.3ad, members eth0, eth1) runs without eth1",
		},
		"a standby member": {
			current(bond().Set("bond0", "bonding/mode=active-backup 1")), oneEngine("ucx+all", "bond0"),
			"info bond-one-path eth0, eth1",
		},

		"narrow PCIe": {
			current(ib().Set("ib1", "../../current_link_width=8")), twoEngines, "warning pcie-degraded 0000:13:00 runs at x8",
		},
		"slow PCIe": {
			current(ib().Set("ib0", "../../current_link_speed=8.0 GT/s PCIe")), twoEngines, "warning pcie-degraded 8 GT/s",
		},
		"an older slot": {current(ib().Set("ib0", "../../max_link_speed=32.0 GT/s PCIe")), twoEngines, ""},
		"a narrow slot": {
			current(ib().Set("ib0", "../../current_link_width=8", "../../../max_link_width=8")), twoEngines,
			"info pcie-bottleneck 128 Gb/s",
		},
		"a slow uplink": {
			current(ib().BehindSwitch("mlx5_2", "ib2", "current_link_width=4")), oneEngine("ofi+verbs", "ib2"),
			"warning pcie-degraded 0000:41:00 runs at x4",
		},
		"a good uplink": {current(ib().BehindSwitch("mlx5_2", "ib2")), oneEngine("ofi+verbs", "ib2"), ""},

		"pinned away": {
			current(ib()), twoEngines + "  pinned_numa_node: 0", "warning numa-mismatch pinned_numa_node: 1",
		},
		"container bridge": {
			current(ib().Virtual("docker0", "bridge", "172.17.0.1/16")), oneEngine("ucx+all", "docker0"),
			"warning overlay-fabric docker0",
		},
		"loopback, alone": {current(ib()), oneEngine("ucx+tcp", "lo") + "mgmt_svc_replicas: ['localhost:[1-3]']", ""},
		"loopback": {
			current(ib()), oneEngine("ucx+tcp", "lo") + "mgmt_svc_replicas: ['n[1-3]']", "error loopback-fabric loopback",
		},
		"tcp over RDMA": {current(ib()), oneEngine("ofi+tcp", "ib0"), "info rdma-unused mlx5_0:1"},
		"no RDMA driver": {
			current(roce(), func(f *host.Facts) { f.Ports = nil }), oneEngine("ucx+all", "eth0"),
			"info rdma-unused modprobe mlx5_ib",
		},
		"ports 3 apart":    {current(ib()), ports(31416, 31419, ""), "error port-overlap 31419 to 31422"},
		"ports 4 apart":    {current(ib()), ports(31416, 31420, ""), ""},
		"ports of targets": {current(ib()), ports(31416, 31430, ", targets: 16"), "error port-overlap 31416 to 31433"},
		"the control port": {current(ib()), ports(10000, 31416, ""), "error port-overlap listens on 10001"},

		"one subnet": {
			current(oneSubnet()), roceEngines,
			"warning subnet-sysctl sysctl -w net/ipv4/conf/eth0/arp_ignore=2 net/ipv4/conf/eth0/accept_local=1 ",
		},
		"one subnet, tuned": {current(tuned()), roceEngines, ""},
		"tuned by interface": {
			current(oneSubnet().
				Write(conf, "eth0/accept_local=1", "eth1/accept_local=1", "eth0/arp_ignore=1", "eth1/arp_ignore=2")),
			roceEngines, "",
		},
		"strict reverse path": {
			current(tuned().Write(conf, "all/rp_filter=1", "eth0/rp_filter=2")), roceEngines,
			"warning subnet-sysctl -w net/ipv4/conf/eth1/rp_filter=2 ",
		},
		"one route wins": {current(tuned(), byEth0), roceEngines, "warning subnet-route ip rule add from 10.0.0.2"},

		"memlock":      {current(ib(), memlock(64<<10)), twoEngines, "error memlock LimitMEMLOCK=infinity"},
		"memlock, tcp": {current(ib(), memlock(64<<10)), oneEngine("ucx+tcp", "eth0"), "info memlock 64 KiB"},
		"socket buffers": {
			current(ib().Write("proc/sys/net/core", "rmem_max=212992", "rmem_default=212992")), twoEngines,
			"warning socket-buffers net.core.rmem_max=1048576 net.core.rmem_default=1048576",
		},
		"map count": {
			current(ib().Write("proc/sys/vm", "max_map_count=65530")), twoEngines, "warning map-count vm.max_map_count=1000000",
		},
		"no UCX": {
			current(ib(), func(f *host.Facts) { f.Answers[0].UCX.Absent = true }), twoEngines, "error library-missing UCX",
		},
		"UCX without ib": {
			current(ib(), func(f *host.Facts) { f.Answers[0].UCX = &host.Library{Components: []string{"tcp"}} }), twoEngines,
			"error library-lacks-component no ib module",
		},
		"UCX without mlx5": {current(ib(), withoutMlx5), twoEngines, "warning library-unaccelerated mlx5"},
		"SRX differs": {
			current(ib()), strings.Replace(twoEngines, "ucx+all", "ofi+verbs", 1) + "  env_vars: [FI_OFI_RXM_USE_SRX=0]",
			"error engines-differ FI_OFI_RXM_USE_SRX",
		},
	})
}

func withoutMlx5(f *host.Facts) {
	for i, offer := range f.Answers[0].UCX.Offers {
		f.Answers[0].UCX.Offers[i].Transport = strings.Replace(offer.Transport, "_mlx5", "_verbs", 1)
	}
}

func TestEnginesThatRunOnAnOutdatedPlan(t *testing.T) {
	cfg, _ := config.ParseServer(config.Source{Data: []byte(twoEngines)})
	before := plan.Build(cfg, current(synthetic.TwoRails().Set("mlx5_1:1", "sm_lid=0x2")), nil)
	now := plan.Build(cfg, current(synthetic.TwoRails()), nil)
	expect(t, Outdated(now, now))
	expect(t, Outdated(before, now), "warning plan-outdated now gives UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1")

	cfg, _ = config.ParseServer(config.Source{Data: []byte(oneEngine("ucx+tcp", "eth0"))})
	at := func(address string) plan.Plan {
		return plan.Build(cfg, current(synthetic.New().NIC("eth0", 0, address)), nil)
	}
	expect(t, Outdated(at("10.0.0.1/24"), at("10.0.0.9/24")),
		"warning plan-outdated the address 10.0.0.1, but the host has changed and now gives 10.0.0.9")
}

// Each fix runs in a real shell whose tools only record their arguments.
func TestAHostileNameStaysOneArgument(t *testing.T) {
	dir := t.TempDir()
	for _, tool := range []string{"ip", "sysctl", "ethtool"} {
		if err := os.WriteFile(filepath.Join(dir, tool), []byte("#!/bin/sh\nprintf '<%s>' \"$@\"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"a;>x", "$(>x)", "`>x`", "a'&>x'", `a"|>x`, "#a", "-a"} {
		build := func(address string) *synthetic.Host {
			return synthetic.New().NIC("eth0", 0, "10.0.0.1/24").NIC(name, 0, address)
		}
		text := oneEngine("builtin+tcp", name)
		egress := func(f *host.Facts) { f.Tuning.Egress = map[netip.Addr]string{netip.MustParseAddr("10.0.0.2"): "eth0"} }
		var findings finding.List
		for _, facts := range []*host.Facts{
			current(build("")), current(build("10.0.0.2/24").Set(name, "flags=0")),
			current(build("10.0.0.2/24").Set(name, "operstate=down")),
			current(build("10.0.0.2/24").Write("proc/sys/net/ipv4/conf/all", "rp_filter=1"), egress),
		} {
			findings.Add(report(t, "n", facts, text).Findings...)
		}
		usual := report(t, "a", current(build("10.1.0.1/24")), text)
		odd := report(t, "b", current(build("10.1.0.1/24").Set(name, "mtu=9000")), text)
		findings.Add(Across([]Report{usual, odd})...)
		if len(findings) != 7 {
			t.Fatalf("%s gives %v", name, findings)
		}
		for _, f := range findings {
			shell := exec.Command("/bin/sh", "-c", f.Fix)
			shell.Dir, shell.Env = dir, []string{"PATH=" + dir}
			out, err := shell.CombinedOutput()
			if _, made := os.Stat(filepath.Join(dir, "x")); err != nil || made == nil || !strings.Contains(string(out), name) {
				t.Errorf("%s ran as %s, %v", f.Fix, out, err)
			}
		}
	}
}
