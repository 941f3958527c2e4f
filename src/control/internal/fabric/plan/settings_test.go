package plan

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestMultithreadedRegistration(t *testing.T) {
	for version, auto := range map[string]string{
		"1.13.1": "inf", "1.16.0": "inf", "1.9.0": "inf", "": "inf", "1.17.0": "", "1.22.0": "", "2.0.0": "",
	} {
		for key, want := range map[string]string{"auto": auto, "on": "4G", "off": "inf"} {
			t.Run(key+" with UCX "+version, planCase{
				facts:  synthetic.TwoRails().WithLibraries(version, ""),
				config: file("ucx+all", "ib0", "fabric: {multirail: no, multithreaded_registration: "+key+"}"),
				env:    values{"UCX_IB_REG_MT_THRESH": want},
			}.run)
		}
	}
	const on, off = "fabric: {multithreaded_registration: on}", "fabric: {multithreaded_registration: off}"
	ib := current(synthetic.TwoRails())
	runCases(t, []planCase{
		{
			name: "a threshold of the user's", facts: ib, config: file("ucx+all", "ib0", on, "UCX_IB_REG_MT_THRESH=8G"),
			env: values{"UCX_IB_REG_MT_THRESH": "8G"},
		},
		{
			name: "a threshold against off", facts: ib, config: file("ucx+all", "ib0", off, "UCX_IB_REG_MT_THRESH=8G"),
			findings: []expected{{finding.Error, CodeContradiction, ""}},
		},
		{
			name: "off with tcp", facts: ib, config: file("ucx+tcp", "ib0", off),
			env: values{"UCX_IB_REG_MT_THRESH": ""},
		},
		{
			name: "on with libfabric", facts: ib, config: file("ofi+verbs", "ib0", on),
			findings: []expected{{finding.Error, CodeUnsupported, ""}},
		},
	})
}

func TestEFAUnsolicitedWriteReceive(t *testing.T) {
	capable, unable := map[string]bool{"efa_0": true}, map[string]bool{"efa_0": false}
	for _, test := range []struct {
		version       string
		device        map[string]bool
		auto, on, off string // the variable and the effective state, or an error
	}{
		{"2.6", capable, "1 on", "1 on", "0 off"},
		{"2.0", unable, "0 off", "error", "0 off"},
		{"2.6", nil, "0 off", "1 unknown", "0 off"},
		{"1.22", capable, "1 on", "1 on", "error"},
		{"1.22", unable, "0 off", "error", "0 off"},
		{"1.22", nil, "0 unknown", "1 unknown", "0 unknown"},
		{"1.21", capable, "0 off", "error", "0 off"},
		{"", nil, "0 off", "1 unknown", "0 off"},
	} {
		facts := synthetic.New().EFA("efa_0", 0).WithLibraries("", test.version)
		facts.Answers[0].Libfabric.UnsolicitedWriteRecv = test.device
		for key, want := range map[string]string{"auto": test.auto, "on": test.on, "off": test.off} {
			p := build(t, facts, file("ofi+efa", "efa_0", "fabric: {efa_unsolicited_write_recv: "+key+"}"))
			got := p.Engines[0].Lookup(unsolicitedWriteRecv) + " " + p.Contract["efa_unsolicited_write_recv"]
			if p.Findings.Err() != nil {
				got = "error"
			}
			if got != want {
				t.Errorf("libfabric %q, device %v, %s: %s, want %s", test.version, test.device, key, got, want)
			}
		}
	}
}

func TestWhatADeviceNeeds(t *testing.T) {
	child := current(synthetic.TwoRails().Set("mlx5_0:1", "pkeys/1=0x8001").
		Virtual("ib0.8001", "", "10.8.0.1/24", "ib0").Set("ib0.8001", "type=32", "pkey=0x8001"))
	defaultSecond := current(synthetic.TwoRails().Set("mlx5_0:1", "pkeys/0=0x8001", "pkeys/1=0xffff"))
	vlan := current(synthetic.TwoRoCERails().Virtual("v", "vlan", "10.7.0.1/24", "eth0").GIDs("mlx5_0:1", "v"))
	ipv6 := current(synthetic.New().RoCE("mlx5_0", "eth0", 0, "fd00::1/64").
		RoCE("mlx5_1", "dual", 0, "10.0.0.1/24 fd00:1::1/64"))
	soft := current(synthetic.TwoRoCERails().Set("mlx5_0", "parent=eth0"))
	runCases(t, []planCase{
		{
			name: "UCX on a child interface", facts: child, config: file("ucx+all", "ib0.8001", ""),
			env:      values{"UCX_IB_PKEY": "0x0001", "UCX_NET_DEVICES": "mlx5_0:1"},
			contract: values{"UCX_IB_PKEY": "0x0001"},
		},
		{
			name: "libfabric on a child interface", facts: child, config: file("ofi+verbs", "ib0.8001", ""),
			env:      values{"UCX_IB_PKEY": ""},
			contract: values{"pkey": "0x0001"},
		},
		{
			name: "the default partition", facts: child, config: file("ucx+all", "ib0", ""),
			env: values{"UCX_IB_PKEY": ""},
		},
		{
			name: "the default partition in second place", facts: defaultSecond, config: file("ucx+all", "ib0", ""),
			env: values{"UCX_IB_PKEY": "0x7fff"}, contract: values{"UCX_IB_PKEY": ""},
		},
		{
			name: "the parent of a VLAN", facts: vlan, config: file("ucx+all", "eth0", ""),
			env:      values{"UCX_IB_GID_INDEX": ""},
			contract: values{"roce_version": "v2", "address_family": "ipv4"},
		},
		{
			name: "auto in place of a partition", facts: child, config: file("ucx+all", "ib0.8001", "", "UCX_IB_PKEY=auto"),
			findings: []expected{{finding.Error, CodeBadValue, "partition 0x0001"}},
		},
		{
			name: "auto in place of a VLAN's GID", facts: vlan, config: file("ucx+all", "v", "", "UCX_IB_GID_INDEX=auto"),
			findings: []expected{{finding.Error, CodeBadValue, "the plan sets 7"}},
		},
		{
			name: "the parent's GID on a VLAN", facts: vlan, config: file("ucx+all", "v", "", "UCX_IB_GID_INDEX=3"),
			findings: []expected{{finding.Error, provider.CodeGID, "GID of v at index 3"}},
		},
		{
			name: "a VLAN", facts: vlan, config: file("ucx+all", "v", ""),
			env: values{"UCX_IB_GID_INDEX": "7"},
		},
		{
			name: "only IPv6", facts: ipv6, config: file("ucx+all", "eth0", ""),
			env:      values{"UCX_IB_GID_INDEX": "3", "D_ADDR_FORMAT": "ipv6"},
			contract: values{"address_family": "ipv6"},
		},
		{
			name: "both families", facts: ipv6, config: file("ucx+tcp", "dual", ""),
			env: values{"D_ADDR_FORMAT": "", "UCX_TCP_AF_PRIO": ""},
		},
		{
			name: "IPv6 by choice", facts: ipv6, config: file("ucx+tcp", "dual", "", "D_ADDR_FORMAT=IPv6"),
			env:      values{"UCX_TCP_AF_PRIO": "inet6"},
			contract: values{"address_family": "ipv6"},
		},
		{
			name: "UCX on Soft-RoCE", facts: soft, config: file("ucx+rc_v", "eth0", ""),
			env: values{"UCX_UD_ETH_DGID_CHECK": "n", reachabilityMode: "local_subnet", "FI_UNIVERSE_SIZE": ""},
		},
		{
			name: "libfabric on Soft-RoCE", facts: soft, config: file("ofi+verbs", "eth0", ""),
			env: values{"FI_UNIVERSE_SIZE": "16", "UCX_UD_ETH_DGID_CHECK": ""},
		},
	})
}

func TestTheReferencePageMatchesTheDeclarations(t *testing.T) {
	want := map[string]string{}
	for _, s := range settings {
		want[s.name] = "no"
		if s.shared != nil {
			want[s.name] = "yes"
		}
	}
	for _, derived := range derivedFields {
		want[string(derived.field)] = "yes"
	}
	got := map[string]string{}
	// The cells are what it does, why that is safe, whether it is shared, and where it was seen.
	for name, cells := range testbed.DocRows(t, "transport-settings.md") {
		if len(cells) == 4 && cells[0] != "" && cells[1] != "" && cells[3] != "" {
			got[name] = cells[2]
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
