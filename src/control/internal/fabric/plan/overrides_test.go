package plan

import (
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestOverridesAreCheckedLikeTheValuesTheyReplace(t *testing.T) {
	ib, roce := current(synthetic.TwoRails()), current(synthetic.TwoRoCERails())
	runCases(t, []planCase{
		{
			name: "timeout and SRX go in the contract", facts: ib,
			config:   file("ofi+verbs", "ib0", "", "CRT_TIMEOUT=120", "FI_OFI_RXM_USE_SRX=n"),
			env:      values{"FI_OFI_RXM_USE_SRX": "0"},
			contract: values{"CRT_TIMEOUT": "120", "FI_OFI_RXM_USE_SRX": "0"},
		},
		{
			name: "values that agree with their keys", facts: ib,
			config:   file("ofi+verbs", "ib0", "crt_timeout: 0", "CRT_TIMEOUT=60", "D_PROVIDER=ofi+verbs"),
			contract: values{"CRT_TIMEOUT": "60"},
		},
		{
			name: "timeout against its key", facts: ib,
			config: file("ofi+verbs", "ib0", "crt_timeout: 30", "CRT_TIMEOUT=120"),
			findings: []expected{
				{finding.Error, CodeContradiction, "f:5: CRT_TIMEOUT=120 in env_vars contradicts crt_timeout at f:2"},
			},
		},
		{
			name: "SRX against its key", facts: ib,
			config:   file("ofi+verbs", "ib0", "disable_srx: true", "FI_OFI_RXM_USE_SRX=1"),
			findings: []expected{{finding.Error, CodeContradiction, "disable_srx at f:2"}},
		},
		{
			name: "disable_srx", facts: ib, config: file("ofi+verbs", "ib0", "disable_srx: true"),
			env: values{"FI_OFI_RXM_USE_SRX": "0"},
		},
		{
			name: "disable_srx without rxm", facts: ib, config: file("ucx+all", "ib0", "disable_srx: true"),
			env:      values{"FI_OFI_RXM_USE_SRX": ""},
			findings: []expected{{finding.Warning, CodeNoEffect, "disable_srx"}},
		},
		{
			name: "interface against its key", facts: ib, config: file("ofi+verbs", "ib0", "", "D_INTERFACE=ib1"),
			findings: []expected{{finding.Error, CodeContradiction, "fabric_iface at f:4"}},
		},
		{
			name: "a buffer size with a unit", facts: ib, config: file("ofi+verbs", "ib0", "", "FI_OFI_RXM_BUFFER_SIZE=16k"),
			findings: []expected{{finding.Error, CodeBadValue, "without a unit"}},
		},
		{
			name: "the default buffer size", facts: ib, config: file("ofi+verbs", "ib0", "", "FI_OFI_RXM_BUFFER_SIZE=16384"),
			contract: values{"FI_OFI_RXM_BUFFER_SIZE": ""},
		},
		{
			name: "a buffer size in hex", facts: ib, config: file("ofi+verbs", "ib0", "", "FI_OFI_RXM_BUFFER_SIZE=0x8000"),
			contract: values{"FI_OFI_RXM_BUFFER_SIZE": "32768"},
		},
		{
			name: "the domain of another card", facts: ib, config: file("ofi+verbs", "ib0", "", "D_DOMAIN=mlx5_1"),
			env:      values{"D_DOMAIN": "mlx5_1"},
			findings: []expected{{finding.Warning, CodeBadValue, "not the device behind ib0"}},
		},
		{
			name: "an interface as the domain", facts: ib, config: file("ofi+verbs", "ib0", "", "D_DOMAIN=ib0"),
			findings: []expected{{finding.Error, CodeBadValue, "the plan uses mlx5_0"}},
		},
		{
			name: "another libfabric provider", facts: ib, config: file("ofi+verbs", "ib0", "", "FI_PROVIDER=tcp"),
			findings: []expected{{finding.Error, CodeContradiction, "provider at f:1"}},
		},
		{
			name: "the core libfabric provider", facts: ib, config: file("ofi+verbs", "ib0", "", "FI_PROVIDER=verbs"),
			env: values{"FI_PROVIDER": "verbs"},
		},
		{
			name: "a filter for another interface", facts: ib, config: file("ofi+verbs", "ib0", "", "FI_VERBS_IFACE=ib1"),
			findings: []expected{{finding.Error, CodeContradiction, "fabric_iface at f:4"}},
		},
		{
			name: "a list as the domain", facts: ib, config: file("ucx+all", "ib0", "", "D_DOMAIN=mlx5_0:1,mlx5_1:1"),
			findings: []expected{{finding.Error, CodeBadValue, "one device"}},
		},
		{
			name: "fewer devices", facts: ib, config: file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_0:1"),
			env: values{"UCX_NET_DEVICES": "mlx5_0:1"},
		},
		{
			name: "devices in another order", facts: ib,
			config: file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_1:1, mlx5_0:1"),
			env:    values{"UCX_NET_DEVICES": "mlx5_1:1,mlx5_0:1", "D_DOMAIN": ""},
		},
		{
			name: "devices without the engine's own", facts: ib,
			config:   file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_1:1"),
			env:      values{"D_DOMAIN": "mlx5_1:1"},
			findings: []expected{{finding.Warning, CodeBadValue, "leaves out mlx5_0:1"}},
		},
		{
			name: "another rail as the domain", facts: ib, config: file("ucx+all", "ib0", "", "D_DOMAIN=mlx5_1:1"),
			findings: []expected{{finding.Warning, CodeBadValue, "not the device behind ib0"}},
		},
		{
			name: "RC without UD", facts: ib, config: file("ucx+all", "ib0", "", "UCX_TLS=rc_mlx5,sm"),
			findings: []expected{{finding.Error, CodeContradiction, "without the UD"}},
		},
		{
			name: "RC with UD as its helper", facts: ib, config: file("ucx+all", "ib0", "", "UCX_TLS=rc_mlx5,ud_mlx5:aux"),
		},
		{
			name: "a partition that the port is not in", facts: ib,
			config:   file("ucx+all", "ib0", "", "UCX_RC_MLX5_PKEY=0x55"),
			findings: []expected{{finding.Error, provider.CodePKey, "UCX_RC_MLX5_PKEY"}},
		},
		{
			name: "client variables of unused libraries", facts: ib,
			config: file("ofi+tcp", "ib0", "client_env_vars: [FI_OFI_RXM_USE_SRX=1, UCX_TLS=rc]"),
		},
		{
			name: "a device that does not exist", facts: ib, config: file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_9:1"),
			findings: []expected{{finding.Error, CodeBadValue, `"mlx5_9:1"`}},
		},
		{
			name: "several devices against multirail", facts: ib,
			config:   file("ucx+all", "ib0", "fabric: {multirail: no}", "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1"),
			findings: []expected{{finding.Error, CodeContradiction, "fabric.multirail at f:2"}},
		},
		{
			name: "devices against fabric.rails", facts: ib,
			config:   file("ucx+all", "ib0", "fabric: {rails: [ib0, ib1]}", "UCX_NET_DEVICES=mlx5_0:1"),
			findings: []expected{{finding.Error, CodeContradiction, "fabric.rails at f:2"}},
		},
		{
			name: "several devices with tcp", facts: ib, config: file("ucx+tcp", "ib0", "", "UCX_NET_DEVICES=ib0,ib1"),
			findings: []expected{{finding.Error, CodeBadValue, `"ib1"`}},
		},
		{
			name: "only tcp on an RDMA port", facts: ib, config: file("ucx+all", "ib0", "", "UCX_TLS=tcp,sm"),
			findings: []expected{{finding.Error, CodeContradiction, "leaves none"}},
		},
		{
			name: "transports outside the provider", facts: ib, config: file("ucx+dc_x", "ib0", "", "UCX_TLS=ud"),
			findings: []expected{{finding.Error, CodeContradiction, "leaves none"}},
		},
		{
			name: "transports left out", facts: ib, config: file("ucx+all", "ib0", "", "UCX_TLS=^dc,tcp"),
			contract: values{"UCX_TLS": "^dc,tcp"},
		},
		{
			name: "a partition with the membership bit", facts: ib, config: file("ucx+all", "ib0", "", "UCX_IB_PKEY=0x8005"),
			findings: []expected{{finding.Error, provider.CodePKey, "0x0005"}},
		},
		{
			name: "forms for one transport are shared", facts: ib,
			config:   file("ucx+all", "ib0", "", "UCX_RC_MLX5_PATH_MTU=1024", "UCX_UNIFIED_MODE=true"),
			env:      values{"UCX_UNIFIED_MODE": "y"},
			contract: values{"UCX_RC_MLX5_PATH_MTU": "1024"},
		},
		{
			name: "an address family that the interface lacks", facts: ib,
			config:   file("ucx+all", "ib0", "", "D_ADDR_FORMAT=ipv6"),
			findings: []expected{{finding.Error, CodeBadValue, "no such address"}},
		},
		{
			name: "a name of old DAOS", facts: ib, config: file("ucx+all", "ib0", "", "OFI_DOMAIN=mlx5_0"),
			findings: []expected{{finding.Warning, CodeOldName, "D_DOMAIN"}},
		},
		{
			name: "a name in lower case", facts: ib, config: file("ucx+all", "ib0", "", "ucx_tls=rc"),
			env:      values{"UCX_TLS": "all"},
			findings: []expected{{finding.Warning, CodeUnknownName, "write UCX_TLS"}},
		},
		{
			name: "a name that the server sets", facts: ib, config: file("ucx+all", "ib0", "", "RAILYARD_RANK=7"),
			findings: []expected{{finding.Error, CodeBadValue, "set by the server"}},
		},
		{
			name: "a RoCE v1 GID", facts: roce, config: file("ucx+all", "eth0", "", "UCX_IB_GID_INDEX=2"),
			env:      values{"UCX_NET_DEVICES": "mlx5_0:1,mlx5_1:1"},
			contract: values{"roce_version": "v1"},
		},
		{
			name: "a link-local GID", facts: roce, config: file("ucx+all", "eth0", "", "UCX_IB_GID_INDEX=1"),
			findings: []expected{{finding.Error, provider.CodeGID, "index 1"}},
		},
		{
			name: "clients outside the contract", facts: ib,
			config:   file("ofi+verbs", "ib0", "client_env_vars: [FI_OFI_RXM_BUFFER_SIZE=1, CRT_TIMEOUT=60, X=1]"),
			findings: []expected{{finding.Error, CodeClientsDiffer, "FI_OFI_RXM_BUFFER_SIZE"}},
		},
	})
}

func TestWhatTheLibrariesSay(t *testing.T) {
	with := func(change func(ucx *host.Library)) *host.Facts {
		facts := current(synthetic.TwoRoCERails().Set("mlx5_0", "tc/1/traffic_class=Global tclass=160"))
		change(facts.Answers[0].UCX)
		return facts
	}
	known := with(func(ucx *host.Library) { ucx.Variables = []string{"UCX_IB_REG_MT_THRESH", "UCX_TLS"} })
	conf := func(name, value string) *host.Facts {
		return with(func(ucx *host.Library) { ucx.Configured = map[string]string{name: value, "UCX_RNDV_THRESH": "8k"} })
	}
	plain := file("ucx+all", "eth0", "")
	runCases(t, []planCase{
		{
			name: "a misspelt name", facts: known, config: file("ucx+all", "eth0", "", "UCX_REG_MT_THRESH=inf"),
			findings: []expected{{finding.Warning, CodeUnknownName, "did you mean UCX_IB_REG_MT_THRESH?"}},
		},
		{
			name: "a shared setting in ucx.conf", facts: conf("UCX_UNIFIED_MODE", "y"), config: plain,
			env:      values{"UCX_UNIFIED_MODE": "y", "UCX_RNDV_THRESH": ""},
			contract: values{"UCX_UNIFIED_MODE": "y"},
			findings: []expected{{finding.Warning, CodeUCXConf, "takes it over"}},
		},
		{
			name: "env_vars beats ucx.conf", facts: conf("UCX_UNIFIED_MODE", "y"),
			config:   file("ucx+all", "eth0", "", "UCX_UNIFIED_MODE=n"),
			contract: values{"UCX_UNIFIED_MODE": ""},
		},
		{
			name: "the host's class beats ucx.conf", facts: conf("UCX_IB_TRAFFIC_CLASS", "8"), config: plain,
			env:      values{"UCX_IB_TRAFFIC_CLASS": "160"},
			findings: []expected{{finding.Warning, CodeUCXConf, "the plan's 160 wins"}},
		},
		{
			name: "a class for one transport in ucx.conf", facts: conf("UCX_RC_TRAFFIC_CLASS", "8"), config: plain,
			contract: values{"UCX_RC_TRAFFIC_CLASS": "8"},
			findings: []expected{{finding.Warning, CodeUCXConf, "takes it over"}},
		},
		{
			name: "a GID index in ucx.conf", facts: conf("UCX_IB_GID_INDEX", "2"), config: plain,
			contract: values{"roce_version": "v1"},
			findings: []expected{{finding.Warning, CodeUCXConf, "UCX_IB_GID_INDEX=2"}},
		},
		{
			name:     "a value that UCX rejects",
			facts:    with(func(ucx *host.Library) { ucx.Rejected = []string{"Invalid value for RNDV_THRESH"} }),
			config:   plain,
			findings: []expected{{finding.Error, CodeBadValue, "would not start"}},
		},
	})
}
