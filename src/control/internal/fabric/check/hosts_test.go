package check

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// hostCase is a host, its config, and the one finding that it should get, if any, as expect takes it.
type hostCase struct {
	facts        *host.Facts
	config, want string
}

func runHostCases(t *testing.T, cases map[string]hostCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			var want []string
			if test.want != "" {
				want = append(want, test.want)
			}
			expect(t, Across([]Report{report(t, "n", test.facts, test.config)}), want...)
		})
	}
}

func oneIB() *synthetic.Host { return synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24") }

func oneRoCE() *synthetic.Host { return synthetic.New().RoCE("mlx5_0", "eth0", 0, "10.0.0.1/24") }

var (
	onIB0  = oneEngine("ucx+all", "ib0")
	onEth0 = oneEngine("ucx+all", "eth0")
)

func TestPartitions(t *testing.T) {
	limited := func() *synthetic.Host { return oneIB().Set("mlx5_0:1", "pkeys/0=0x7fff", "pkeys/1=0x8021") }
	withChild := current(limited().Virtual("store", "", "10.1.0.1/24", "ib0").Set("store", "type=32", "pkey=0x8021"))
	runHostCases(t, map[string]hostCase{
		"limited":         {current(limited()), onIB0, "error pkey-limited link ib0 name ib0.8021 up type ipoib pkey 0x8021"},
		"limited, verbs":  {current(limited()), oneEngine("ofi+verbs", "ib0"), "error pkey-limited ib0.8021"},
		"limited, tcp":    {current(limited()), oneEngine("ofi+tcp", "ib0"), "error pkey-limited ib0.8021"},
		"a child exists":  {withChild, onIB0, `error pkey-limited fabric_iface: "store"`},
		"on that child":   {withChild, oneEngine("ucx+all", "store"), ""},
		"both kinds":      {current(limited().Set("mlx5_0:1", "pkeys/2=0xffff")), onIB0, ""},
		"no full one":     {current(oneIB().Set("mlx5_0:1", "pkeys/0=0x7fff")), onIB0, "error pkey-limited partitions.conf"},
		"an empty table":  {current(oneIB().Set("mlx5_0:1", "pkeys/0=0x0000")), onIB0, "error pkey-missing empty pkey table"},
		"an unread table": {current(oneIB().Unreadable("mlx5_0:1", "pkeys/0")), onIB0, ""},
		"a limited override": {
			current(oneIB().Set("mlx5_0:1", "pkeys/1=0x0005")), onIB0 + "  env_vars: [UCX_IB_PKEY=0x5]",
			"error pkey-limited remove UCX_IB_PKEY",
		},
		"a long name": {
			current(synthetic.New().IB("mlx5_0", "ibP257p0s0f1", 0, "10.0.0.1/24").
				Set("mlx5_0:1", "pkeys/0=0x7fff", "pkeys/1=0x8021")),
			oneEngine("ucx+all", "ibP257p0s0f1"), "error pkey-limited name ibP257p0s0.8021 up",
		},
	})
}

func TestPortsThatCannotBeUsedAsTheyLook(t *testing.T) {
	empty := func() *synthetic.Host { return synthetic.New().RoCE("mlx5_0", "", 0, "").EmptyGIDTable("mlx5_0:1") }
	onDevice := oneEngine("ucx+all", "mlx5_0")
	format1 := func(f *host.Facts) { f.Ports[0].NoGIDs = false }
	unlisted := func(f *host.Facts) { f.Answers[0].UCX.Offers = nil }
	noMasters := func(f *host.Facts) { f.Interfaces[0].Master = "" }
	noRDMACM := func(f *host.Facts) { f.RDMACMProblem = "no such file" }
	noVerbs := func(f *host.Facts) { f.Answers[0].Libfabric.Offers = nil }
	noIPoIB := current(synthetic.New().IB("mlx5_0", "ib0", 0, "").Set("ib0", "flags=0x1002"))
	team := synthetic.New().NIC("eth0", 0, "").Virtual("team0", "", "10.0.0.1/24").Enslave("eth0", "team0")
	zeroGUID := "node_guid=" + string(host.ZeroGUID)
	runHostCases(t, map[string]hostCase{
		"an empty GID table":   {current(empty()), onDevice, "error gid-unusable empty GID table"},
		"an unknown GID table": {current(empty(), format1), onDevice, ""},
		"unknown and unlisted": {current(empty(), format1, unlisted), onDevice, "error gid-unusable empty GID table"},
		"empty on management": {
			current(oneRoCE().EmptyGIDTable("mlx5_0:1"), synthetic.DefaultRouteBy("eth0")), onEth0,
			"error gid-unusable from the console",
		},
		"an NVSwitch bridge": {
			current(synthetic.New().NVSwitchBridge("mlx5_0", "mlx5_1")), onDevice, "error provider-unavailable NVSwitches",
		},
		"an enslaved function": {
			current(synthetic.AzureVM()), oneEngine("ucx+all", "enP1s1"), "error interface-is-member fabric_iface: eth0",
		},
		"enslaved, in format 1": {
			current(synthetic.AzureVM(), noMasters), oneEngine("ucx+all", "enP1s1"), "error interface-is-member of eth0",
		},
		"a member of a team": {current(team), onEth0, "error interface-is-member fabric_iface: team0"},

		"a zero node GUID":   {current(oneRoCE().Set("mlx5_0", zeroGUID)), onEth0, "warning node-guid-zero RDMA-CM"},
		"a zero GUID on EFA": {current(synthetic.New().EFA("e0", 0).Set("e0", zeroGUID)), oneEngine("ofi+efa", "e0"), ""},
		"no IPoIB":           {noIPoIB, onDevice, "warning rdma-without-ip ip link set dev ib0 up && ip address add"},
		"no IPoIB for verbs": {noIPoIB, oneEngine("ofi+verbs", "mlx5_0"), "error provider-unavailable fabric_iface: ib0"},
		"no rdma_cm":         {current(oneIB(), noRDMACM), onIB0, "error rdma-cm-missing modprobe rdma_ucm"},
		"no rdma_cm for verbs": {
			current(oneIB(), noRDMACM, noVerbs), oneEngine("ofi+verbs", "ib0"), "error rdma-cm-missing modprobe rdma_ucm",
		},
		"no rdmacm module": {
			current(oneIB(), func(f *host.Facts) { f.Answers[0].UCX.NoRDMACM = true }), onIB0, "error rdma-cm-missing module",
		},

		"Omni-Path 100, tcp": {current(synthetic.OmniPath("0x8086")), oneEngine("ofi+tcp", "ib0"), ""},
		"Omni-Path 100, UCX": {
			current(synthetic.OmniPath("0x8086")), onIB0 + "fabric: {multirail: false}",
			"warning provider-unsuited provider: ofi+tcp",
		},
		"later Omni-Path, tcp": {
			current(synthetic.OmniPath("0x434e")), oneEngine("ofi+tcp", "ib0"), "info rdma-unused provider: ofi+verbs",
		},
		"Omni-Path in INIT": {
			current(synthetic.OmniPath("0x434e").Set("hfi1_0:1", "state=2: INIT")), oneEngine("ofi+verbs", "ib0"),
			"error no-subnet-manager fix: opainfo",
		},
		"INIT":  {current(oneIB().Set("mlx5_0:1", "state=2: INIT")), onIB0, "error no-subnet-manager fix: sminfo"},
		"ARMED": {current(oneIB().Set("mlx5_0:1", "state=3: ARMED")), onIB0, "error no-subnet-manager see its log"},
	})
}

func TestNoRailIsLostWithoutAWord(t *testing.T) {
	ib, roce := synthetic.TwoRails, synthetic.TwoRoCERails
	second := func(addresses string) *synthetic.Host { return oneRoCE().RoCE("mlx5_1", "eth1", 1, addresses) }
	const slow = "rate=100 Gb/sec (2X HDR)"
	managed := synthetic.DefaultRouteBy("eth1")
	closed := func(f *host.Facts) {
		f.Ports[1].NodeProblem = "permission denied"
		ucx := f.Answers[0].UCX
		ucx.Offers = slices.DeleteFunc(ucx.Offers, func(o host.Offer) bool { return o.Device == "mlx5_1:1" })
	}
	runHostCases(t, map[string]hostCase{
		"no address":     {current(second("")), onEth0, "warning rail-lost dev eth1"},
		"another family": {current(second("fd00::1/64")), onEth0, "warning rail-lost same family"},
		"no GID":         {current(roce().EmptyGIDTable("mlx5_1:1")), onEth0, "warning rail-lost dev eth1 down"},
		"another GID index": {
			current(roce().Virtual("v0", "vlan", "10.7.0.1/24", "eth0").GIDs("mlx5_0:1", "v0")), oneEngine("ucx+all", "v0"),
			"warning rail-lost at index 7",
		},
		"another class": {
			current(roce().Set("mlx5_0", "tc/1/traffic_class=Global tclass=106")), onEth0,
			"warning rail-lost echo 106 > /sys/class/infiniband/mlx5_1/tc/1/traffic_class",
		},
		"switched off": {
			current(roce().Set("eth1", "flags=0x1002").Set("mlx5_1:1", "state=1: DOWN", "phys_state=3: Disabled")), onEth0,
			"warning rail-lost ip link set dev eth1 up",
		},
		"no carrier": {
			current(roce().Set("eth1", "operstate=down").Set("mlx5_1:1", "state=1: DOWN", "phys_state=3: Disabled")), onEth0,
			"warning rail-not-ready fix: ethtool eth1",
		},
		"a limited member":   {current(ib().Set("mlx5_1:1", "pkeys/0=0x7fff")), onIB0, "warning rail-lost full member"},
		"another partition":  {current(ib().Set("mlx5_1:1", "pkeys/0=0x8005")), onIB0, "warning rail-lost partition 0x7fff"},
		"a closed node":      {current(ib(), closed), onIB0, "warning rail-lost permission denied"},
		"slow RoCE":          {current(roce().Set("mlx5_1:1", slow)), onEth0, "warning rail-slow ethtool eth1"},
		"the own port slow":  {current(ib().Set("mlx5_0:1", slow)), onIB0, "warning rail-slow ibstat mlx5_0 1"},
		"management as rail": {current(roce(), managed), onEth0, "warning rail-on-management multirail: false"},
		"planes of one prefix": {
			current(ib().Set("mlx5_1:1", "sm_lid=0x2")), twoEngines + "fabric: {rails: [ib0, ib1]}",
			"warning rail-planes subnet_prefix",
		},

		"planes of two prefixes": {
			current(ib().Set("mlx5_1:1", "sm_lid=0x2", "gids/0=fec0:0:0:1:0:0:0:2")), onIB0 + "fabric: {rails: [ib0, ib1]}", "",
		},
		"another fabric":  {current(ib().Set("mlx5_1:1", "pkeys/0=0x8005", "sm_lid=0x2")), onIB0, ""},
		"a spare port":    {current(second("").Set("eth1", "flags=0x1002").Set("mlx5_1:1", "state=1: DOWN")), onEth0, ""},
		"slow management": {current(roce().Set("mlx5_1:1", slow), managed), onEth0, ""},
		"a bond's member": {current(second("").Virtual("bond0", "bond", "", "eth1")), onEth0, ""},
		"one rail wanted": {current(second("")), onEth0 + "fabric: {multirail: false}", ""},
		"its own engine":  {current(second("")), roceEngines, "error no-address eth1"},
	})
}

func TestPortsBehindOnePCIeLink(t *testing.T) {
	dualPort := oneIB().NextFunctionOf("mlx5_0", 1).IB("mlx5_1", "ib1", 0, "10.0.1.1/24")
	twoFunctions := func(addresses string, identity func(h *synthetic.Host, device, iface string)) *host.Facts {
		h := oneRoCE().RoCE("mlx5_1", "eth1", 0, addresses)
		for i := range 2 {
			iface := fmt.Sprint("eth", i)
			identity(h.Set(iface, "../../current_link_width=8", "../../max_link_width=8"), fmt.Sprint("mlx5_", i), iface)
		}
		return current(h)
	}
	bySwitch := func(h *synthetic.Host, _, iface string) { h.Set(iface, "phys_switch_id=aa01", "phys_port_name=p0") }
	byGUID := func(h *synthetic.Host, device, _ string) { h.Set(device, "sys_image_guid=0c42:a103:0000:0009") }
	otherPort := func(h *synthetic.Host, _, iface string) { h.Set(iface, "phys_switch_id=aa01", "phys_port_name="+iface) }
	onVerbs := oneEngine("ofi+verbs", "eth0")
	runHostCases(t, map[string]hostCase{
		"two rails on one card": {current(dualPort), twoEngines, "info pcie-bottleneck mlx5_0:1 and mlx5_1:1 can carry 400"},
		"one of them in use":    {current(dualPort), oneEngine("ofi+verbs", "ib0"), ""},
		"an idle function":      {twoFunctions("", bySwitch), onEth0, "warning port-function-idle eth1 (mlx5_1:1)"},
		"known by its GUID":     {twoFunctions("", byGUID), onVerbs, "warning port-function-idle dev eth1"},
		"both with an address":  {twoFunctions("10.0.1.1/24", bySwitch), onEth0, ""},
		"another port":          {twoFunctions("", otherPort), onVerbs, "info pcie-bottleneck 128 Gb/s"},
	})
}

func TestHealthyHostsStaySilent(t *testing.T) {
	var allRails strings.Builder
	allRails.WriteString("provider: ucx+all\nengines:\n")
	for i := range 8 {
		fmt.Fprintf(&allRails, "- fabric_iface: rail%d\n", i)
	}
	gpus := current(synthetic.GPUServer(), synthetic.DefaultRouteBy("mgmt0"))
	cases := map[string]hostCase{
		"a GPU server":                 {gpus, allRails.String(), ""},
		"a GPU server, routes unknown": {current(synthetic.GPUServer()), allRails.String(), ""},
		"an Azure VM":                  {current(synthetic.AzureVM()), onEth0, ""},
		"a pod":                        {current(synthetic.Pod()), oneEngine("ucx+all", "net1"), ""},
	}
	runHostCases(t, cases)
	for name, test := range cases {
		file, err := generate.Config([]*host.Facts{test.facts}, generate.Options{})
		if err != nil || file.PassedOver[0] != nil {
			t.Fatal(name, err, file.PassedOver)
		}
		for _, f := range report(t, "n", test.facts, file.Text).Findings {
			if f.Severity != finding.Info {
				t.Errorf("%s, with a generated config: %v", name, f)
			}
		}
	}
}

// On these hosts, equal ports of one fabric are all meant to be rails.
func TestAnEqualPortIsARailOrIsNamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		facts := current(synthetic.Any(t))
		cfg, _ := config.ParseServer(config.Source{Data: []byte(oneEngine("ucx+all", "net0"))})
		p := plan.Build(cfg, facts, nil)
		if len(p.Engines) == 0 || !p.Engines[0].Fabric.Multirail() {
			return
		}
		f, said := p.Engines[0].Fabric, Run(cfg, p).Findings.Error()
		for _, port := range facts.Ports {
			own := f.Ports[0]
			equal := port.LinkLayer == own.LinkLayer && port.RateGbps == own.RateGbps && port.Subnet() == own.Subnet()
			name := port.ID.String()
			if equal && port.State == host.PortActive && !slices.Contains(f.Devices, name) && !strings.Contains(said, name) {
				t.Fatalf("%s is no rail, and the check says only: %s", name, said)
			}
		}
	})
}

func TestSlowPortsOfAGPUServer(t *testing.T) {
	const engines = "provider: ucx+all\nengines: [{fabric_iface: rail0}, {fabric_iface: rail4}]"
	slowFindings := func(ports ...string) finding.List {
		h := synthetic.GPUServer().Set("mlx5_8:1", "rate=25 Gb/sec")
		for _, port := range ports {
			h.Set(port, "rate=100 Gb/sec")
		}
		return slices.DeleteFunc(report(t, "", current(h), engines).Findings, func(f finding.Finding) bool {
			return f.Code != CodeRailSlow
		})
	}
	expect(t, slowFindings("mlx5_2:1"), "warning rail-slow ethtool rail2")
	expect(t, slowFindings("mlx5_0:1"), "warning rail-slow ethtool rail0")
	expect(t, slowFindings("mlx5_2:1", "mlx5_3:1"), "info rail-slow ethtool rail2", "info rail-slow ethtool rail3")
}

func TestALostRailIsReportedOnceAcrossHosts(t *testing.T) {
	withSecond := func(name, first, second string) Report {
		h := synthetic.New().RoCE("mlx5_0", "eth0", 0, first).RoCE("mlx5_1", "eth1", 1, second)
		r := report(t, name, current(h), onEth0)
		r.Findings = slices.DeleteFunc(r.Findings, func(f finding.Finding) bool { return f.Severity == finding.Info })
		return r
	}
	expect(t, Across([]Report{
		withSecond("a", "10.0.0.1/24", "10.0.1.1/24"), withSecond("b", "10.0.0.2/24", "10.0.1.2/24"),
		withSecond("c", "10.0.0.3/24", ""),
	}), "warning rail-lost c: ")
}
