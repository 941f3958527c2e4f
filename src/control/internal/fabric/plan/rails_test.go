package plan

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

const rndvRails, eagerRails = "UCX_MAX_RNDV_RAILS", "UCX_MAX_EAGER_RAILS"

// manyRails is a host with InfiniBand cards of one rate.
func manyRails(count int, rate string) *synthetic.Host {
	h := synthetic.New()
	for i := range count {
		device := fmt.Sprint("mlx5_", i)
		h.IB(device, fmt.Sprint("ib", i), i%2, fmt.Sprintf("10.0.%d.1/24", i)).Set(device+":1", "rate="+rate)
	}
	return h
}

func TestEveryKindOfTransferUsesEveryRail(t *testing.T) {
	const hdr, ndr = "200 Gb/sec (4X HDR)", "400 Gb/sec (4X NDR)"
	plain := file("ucx+all", "ib0", "")
	spread := func(lanes string) values {
		return values{"D_DOMAIN": "", rmaRails: lanes, rndvRails: lanes, eagerRails: "", zeroCopyThreshold: "64k"}
	}
	bonds := current(synthetic.TwoRoCERails())
	for i, link := range bonds.Interfaces {
		if link.Port.Device != "" {
			bonds.Interfaces[i].Kind, bonds.Interfaces[i].Lower = "bond", []string{link.Name + "a", link.Name + "b"}
		}
	}
	runCases(t, []planCase{
		{name: "two rails", facts: current(manyRails(2, hdr)), config: plain, env: spread("2")},
		{name: "eight rails", facts: current(manyRails(8, hdr)), config: plain, env: spread("8")},
		{name: "NDR has two paths", facts: current(manyRails(2, ndr)), config: plain, env: spread("4")},
		{name: "also at half width", facts: current(manyRails(2, "200 Gb/sec (2X NDR)")), config: plain, env: spread("4")},
		{name: "a bond has a path for each member", facts: bonds, config: file("ucx+all", "eth0", ""), env: spread("4")},
		{
			name: "paths of the user's", facts: current(manyRails(2, hdr)),
			config: file("ucx+all", "ib0", "", "UCX_IB_NUM_PATHS=4"), env: spread("8"),
		},
		{
			name: "UCX 1.16 has 16 lanes", facts: manyRails(10, ndr).WithLibraries("1.16.0", ""),
			config: plain, env: spread("16"),
		},
		{name: "an unknown UCX", facts: manyRails(2, hdr).Facts(), config: plain, env: spread("2")},
		{
			name: "one rail", facts: current(manyRails(2, ndr)), config: file("ucx+all", "ib1", "fabric: {multirail: no}"),
			env: values{"D_DOMAIN": "mlx5_1:1", rmaRails: "", rndvRails: "", zeroCopyThreshold: ""},
		},
		{
			name: "srd", facts: current(synthetic.New().EFA("efa_0", 0).EFA("efa_1", 0).EFA("efa_2", 1)),
			config: file("ucx+srd", "efa_0", ""), env: values{eagerRails: "3", rndvRails: "3", rmaRails: "3"},
		},
		{
			name: "a threshold of the user's", facts: current(manyRails(2, hdr)),
			config: file("ucx+all", "ib0", "", zeroCopyThreshold+"=16k"),
			env:    values{"D_DOMAIN": "", zeroCopyThreshold: "16k"},
		},
		{
			name: "a limit below the rails", facts: current(manyRails(4, hdr)),
			config:   file("ucx+all", "ib0", "", rmaRails+"=2"),
			findings: []expected{{finding.Warning, CodeRailsUnused, "the plan sets 4"}},
		},
	})
}

func TestPutsAndGetsThatCannotSpreadKeepToTheEnginesPort(t *testing.T) {
	ucx := func(version string) *host.Facts { return synthetic.TwoRails().WithLibraries(version, "") }
	own := values{"D_DOMAIN": "mlx5_1:1", netDevices: "mlx5_1:1,mlx5_0:1", rndvRails: "2"}
	warning := func(words string) []expected { return []expected{{finding.Warning, CodeRailsUnused, words}} }
	conf := ucx("1.22.0")
	conf.Answers[0].UCX.Configured = map[string]string{"UCX_PROTO_ENABLE": "n"}
	cases := []planCase{
		{
			name: "UCX 1.13", facts: ucx("1.13.1"), config: file("ucx+all", "ib1", ""),
			env:      values{"D_DOMAIN": "mlx5_1:1", rmaRails: "", rndvRails: "2", zeroCopyThreshold: ""},
			findings: warning("200 of 400 Gb/s; no storage data goes by mlx5_0:1"),
		},
		{
			name: "UCX 1.15 with an engine on each rail", facts: ucx("1.15.0"),
			config: file("ucx+all", "ib1", "") + "- fabric_iface: ib0", env: own,
			findings: []expected{{finding.Info, CodeRailsUnused, "every rail still serves an engine"}},
		},
		{
			name: "idle rails are named in one order", config: file("ucx+all", "ib0", ""),
			facts:    synthetic.TwoRails().IB("mlx5_2", "", 0, "").WithLibraries("1.15.0", ""),
			findings: warning("no storage data goes by mlx5_1:1, mlx5_2:1"),
		},
		{
			name: "old UCX has four lanes", facts: manyRails(6, "200 Gb/sec (4X HDR)").WithLibraries("1.15.0", ""),
			config: file("ucx+all", "ib1", ""), env: values{rndvRails: "4"}, findings: warning("200 of 1200 Gb/s"),
		},
		{
			name: "UD", facts: ucx("1.22.0"), config: file("ucx", "ib1", ""),
			env: values{"D_DOMAIN": "mlx5_1:1", eagerRails: "2", zeroCopyThreshold: ""}, findings: warning("over UD"),
		},
		{
			name: "only UD by UCX_TLS", facts: ucx("1.22.0"), config: file("ucx+all", "ib1", "", "UCX_TLS=ud,sm"),
			env: values{"D_DOMAIN": "mlx5_1:1", eagerRails: "2"}, findings: warning("remove UCX_TLS"),
		},
		{name: "a ucx.conf", facts: conf, config: file("ucx+all", "ib1", ""), env: own, findings: warning("ucx.conf")},
	}
	for _, variable := range []string{
		"D_DOMAIN=mlx5_1:1", rmaRails + "=1", zeroCopyThreshold + "=auto", zeroCopyThreshold + "=64m",
		"UCX_PROTO_ENABLE=n", "UCX_CM_USE_ALL_DEVICES=no",
	} {
		cases = append(cases, planCase{
			name: variable, facts: ucx("1.22.0"), config: file("ucx+all", "ib1", "", variable),
			env: own, findings: warning("f:5: " + variable),
		})
	}
	runCases(t, cases)
}

func TestRoCEPlanes(t *testing.T) {
	// roce is a host with a rail for each address. With routed set, the first so many have a default route.
	roce := func(version string, routed *int, addresses ...string) *host.Facts {
		h, routing := synthetic.New(), &host.Routing{}
		for i, address := range addresses {
			iface, prefix := fmt.Sprint("eth", i), netip.MustParsePrefix(address).Masked()
			h.RoCE(fmt.Sprint("mlx5_", i), iface, 0, address)
			routing.Routes = append(routing.Routes, host.Route{To: prefix, Hops: []host.Hop{{Interface: iface}}})
			if routed != nil && i < *routed {
				hops := []host.Hop{{Interface: iface, Gateway: prefix.Addr()}}
				routing.Routes = append(routing.Routes, host.Route{To: netip.MustParsePrefix("0.0.0.0/0"), Hops: hops})
			}
		}
		facts := h.WithLibraries(version, "")
		if routed != nil {
			facts.Routing = routing
		}
		return facts
	}
	planes := []string{"10.0.0.1/16", "10.1.0.1/16", "10.0.1.1/16", "10.1.1.1/16"}
	each := []string{"10.0.0.1/24", "10.0.1.1/24"}
	config, set, unset := file("ucx+all", "eth0", ""), values{localSubnet: "y"}, values{localSubnet: ""}
	runCases(t, []planCase{
		{name: "two planes in a capture", facts: roce("1.17.0", nil, planes...), config: config, env: set},
		{name: "no routes", facts: roce("1.18.1", new(0), each...), config: config, env: set},
		{name: "routed rails", facts: roce("1.17.0", new(2), each...), config: config, env: unset},
		{name: "routed planes", facts: roce("1.17.0", new(4), planes...), config: config, env: unset},
		{name: "one subnet", facts: roce("1.17.0", new(0), "10.0.0.1/24", "10.0.0.2/24"), config: config, env: unset},
		{name: "links to routers", facts: roce("1.17.0", nil, "10.0.0.1/31", "10.0.1.1/31"), config: config, env: unset},
		{name: "UCX that reads the routes", facts: roce("1.19.0", new(0), planes...), config: config, env: unset},
		{
			name: "some rails routed", facts: roce("1.17.0", new(1), each...), config: config, env: unset,
			findings: []expected{{finding.Warning, CodeRailPlanes, localSubnet + "=y"}},
		},
		{
			name: "a capture that cannot tell", facts: roce("1.17.0", nil, each...), config: config, env: unset,
			findings: []expected{{finding.Info, CodeRailPlanes, "does not show"}},
		},
		{
			name: "the user's word", facts: roce("1.17.0", new(1), each...),
			config: file("ucx+all", "eth0", "", localSubnet+"=n"), env: values{localSubnet: "n"},
		},
	})
}

func TestWhatStockDAOSIsGiven(t *testing.T) {
	const rdma = " UCX_SOCKADDR_TLS_PRIORITY=rdmacm UCX_IB_FORK_INIT=n"
	for _, test := range []struct {
		name, ucx, config string
		multirail         bool
		want              string
		refusal           finding.Code
	}{
		{
			name: "one rail", ucx: "1.22.0", config: file("ucx+dc_x", "ib1", "crt_timeout: 30"),
			want: "UCX_NET_DEVICES=mlx5_1:1 UCX_TLS=dc_x" + rdma,
		},
		{
			name: "all rails", ucx: "1.22.0", config: file("ucx+dc_x", "ib1", ""), multirail: true,
			want: "D_DOMAIN= UCX_MAX_RMA_RAILS=2 UCX_MAX_RNDV_RAILS=2 UCX_NET_DEVICES=mlx5_1:1,mlx5_0:1 UCX_TLS=dc_x " +
				"UCX_ZCOPY_THRESH=64k" + rdma,
		},
		{
			name: "old UCX keeps its domain", ucx: "1.15.0", config: file("ucx+dc_x", "ib1", ""), multirail: true,
			want: "UCX_IB_REG_MT_THRESH=inf UCX_MAX_RNDV_RAILS=2 UCX_NET_DEVICES=mlx5_1:1,mlx5_0:1 UCX_TLS=dc_x" + rdma,
		},
		{
			name: "nothing twice", ucx: "1.22.0", config: file("ucx+dc_x", "ib1", "", "UCX_IB_FORK_INIT=n", "UCX_TLS=dc"),
			want: "UCX_NET_DEVICES=mlx5_1:1 UCX_SOCKADDR_TLS_PRIORITY=rdmacm",
		},
		{name: "libfabric", config: file("ofi+verbs", "ib1", ""), want: "FI_PROVIDER=verbs;ofi_rxm FI_VERBS_IFACE=ib1"},
		{name: "a list of transports", config: file("ucx+rc,ud", "ib1", ""), refusal: provider.CodeUnsupported},
		{name: "all transports", config: file("ucx+all", "eth0", ""), refusal: provider.CodeUnsupported},
		{name: "an auth key with libfabric", config: file("ofi+tcp", "eth0", "fabric_auth_key: k"), refusal: CodeBadValue},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := build(t, synthetic.TwoRails().WithLibraries(test.ucx, "2.6"), test.config)
			findings := p.StockFindings(test.multirail)
			if refused := findings.Err() != nil; refused || test.refusal != "" {
				if !refused || findings[len(findings)-1].Code != test.refusal {
					t.Errorf("got %v, want the error %q", findings, test.refusal)
				}
				return
			}
			var env []string
			for _, v := range p.Engines[0].StockEnv(test.multirail) {
				env = append(env, v.Name+"="+v.Value)
			}
			if diff := cmp.Diff(strings.Fields(test.want), env); diff != "" {
				t.Error(diff)
			}
		})
	}
}
