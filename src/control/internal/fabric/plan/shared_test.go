package plan

import (
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestWhatPeersShare(t *testing.T) {
	ib := current(synthetic.TwoRails())
	const tx, rx, key = "UCX_TCP_TX_SEG_SIZE", "UCX_TCP_RX_SEG_SIZE", "fabric_auth_key: s3cret"
	runCases(t, []planCase{
		{
			name: "tcp segments", facts: ib, config: file("ucx+tcp", "ib0", "", tx+"=256k", rx+"=256KB"),
			contract: values{tx: "262144", rx: "262144", "UCX_IB_SEG_SIZE": ""},
		},
		{
			name: "default tcp segments", facts: ib, config: file("ucx+tcp", "ib0", "", tx+"=8192", rx+"=64K"),
			contract: values{tx: "", rx: ""},
		},
		{
			name: "RDMA segments and the service level", facts: ib,
			config:   file("ucx+all", "ib0", "", "UCX_RC_MLX5_SEG_SIZE=16k", "UCX_IB_SL=3", "UCX_RKEY_PTR_SEG_SIZE=1m"),
			contract: values{"UCX_RC_MLX5_SEG_SIZE": "16384", "UCX_IB_SL": "3", "UCX_RKEY_PTR_SEG_SIZE": ""},
		},
		{
			name: "a tcp segment that could not be received", facts: ib,
			config:   file("ucx+tcp", "ib0", "", "UCX_TCP_TX_SEG_SIZE=256k"),
			findings: []expected{{finding.Error, CodeBadValue, "UCX_TCP_RX_SEG_SIZE=262144"}},
		},
		{
			name: "rxm's protocols", facts: ib,
			config:   file("ofi+verbs", "ib0", "", "FI_OFI_RXM_USE_RNDV_WRITE=yes", "FI_OFI_RXM_ENABLE_PASSTHRU=0"),
			contract: values{"FI_OFI_RXM_USE_RNDV_WRITE": "1", "FI_OFI_RXM_ENABLE_PASSTHRU": ""},
		},
		{
			name: "UCX's variables under libfabric", facts: ib,
			config: file("ofi+verbs", "ib0", "", "UCX_TLS=rc", ucxClass+"=8"),
			env:    values{"UCX_TLS": "rc"}, contract: values{"UCX_TLS": "", ucxClass: ""},
		},
		{
			name: "libfabric's variables under UCX", facts: ib, config: file("ucx+all", "ib0", "", "FI_OFI_RXM_USE_SRX=0"),
			contract: values{"FI_OFI_RXM_USE_SRX": ""},
		},
		{
			name: "several transports", facts: ib, config: file("ucx+ud,rc", "ib0", "", "D_PROVIDER=ucx+rc,ud"),
			env:      values{"D_PROVIDER": "ucx+rc", "UCX_TLS": "rc,ud"},
			contract: values{"provider": "ucx+rc", "UCX_TLS": "rc,ud"},
		},
		{
			name: "no RDMA-CM on RDMA", facts: ib, config: file("ucx+all", "ib0", "", "UCX_SOCKADDR_TLS_PRIORITY=tcp"),
			findings: []expected{{finding.Warning, CodeBadValue, "leaves out rdmacm"}},
		},
		{name: "no RDMA-CM on tcp", facts: ib, config: file("ucx+tcp", "ib0", "", "UCX_SOCKADDR_TLS_PRIORITY=tcp")},
		{
			name: "an auth key with UCX", facts: ib, config: file("ucx+tcp", "ib0", key),
			env:      values{AuthKeyVariable: "s3cret"},
			findings: []expected{{finding.Warning, CodeNoEffect, "protects no traffic"}},
		},
		{
			name: "an auth key with libfabric", facts: ib, config: file("ofi+tcp", "ib0", key),
			env: values{AuthKeyVariable: ""}, contract: values{"auth_key": contract.Digest("daos_server", "s3cret")},
			findings: []expected{{finding.Warning, CodeNoEffect, "engines do not get it"}},
		},
		{
			name: "an auth key for the user's own engine", facts: ib,
			config:   file("ofi+tcp", "ib0", "", AuthKeyVariable+"=s3cret"),
			env:      values{AuthKeyVariable: "s3cret"},
			findings: []expected{{finding.Warning, CodeBadValue, "do not start"}},
		},
		{
			name: "a client's timeout that is not a number", facts: ib,
			config:   file("ofi+verbs", "ib0", "client_env_vars: [CRT_TIMEOUT=5m]"),
			findings: []expected{{finding.Error, CodeBadValue, "without a unit"}},
		},
	})
}

func TestClientsMayHaveTheirOwnTimeout(t *testing.T) {
	text := file("ofi+verbs", "ib0", "client_env_vars: [CRT_TIMEOUT=300, FI_OFI_RXM_USE_SRX=1]")
	planCase{facts: current(synthetic.TwoRails()), config: text, contract: values{"CRT_TIMEOUT": "60"}}.run(t)
	if env := ClientEnv(parse(t, text)); !slices.Equal(env, []string{"CRT_TIMEOUT=300"}) {
		t.Errorf("clients get %q", env)
	}
}
