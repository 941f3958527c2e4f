package plan

import (
	"maps"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestTrafficClass(t *testing.T) {
	roce := func(first, second string) *host.Facts {
		const file = "tc/1/traffic_class="
		return current(synthetic.TwoRoCERails().Set("mlx5_0", file+first).Set("mlx5_1", file+second))
	}
	const g160, g0, rules = "Global tclass=160", "Global tclass=0", "dst_ip=1.1.1.0/24,tclass=16"
	class := func(provider, value string, env ...string) string {
		return file(provider, "eth0", "fabric: {traffic_class: "+value+"}", env...)
	}
	system, noFile := file("ucx+all", "eth0", ""), current(synthetic.TwoRoCERails())
	viaCM := current(synthetic.TwoRoCERails().Write("sys/kernel/config/rdma_cm/mlx5_0/ports/1", "default_roce_tos=160"))
	runCases(t, []planCase{
		{
			name: "the global class", facts: roce(g160, g160), config: system,
			env: values{
				"UCX_IB_TRAFFIC_CLASS":     "160",
				"NVSHMEM_IB_TRAFFIC_CLASS": "160",
				"UCX_NET_DEVICES":          "mlx5_0:1,mlx5_1:1",
			},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "160"},
		},
		{
			name: "a global class of 0", facts: roce(g0, g0), config: system,
			env:      values{"UCX_IB_TRAFFIC_CLASS": "0", "NVSHMEM_IB_TRAFFIC_CLASS": "0"},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "0"},
		},
		{
			name: "rules for single addresses", facts: roce(rules, rules), config: system,
			env:      values{"UCX_IB_TRAFFIC_CLASS": "106", "NVSHMEM_IB_TRAFFIC_CLASS": "106"},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "106"},
		},
		{
			name: "an empty class file", facts: roce("", ""), config: system,
			env:      values{"UCX_IB_TRAFFIC_CLASS": "106", "NVSHMEM_IB_TRAFFIC_CLASS": "106"},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "106"},
		},
		{
			name: "no class file", facts: noFile, config: system,
			env:      values{"UCX_IB_TRAFFIC_CLASS": "106", "NVSHMEM_IB_TRAFFIC_CLASS": "106"},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "106"},
		},
		{
			name: "a port with another class is no rail", facts: roce(g160, g0), config: system,
			env: values{
				"UCX_IB_TRAFFIC_CLASS":     "160",
				"NVSHMEM_IB_TRAFFIC_CLASS": "160",
				"UCX_NET_DEVICES":          "mlx5_0:1",
			},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "160"},
		},
		{
			name: "engines with different classes", facts: roce(g160, g0), config: system + "- fabric_iface: eth1",
			findings: []expected{{finding.Error, CodeEnginesDiffer, "must share UCX_IB_TRAFFIC_CLASS, but have 160 and 0"}},
		},
		{
			name: "a named rail with another class", facts: roce(g160, g0),
			config:   file("ucx+all", "eth0", "fabric: {rails: [eth0, eth1]}"),
			findings: []expected{{finding.Error, CodeRail, "traffic class"}},
		},
		{
			name: "none under a global class", facts: roce(g160, g160), config: class("ucx+all", "none"),
			env:      values{ucxClass: "0", "NVSHMEM_IB_TRAFFIC_CLASS": "0"},
			contract: values{ucxClass: "0", "traffic_class": "160"},
			findings: []expected{{finding.Warning, CodeNoEffect, "echo 0 > /sys/class/infiniband/mlx5_0/tc/1/traffic_class"}},
		},
		{
			name: "none", facts: noFile, config: class("ucx+all", "none"),
			env:      values{ucxClass: "0", "NVSHMEM_IB_TRAFFIC_CLASS": "0"},
			contract: values{ucxClass: "0", "traffic_class": ""},
		},
		{
			name: "none with tcp", facts: noFile, config: class("ucx+tcp", "none"),
			env: values{ucxClass: ""}, contract: values{ucxClass: ""},
		},
		{
			name: "none on InfiniBand", facts: current(synthetic.TwoRails()),
			config: file("ucx+all", "ib0", "fabric: {traffic_class: none}"), contract: values{ucxClass: ""},
		},
		{
			name: "none with libfabric under rdma_cm's class", facts: viaCM, config: class("ofi+verbs", "none"),
			findings: []expected{{finding.Warning, CodeNoEffect, "class 160, not 0"}},
		},
		{
			name: "auto in env_vars", facts: noFile, config: file("ucx+all", "eth0", "", ucxClass+"=auto"),
			env: values{ucxClass: "auto", "NVSHMEM_IB_TRAFFIC_CLASS": "106"}, contract: values{ucxClass: "106"},
		},
		{
			name: "RoCE v1 has no default", facts: noFile, config: file("ucx+all", "eth0", "", "UCX_IB_GID_INDEX=2"),
			env: values{ucxClass: ""}, contract: values{ucxClass: ""},
		},
		{
			name: "tcp has no class", facts: roce(g160, g160), config: file("ucx+tcp", "eth0", ""),
			env: values{ucxClass: "", "NVSHMEM_IB_TRAFFIC_CLASS": ""}, contract: values{ucxClass: "", "traffic_class": ""},
		},
		{
			name: "a class in env_vars", facts: roce(g160, g160), config: file("ucx+all", "eth0", "", ucxClass+"=8"),
			env:      values{"UCX_IB_TRAFFIC_CLASS": "8", "NVSHMEM_IB_TRAFFIC_CLASS": "8"},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "8"},
		},
		{
			name: "a number under a global class", facts: roce(g160, g160), config: class("ucx+all", "8"),
			env:      values{"UCX_IB_TRAFFIC_CLASS": "8", "NVSHMEM_IB_TRAFFIC_CLASS": "8"},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "8"},
			findings: []expected{{finding.Warning, CodeNoEffect, "beats 8"}},
		},
		{
			name: "a number", facts: noFile, config: class("ucx+all", "160"),
			env:      values{"UCX_IB_TRAFFIC_CLASS": "160", "NVSHMEM_IB_TRAFFIC_CLASS": "160"},
			contract: values{"UCX_IB_TRAFFIC_CLASS": "160"},
		},
		{
			name: "a class for one transport against the key", facts: noFile,
			config:   class("ucx+all", "160", "UCX_DC_MLX5_TRAFFIC_CLASS=8"),
			findings: []expected{{finding.Error, CodeContradiction, "fabric.traffic_class at f:2"}},
		},
		{
			name: "a class in env_vars against none", facts: noFile, config: class("ucx+all", "none", ucxClass+"=8"),
			findings: []expected{{finding.Error, CodeContradiction, "fabric.traffic_class at f:2"}},
		},
		{
			name: "a number with tcp", facts: noFile, config: class("ucx+tcp", "160"),
			findings: []expected{{finding.Error, CodeUnsupported, "needs UCX on RoCE"}},
		},
		{
			name: "libfabric without the rdma_cm folder", facts: noFile, config: class("ofi+verbs", "160"),
			findings: []expected{
				{finding.Warning, CodeUnsupported, "echo 160 > /sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos"},
			},
		},
		{
			name: "libfabric on a capture", facts: synthetic.TwoRoCERails().Facts(), config: class("ofi+verbs", "160"),
			findings: []expected{{finding.Warning, CodeUnsupported, "unknown"}},
		},
		{
			name: "libfabric under another class", facts: roce(g0, g0), config: class("ofi+verbs", "160"),
			findings: []expected{{finding.Error, CodeUnsupported, "class 0, not 160"}},
		},
		{
			name: "libfabric under rdma_cm's class", facts: viaCM, config: class("ofi+verbs", "160"),
			env:      values{"UCX_IB_TRAFFIC_CLASS": ""},
			contract: values{"traffic_class": "160"},
		},
		{
			name: "a number on InfiniBand", facts: current(synthetic.TwoRails()),
			config:   file("ucx+all", "ib0", "fabric: {traffic_class: 8}"),
			env:      values{ucxClass: "8", "NVSHMEM_IB_TRAFFIC_CLASS": ""},
			findings: []expected{{finding.Warning, CodeNoEffect, "UCX_IB_SL"}},
		},
		{
			name: "a number on InfiniBand with global routing", facts: current(synthetic.TwoRails()),
			config: file("ucx+all", "ib0", "fabric: {traffic_class: 8}", "UCX_IB_IS_GLOBAL=y"),
		},
	})
	for _, v := range build(t, noFile, class("ucx+all", "106")).Engines[0].Env {
		if strings.HasSuffix(v.Name, "CLASS") && !strings.HasSuffix(v.Reason, "ToS 106, DSCP 26") {
			t.Errorf("%s has the reason %q", v.Name, v.Reason)
		}
	}
}

func TestHostsThatSendOneClassHaveOneContract(t *testing.T) {
	roce := synthetic.TwoRoCERails
	global := roce().Set("mlx5_0", "tc/1/traffic_class=Global tclass=106").
		Set("mlx5_1", "tc/1/traffic_class=Global tclass=106")
	folder := roce().Write("sys/kernel/config/rdma_cm/mlx5_0/ports/1", "default_roce_tos=106")
	for _, test := range []struct {
		name, provider, class string
		other                 *synthetic.Host
	}{
		{"UCX's default and a global class", "ucx+all", "system", global},
		{"with and without the rdma_cm folder", "ofi+verbs", "system", folder},
		{"the same with a number", "ofi+verbs", "106", folder},
	} {
		t.Run(test.name, func(t *testing.T) {
			text := file(test.provider, "eth0", "fabric: {traffic_class: "+test.class+"}")
			plain, other := build(t, current(roce()), text), build(t, current(test.other), text)
			if plain.Findings.Err() != nil || other.Findings.Err() != nil || !maps.Equal(plain.Contract, other.Contract) {
				t.Error(plain.Contract, plain.Findings, other.Contract, other.Findings)
			}
		})
	}
}
