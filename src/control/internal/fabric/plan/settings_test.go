package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestTrafficClass(t *testing.T) {
	roce := func(first, second string) *host.Facts {
		return current(synthetic.TwoRoCERails().Set("mlx5_0", "tc/1/traffic_class="+first).Set("mlx5_1", "tc/1/traffic_class="+second))
	}
	const g160, g0, rules = "Global tclass=160", "Global tclass=0", "dst_ip=1.1.1.0/24,tclass=16"
	class := func(provider, value string, env ...string) string {
		return file(provider, "eth0", "fabric: {traffic_class: "+value+"}", env...)
	}
	both := func(value string) string {
		return fmt.Sprintf("%s=%s NVSHMEM_IB_TRAFFIC_CLASS=%[2]s contract:%[1]s=%[2]s", ucxClass, value)
	}
	system, noFile := file("ucx+all", "eth0", ""), current(synthetic.TwoRoCERails())
	viaCM := current(synthetic.TwoRoCERails().Write("sys/kernel/config/rdma_cm/mlx5_0/ports/1", "default_roce_tos=160"))
	runAll(t, []outcome{
		{roce(g160, g160), system, both("160") + " UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1", ""},
		{roce(g0, g0), system, both("0"), ""},
		{roce(rules, rules), system, both(""), ""},
		{roce("", ""), system, both(""), ""},
		{noFile, system, both(""), ""},
		{roce(g160, g0), system, both("160") + " UCX_NET_DEVICES=mlx5_0:1", ""},
		{roce(g160, g0), system + "- fabric_iface: eth1", "", "error engines-differ must share UCX_IB_TRAFFIC_CLASS, but have 160 and 0"},
		{roce(g160, g0), file("ucx+all", "eth0", "fabric: {rails: [eth0, eth1]}"), "", "error rail-unusable traffic class"},
		{roce(g160, g160), class("ucx+all", "none"), both("") + " contract:traffic_class=160", ""},
		{roce(g160, g160), file("ucx+tcp", "eth0", ""), both(""), ""},
		{roce(g160, g160), file("ucx+all", "eth0", "", ucxClass+"=8"), both("8"), ""},
		{roce(g160, g160), class("ucx+all", "8"), both("8"), "warning setting-has-no-effect beats 8"},
		{noFile, class("ucx+all", "160"), both("160"), ""},
		{noFile, class("ucx+all", "160", "UCX_DC_MLX5_TRAFFIC_CLASS=8"), "", "error env-contradicts-key fabric.traffic_class at f:2"},
		{noFile, class("ucx+all", "none", ucxClass+"=8"), "", "error env-contradicts-key fabric.traffic_class at f:2"},
		{noFile, class("ucx+tcp", "160"), "", "error setting-unsupported needs UCX on RoCE"},
		{noFile, class("ofi+verbs", "160"), "", "error setting-unsupported echo 160 > /sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos"},
		{synthetic.TwoRoCERails().Facts(), class("ofi+verbs", "160"), "", "warning setting-unsupported unknown"},
		{roce(g0, g0), class("ofi+verbs", "160"), "", "error setting-unsupported class 0, not 160"},
		{viaCM, class("ofi+verbs", "160"), ucxClass + "= contract:traffic_class=160", ""},
		{current(synthetic.TwoRails()), file("ucx+all", "ib0", "fabric: {traffic_class: 8}"), ucxClass + "=8 NVSHMEM_IB_TRAFFIC_CLASS=", ""},
	})
	for _, v := range build(t, noFile, class("ucx+all", "106")).Engines[0].Env {
		if strings.HasSuffix(v.Name, "CLASS") && !strings.HasSuffix(v.Reason, "ToS 106, DSCP 26") {
			t.Errorf("%s has the reason %q", v.Name, v.Reason)
		}
	}
}

func TestMultithreadedRegistration(t *testing.T) {
	for version, auto := range map[string]string{"1.13.1": "inf", "1.16.0": "inf", "1.9.0": "inf", "": "inf", "1.17.0": "", "1.22.0": "", "2.0.0": ""} {
		for key, want := range map[string]string{"auto": auto, "on": "4G", "off": "inf"} {
			outcome{synthetic.TwoRails().WithLibraries(version, ""), file("ucx+all", "ib0", "fabric: {multithreaded_registration: "+key+"}"), "UCX_IB_REG_MT_THRESH=" + want, ""}.run(t)
		}
	}
	const on, off = "fabric: {multithreaded_registration: on}", "fabric: {multithreaded_registration: off}"
	ib := current(synthetic.TwoRails())
	runAll(t, []outcome{
		{ib, file("ucx+all", "ib0", on, "UCX_IB_REG_MT_THRESH=8G"), "UCX_IB_REG_MT_THRESH=8G", ""},
		{ib, file("ucx+all", "ib0", off, "UCX_IB_REG_MT_THRESH=8G"), "", "error env-contradicts-key"},
		{ib, file("ucx+tcp", "ib0", off), "UCX_IB_REG_MT_THRESH=", ""},
		{ib, file("ofi+verbs", "ib0", on), "", "error setting-unsupported"},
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
	child := current(synthetic.TwoRails().Set("mlx5_0:1", "pkeys/1=0x8001").Virtual("ib0.8001", "", "10.8.0.1/24", "ib0").Set("ib0.8001", "type=32", "pkey=0x8001"))
	defaultSecond := current(synthetic.TwoRails().Set("mlx5_0:1", "pkeys/0=0x8001", "pkeys/1=0xffff"))
	vlan := current(synthetic.TwoRoCERails().Virtual("v", "vlan", "10.7.0.1/24", "eth0").GIDs("mlx5_0:1", "v"))
	ipv6 := current(synthetic.New().RoCE("mlx5_0", "eth0", 0, "fd00::1/64").RoCE("mlx5_1", "dual", 0, "10.0.0.1/24 fd00:1::1/64"))
	soft := current(synthetic.TwoRoCERails().Set("mlx5_0", "parent=eth0"))
	runAll(t, []outcome{
		{child, file("ucx+all", "ib0.8001", ""), "UCX_IB_PKEY=0x0001 contract:UCX_IB_PKEY=0x0001 UCX_NET_DEVICES=mlx5_0:1", ""},
		{child, file("ofi+verbs", "ib0.8001", ""), "UCX_IB_PKEY= contract:pkey=0x0001", ""},
		{child, file("ucx+all", "ib0", ""), "UCX_IB_PKEY=", ""},
		{defaultSecond, file("ucx+all", "ib0", ""), "UCX_IB_PKEY=0x7fff contract:UCX_IB_PKEY=", ""},
		{vlan, file("ucx+all", "eth0", ""), "UCX_IB_GID_INDEX= contract:roce_version=v2 contract:address_family=ipv4", ""},
		{child, file("ucx+all", "ib0.8001", "", "UCX_IB_PKEY=auto"), "", "error env-value partition 0x0001"},
		{vlan, file("ucx+all", "v", "", "UCX_IB_GID_INDEX=auto"), "", "error env-value the plan sets 7"},
		{vlan, file("ucx+all", "v", "", "UCX_IB_GID_INDEX=3"), "", "error gid-unusable GID of v at index 3"},
		{vlan, file("ucx+all", "v", ""), "UCX_IB_GID_INDEX=7", ""},
		{ipv6, file("ucx+all", "eth0", ""), "UCX_IB_GID_INDEX=3 D_ADDR_FORMAT=ipv6 contract:address_family=ipv6", ""},
		{ipv6, file("ucx+tcp", "dual", ""), "D_ADDR_FORMAT= UCX_TCP_AF_PRIO=", ""},
		{ipv6, file("ucx+tcp", "dual", "", "D_ADDR_FORMAT=IPv6"), "UCX_TCP_AF_PRIO=inet6 contract:address_family=ipv6", ""},
		{soft, file("ucx+ud_v", "eth0", ""), "UCX_UD_ETH_DGID_CHECK=n UCX_IB_ROCE_REACHABILITY_MODE=local_subnet UCX_MAX_EAGER_RAILS=2 FI_UNIVERSE_SIZE=", ""},
		{soft, file("ofi+verbs", "eth0", ""), "FI_UNIVERSE_SIZE=16 UCX_UD_ETH_DGID_CHECK=", ""},
	})
}

func TestTheReferencePageMatchesTheDeclarations(t *testing.T) {
	want := map[string]string{}
	for _, s := range settings {
		want[s.name] = either(s.shared != nil, "yes", "no")
	}
	for _, trait := range traits {
		want[string(trait.field)] = "yes"
	}
	got := map[string]string{}
	for name, cells := range testbed.DocRows(t, "transport-settings.md") { // what it does, why that is safe, shared, seen on
		if len(cells) == 4 && cells[0] != "" && cells[1] != "" && cells[3] != "" {
			got[name] = cells[2]
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
