package provider_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

// resolve gives the device name, or the code and words of the problem.
func resolve(facts *host.Facts, name, iface string) string {
	h := provider.NewHost(facts, nil)
	p, _ := provider.Parse(name)
	link, bad := h.FindInterface(iface)
	var f provider.Fabric
	if bad == nil {
		f, bad = h.Resolve(p, link, provider.Options{})
	}
	if bad != nil {
		return fmt.Sprintf("%s: %s", bad.Code, bad.Error())
	}
	return f.Domain()
}

func TestDeviceNames(t *testing.T) {
	ib, efa := synthetic.TwoRails().Facts(), synthetic.New().EFA("rdmap0s6", 0).EFA("rdmap1s6", 1).Facts()
	iwarp := synthetic.New().RoCE("cxgb4_0", "eth0", 0, "10.0.0.1/24").Set("cxgb4_0", "node_type=4: RNIC").Facts()
	bare := synthetic.New().Card("mlx4_0", "mlx4_core", 0).Port("mlx4_0", 1, host.InfiniBand, "", "").
		Port("mlx4_0", 2, host.InfiniBand, "", "").Facts()
	for name, test := range map[string]struct {
		facts                 *host.Facts
		provider, iface, want string
	}{
		"two rails":       {ib, "ucx+all", "ib0", "mlx5_0:1,mlx5_1:1"},
		"from the second": {ib, "ucx+dc_x", "ib1", "mlx5_1:1,mlx5_0:1"},
		"a multi-plane card": {
			synthetic.TwoRails().ManagementTwin("smi0", "mlx5_0").Facts(), "ucx+all", "ib1", "mlx5_1:1,mlx5_0:1",
		},
		"no RDMA":            {ib, "ucx+all", "eth0", "eth0"},
		"UCX tcp":            {ib, "ucx+tcp", "ib0", "ib0"},
		"libfabric tcp":      {ib, "ofi+tcp", "ib0", "ib0"},
		"loopback":           {ib, "builtin+tcp", "lo", "lo"},
		"verbs":              {ib, "ofi+verbs", "ib1", "mlx5_1"},
		"libfabric EFA":      {efa, "ofi+efa", "rdmap0s6", "rdmap0s6-rdm"},
		"UCX EFA":            {efa, "ucx+srd", "rdmap1s6", "rdmap1s6:1,rdmap0s6:1"},
		"iWARP under UCX":    {iwarp, "ucx+all", "eth0", "eth0"},
		"iWARP under verbs":  {iwarp, "ofi+verbs", "eth0", "cxgb4_0"},
		"a bare port":        {bare, "ucx+all", "mlx4_0", "mlx4_0:1,mlx4_0:2"},
		"a second bare port": {bare, "ucx+all", "mlx4_0:2", "mlx4_0:2,mlx4_0:1"},
	} {
		if got := resolve(test.facts, test.provider, test.iface); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestWhichPortsAreRails(t *testing.T) {
	ib, roce := synthetic.TwoRails, synthetic.TwoRoCERails
	child := func(h *synthetic.Host) *synthetic.Host {
		return h.Set("ib0", "pkey=0x8001").Set("mlx5_0:1", "pkeys/1=0x8001")
	}
	vlans := func() *synthetic.Host {
		return roce().Virtual("ib0", "vlan", "10.7.0.1/24", "eth0").GIDs("mlx5_0:1", "ib0")
	}
	ethernet := func(addresses string) *synthetic.Host {
		return synthetic.New().RoCE("mlx5_0", "ib0", 0, "10.0.0.1/24").RoCE("mlx5_1", "eth1", 1, addresses)
	}
	planes := provider.Options{Rails: []string{"ib0", "mlx5_1:1"}}
	for name, test := range map[string]struct {
		host    *synthetic.Host
		options provider.Options
		want    provider.Misfit // of mlx5_1:1, seen from ib0
	}{
		"equal":           {host: ib()},
		"no IPoIB":        {host: synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24").IB("mlx5_1", "", 1, "")},
		"single rail":     {ib(), provider.Options{SingleRail: true}, provider.MisfitSingleRail},
		"not named":       {ib(), provider.Options{Rails: []string{"ib0"}}, provider.MisfitNotNamed},
		"down":            {host: ib().Set("mlx5_1:1", "state=1: DOWN"), want: provider.MisfitDown},
		"initializing":    {host: ib().Set("mlx5_1:1", "state=2: INIT"), want: provider.MisfitWaiting},
		"slower":          {host: ib().Set("mlx5_1:1", "rate=100 Gb/sec (4X EDR)"), want: provider.MisfitRate},
		"Ethernet":        {host: ib().Set("mlx5_1:1", "link_layer=Ethernet"), want: provider.MisfitLinkLayer},
		"another prefix":  {host: ib().Set("mlx5_1:1", "gids/0=fec0:0:0:1:0:0:0:2"), want: provider.MisfitSubnet},
		"another manager": {host: ib().Set("mlx5_1:1", "sm_lid=0x2"), want: provider.MisfitSubnetManager},
		"a named plane": {
			ib().Set("mlx5_1:1", "sm_lid=0x2", "rate=100 Gb/sec", "gids/0=fec0:0:0:1:0:0:0:2"), planes, "",
		},
		"no GIDs":               {host: ib().Unreadable("mlx5_1:1", "gids/0"), want: provider.MisfitUnknown},
		"outside the partition": {host: child(ib()), want: provider.MisfitPKey},
		"named but outside":     {child(ib()), planes, provider.MisfitPKey},
		"a limited member":      {host: child(ib()).Set("mlx5_1:1", "pkeys/1=0x0001"), want: provider.MisfitLimited},
		"a subfunction": {
			host: synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24").NextSubfunctionOf("mlx5_0").IB("mlx5_1", "", 0, ""),
			want: provider.MisfitSameWire,
		},
		"an NVSwitch bridge": {
			host: synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24").NVSwitchBridge("mlx5_1"), want: provider.MisfitBridge,
		},
		"an older card": {
			host: synthetic.New().IB("mlx5_0", "ib0", 0, "10.0.0.1/24").Card("mlx5_1", "mlx4_core", 0).
				Port("mlx5_1", 1, host.InfiniBand, "", ""),
			want: provider.MisfitProvider,
		},
		"a virtual function":       {host: ib().VirtualFunction("mlx5_1", "mlx5_0"), want: provider.MisfitSameWire},
		"the card of ours":         {host: ib().VirtualFunction("mlx5_0", "mlx5_1"), want: provider.MisfitSameWire},
		"RoCE":                     {host: ethernet("10.0.1.1/24")},
		"RoCE without an address":  {host: ethernet(""), want: provider.MisfitGID},
		"RoCE of the other family": {host: ethernet("fd00::1/64"), want: provider.MisfitGID},
		"another class": {
			host: ethernet("10.0.1.1/24").
				Set("mlx5_1", "tc/1/traffic_class=Global tclass=0"), want: provider.MisfitTrafficClass,
		},
		"a VLAN on one port": {host: vlans(), want: provider.MisfitGIDIndex},
		"a VLAN on both":     {host: vlans().Virtual("v1", "vlan", "10.7.1.1/24", "eth1").GIDs("mlx5_1:1", "v1")},
	} {
		t.Run(name, func(t *testing.T) {
			h := provider.NewHost(test.host.Facts(), nil)
			p, _ := provider.Parse("ucx+dc_x")
			f, bad := h.Resolve(p, h.Interface("ib0"), test.options)
			if bad != nil {
				t.Fatal(bad)
			}
			if got := slices.Contains(f.Devices, "mlx5_1:1"); got != (test.want == "") {
				t.Errorf("the name is %s", f.Domain())
			}
			omissions := h.Omissions([]provider.Provider{p}, test.options)
			want := provider.Omission{Subject: "ib0: rail mlx5_1:1", Reason: string(test.want)}
			if test.want != "" && !slices.Contains(omissions, want) {
				t.Errorf("the reasons are %q, want %q", omissions, test.want)
			}
		})
	}
}

func TestRailsOnTheOwnNodeComeFirst(t *testing.T) {
	h := synthetic.New().IB("mlx5_10", "", 1, "").IB("mlx5_2", "", 1, "").IB("mlx5_1", "", 0, "").
		IB("mlx5_11", "ib0", 1, "10.0.0.1/24").IB("mlx5_0", "", -1, "")
	if got, want := resolve(h.Facts(), "ucx+all", "ib0"), "mlx5_11:1,mlx5_2:1,mlx5_10:1,mlx5_0:1,mlx5_1:1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Nothing falls back to tcp in silence: each of these is an error that names the first cause.
func TestCauses(t *testing.T) {
	edit := func(change func(*host.Facts, *host.Library)) *host.Facts {
		facts := synthetic.TwoRails().WithLibraries("1.13.1", "1.17")
		change(facts, facts.Answers[0].UCX)
		return facts
	}
	without := func(transport string) *host.Facts {
		return edit(func(f *host.Facts, _ *host.Library) {
			for _, library := range []*host.Library{f.Answers[0].UCX, f.Answers[0].Libfabric} {
				library.Offers = slices.DeleteFunc(library.Offers, func(o host.Offer) bool {
					return strings.HasSuffix(o.Transport, transport)
				})
			}
		})
	}
	onlyTCP := edit(func(_ *host.Facts, ucx *host.Library) {
		ucx.Components = []string{"tcp"}
		ucx.Offers = ucx.Offers[:4]
	})
	ib := synthetic.TwoRails
	for name, test := range map[string]struct {
		facts                 *host.Facts
		provider, iface, want string
	}{
		"a typo":            {ib().Facts(), "ucx+all", "ibO", "interface-unknown: did you mean ib0?"},
		"an alias":          {ib().Facts(), "ucx+all", "ib0:0", "interface-unknown: it has eth0, ib0, ib1"},
		"a device's name":   {ib().Facts(), "ofi+verbs", "mlx5_1", "interface-unknown: fabric_iface: ib1"},
		"no RDMA for UCX":   {ib().Facts(), "ucx+rc", "eth0", "provider-unavailable: eth0 has no RDMA device"},
		"no RDMA for verbs": {ib().Facts(), "ofi+verbs", "eth0", "provider-unavailable: eth0 has no RDMA device"},
		"not EFA":           {ib().Facts(), "ofi+efa", "ib0", "provider-unavailable: not an EFA device"},
		"switched off": {
			ib().Set("ib0", "flags=0x1002").Facts(), "ucx+all", "ib0", "link-down: ip link set dev ib0 up",
		},
		"INIT": {
			ib().Set("ib0", "operstate=down").Set("mlx5_0:1", "state=2: INIT").Facts(), "ucx+all", "ib0",
			"no-subnet-manager: opensm",
		},
		"INIT under tcp": {
			ib().Set("ib0", "operstate=down").Set("mlx5_0:1", "state=2: INIT").Facts(), "ucx+tcp", "ib0",
			"no-subnet-manager: opensm",
		},
		"no cable": {
			ib().Set("mlx5_0:1", "state=1: DOWN", "phys_state=2: Polling").Facts(), "ucx+all", "ib0", "port-down: cable",
		},
		"disabled": {
			ib().Set("mlx5_0:1", "state=1: DOWN", "phys_state=3: Disabled").Facts(), "ucx+all", "ib0",
			"port-down: ibportstate -C mlx5_0 -P 1 -D 0 1 enable",
		},
		"another partition": {ib().Set("ib0", "pkey=0x8002").Facts(), "ucx+all", "ib0", "pkey-missing: 0x0002"},
		"a VLAN's parent down": {
			ib().Set("eth0", "flags=0x1002").Virtual("v", "vlan", "10.7.0.1/24", "eth0").Set("v", "operstate=lowerlayerdown").
				Facts(),
			"ucx+all", "v", "link-down: dev eth0 up",
		},
		"a bond's member": {
			ib().NIC("eth1", 0, "").Virtual("bond0", "bond", "10.7.0.1/24", "eth1").Facts(), "ucx+all", "eth1",
			"interface-is-member: fabric_iface: bond0",
		},
		"only link-local": {
			ib().IB("mlx5_2", "ib2", 0, "fe80::1/64").Facts(), "ofi+verbs", "ib2", "no-address: only a link-local",
		},
		"no GID": {
			synthetic.TwoRoCERails().Virtual("v", "vlan", "10.7.0.1/24", "eth0").Facts(), "ucx+all", "v",
			"gid-unusable: no routable GID for v",
		},
		"a comma": {
			ib().NIC("a,b", 0, "10.7.0.1/24").Facts(), "ucx+tcp", "a,b", "interface-name: as one device",
		},
		"no library": {
			edit(func(_ *host.Facts, ucx *host.Library) { *ucx = host.Library{Absent: true} }), "ucx+all", "ib0",
			"library-missing: not installed",
		},
		"a hung library": {
			edit(func(_ *host.Facts, ucx *host.Library) { *ucx = host.Library{Failure: "it hung"} }), "ucx+all", "ib0",
			"library-failed: it hung",
		},
		"no ib module": {onlyTCP, "ucx+all", "ib0", "library-lacks-component: no ib module"},
		"the library complains": {edit(func(_ *host.Facts, ucx *host.Library) {
			ucx.Complaints, ucx.Offers = []string{"query failed"}, ucx.Offers[:4]
		}), "ucx+all", "ib0", "library-misses-device: says: query failed"},
		"a closed node": {
			edit(func(f *host.Facts, ucx *host.Library) { f.Ports[0].NodeProblem, ucx.Offers = "permission denied", nil }),
			"ucx+all", "ib0", "device-node: permission denied",
		},
		"a hidden port": {
			edit(func(f *host.Facts, _ *host.Library) { f.Ports = nil }), "ucx+all", "ib0",
			"provider-unavailable: no RDMA port behind it",
		},
		"another address": {edit(func(f *host.Facts, _ *host.Library) {
			f.Answers[0].Libfabric.Offers = []host.Offer{{Transport: "verbs;ofi_rxm", Device: "mlx5_0", Address: "10.9.9.9"}}
		}), "ofi+verbs", "ib0", "library-misses-device: mlx5_0 through ib0"},
		"no mlx5 module": {without("_mlx5"), "ucx+dc_x", "ib0", "provider-unavailable: has only rc_verbs, ud_verbs"},
		"RC without UD":  {without("ud_verbs"), "ucx+rc_v", "ib0", "provider-unavailable: not ucx+rc_v"},
		"old libfabric":  {without("tcp"), "ofi+tcp", "ib0", "provider-unavailable: provider: ofi+tcp;ofi_rxm"},
	} {
		code, words, _ := strings.Cut(test.want, " ")
		got := resolve(test.facts, test.provider, test.iface)
		if !strings.HasPrefix(got, code) || !strings.Contains(got, words) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAnAliasAddressKeepsItsInterface(t *testing.T) {
	facts := synthetic.New().NIC("eth0", 0, "10.0.0.1/24").WithLibraries("1.13.1", "1.17")
	facts.Interfaces[0].Addresses[0].Label = "eth0:0"
	facts.Answers[0].Libfabric.Offers = []host.Offer{{Transport: "tcp;ofi_rxm", Device: "eth0:0"}}
	if got := resolve(facts, "ofi+tcp;ofi_rxm", "eth0"); got != "eth0:0" {
		t.Error(got)
	}
}

func TestOnlyUCXOnRDMAIsEverMultirail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := provider.NewHost(synthetic.Any(t).Facts(), nil)
		listed := map[string]bool{}
		for _, f := range h.Scan(provider.All(), provider.Options{}) {
			key := f.Provider.Name + " on " + f.Link.Name
			unique := len(slices.Compact(slices.Sorted(slices.Values(f.Devices)))) == len(f.Devices)
			switch {
			case listed[key] || !unique || f.Link.Name == "lo":
				t.Fatalf("%s is listed wrongly: %s", key, f.Domain())
			case f.Component == provider.TCP && f.Domain() != f.Link.Name,
				f.Provider.Library() != provider.UCX && len(f.Devices) != 1:
				t.Fatalf("%s is %s", key, f.Domain())
			case f.Multirail() && f.Devices[0] != f.Link.Port.String():
				t.Fatalf("%s starts with %s", key, f.Devices[0])
			case f.Provider.Name == "ucx+all" && f.Component == provider.TCP && f.Link.Port.Device != "":
				t.Fatalf("%s fell back to tcp", key)
			}
			for _, port := range f.Ports {
				if port.State != host.PortActive || port.LinkLayer != f.LinkLayer() || port.RateGbps != f.RateGbps() {
					t.Fatalf("%s has the rail %+v", key, port)
				}
			}
			listed[key] = true
		}
	})
}

func TestOnlyAClientMayBeALimitedMember(t *testing.T) {
	facts := synthetic.TwoRails().Set("mlx5_0:1", "pkeys/0=0x7fff").Set("mlx5_1:1", "pkeys/0=0x7fff").Facts()
	h := provider.NewHost(facts, nil)
	p, _ := provider.Parse("ucx+all")
	if _, bad := h.Resolve(p, h.Interface("ib0"), provider.Options{}); bad == nil || bad.Code != provider.CodePKeyLimited {
		t.Error("an engine gets", bad)
	}
	if f, bad := h.Resolve(p, h.Interface("ib0"), provider.Options{Client: true}); bad != nil || len(f.Devices) != 2 {
		t.Error("a client gets", f.Devices, bad)
	}
}
