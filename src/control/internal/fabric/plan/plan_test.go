package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestAVariableAppearsOnlyWhereItActs(t *testing.T) {
	for name, own := range map[string]string{
		"ucx+all": "UCX_IB_REG_MT_THRESH=inf UCX_MAX_RMA_RAILS=2 UCX_MAX_RNDV_RAILS=2 " +
			"UCX_NET_DEVICES=mlx5_1:1,mlx5_0:1 UCX_TLS=all UCX_ZCOPY_THRESH=64k",
		"ucx+tcp":           "D_DOMAIN=ib1 UCX_NET_DEVICES=ib1 UCX_TLS=tcp",
		"ofi+verbs;ofi_rxm": "D_DOMAIN=mlx5_1 FI_OFI_RXM_USE_SRX=1 FI_PROVIDER=verbs;ofi_rxm FI_VERBS_IFACE=ib1",
		"ofi+tcp":           "D_DOMAIN=ib1 FI_PROVIDER=tcp FI_TCP_IFACE=ib1",
		"builtin+tcp":       "D_DOMAIN=ib1",
	} {
		p := build(t, synthetic.TwoRails().Facts(), file(name, "ib1", ""), "PATH=/bin", "UCX_TLS=self", "FI_LOG_LEVEL=debug")
		e := p.Engines[0]
		want := slices.Sorted(strings.FieldsSeq("CRT_TIMEOUT=0 D_INTERFACE=ib1 D_PROVIDER=" + name + " " + own))
		if diff := cmp.Diff(want, e.Environ()); diff != "" || p.Findings != nil {
			t.Error(name, p.Findings, diff)
		}
		if *e.NUMANode != 1 || !slices.Equal(e.CPUs, []int{4, 5, 6, 7}) {
			t.Errorf("%s runs on node %d, CPUs %v", name, *e.NUMANode, e.CPUs)
		}
	}
}

func TestPrecedence(t *testing.T) {
	text := file("ucx+all", "ib0", "", "A=file", "CRT_TIMEOUT=120") +
		"  env_pass_through: [A, B, UNSET, UCX_TLS]\n  log_mask: ERR\n"
	p := build(t, current(synthetic.TwoRails()), text, "A=shell", "B=shell", "C=shell", "UCX_TLS=rc_x,sm")
	got := map[string]string{}
	for _, v := range p.Engines[0].Env {
		got[v.Name] = fmt.Sprint(v.Value, " ", v.Origin, " ", v.At)
	}
	maps.DeleteFunc(got, func(_, text string) bool { return strings.Contains(text, string(FromHost)) })
	if diff := cmp.Diff(map[string]string{
		"A": "file override f:5", "B": "shell pass-through f:6", "UCX_TLS": "rc_x,sm pass-through f:6",
		"CRT_TIMEOUT": "120 override f:5", "D_LOG_MASK": "ERR config f:7",
		"D_INTERFACE": "ib0 config f:4", "D_PROVIDER": "ucx+all config f:1",
	}, got); diff != "" || p.Findings != nil {
		t.Error(p.Findings, diff)
	}
}

func TestRailsAndNodes(t *testing.T) {
	ib := synthetic.TwoRails
	runCases(t, []planCase{
		{
			name: "multirail off", facts: current(ib()), config: file("ucx+all", "ib0", "fabric: {multirail: false}"),
			env: values{"UCX_NET_DEVICES": "mlx5_0:1"},
		},
		{
			name: "three rails", facts: current(ib().IB("mlx5_2", "", 0, "")), config: file("ucx+all", "ib0", ""),
			env: values{"UCX_MAX_RNDV_RAILS": "3"},
		},
		{
			name: "a rail in INIT", facts: current(ib().Set("mlx5_1:1", "state=2: INIT")), config: file("ucx+all", "ib0", ""),
			env:      values{"UCX_NET_DEVICES": "mlx5_0:1"},
			findings: []expected{{finding.Warning, CodeRailNotReady, "INIT"}},
		},
		{
			name: "a rail that is down", facts: current(ib().Set("mlx5_1:1", "state=1: DOWN")),
			config:   file("ucx+all", "ib0", ""),
			findings: []expected{{finding.Warning, CodeRailNotReady, "cable"}},
		},
		{
			name:   "a spare port that is down",
			facts:  current(ib().IB("mlx5_2", "spare", 0, "").Set("mlx5_2:1", "state=1: DOWN")),
			config: file("ucx+all", "ib0", ""),
		},
		{
			name: "a named rail that is down", facts: current(ib().Set("mlx5_1:1", "state=1: DOWN")),
			config:   file("ucx+all", "ib0", "fabric: {rails: [ib0, ib1]}"),
			findings: []expected{{finding.Error, provider.CodePortDown, "f:2"}},
		},
		{
			name: "a named rail without RDMA", facts: current(ib()),
			config:   file("ucx+all", "ib0", "fabric: {rails: [eth0]}"),
			findings: []expected{{finding.Error, CodeRail, "no RDMA port"}},
		},
		{
			name: "named rails with tcp", facts: current(ib()), config: file("ucx+tcp", "ib0", "fabric: {rails: [ib0, ib1]}"),
			findings: []expected{{finding.Error, CodeUnsupported, "one device"}},
		},
		{
			name: "a NUMA node that does not exist", facts: current(ib()),
			config:   file("ucx+all", "ib0", "") + "  pinned_numa_node: 2",
			findings: []expected{{finding.Error, CodeNUMANode, "it has 0, 1"}},
		},
		{
			name: "engines on two fabrics", facts: current(ib()), config: file("ucx+all", "ib0", "") + "- fabric_iface: eth0",
			findings: []expected{
				{finding.Error, CodeEnginesDiffer, "component"},
				{finding.Error, CodeEnginesDiffer, "link_layer"},
			},
		},
		{
			name: "all errors at once", facts: current(ib()), config: file("ofi+cxi", "ib7", "", "CRT_TIMEOUT=x"),
			findings: []expected{
				{finding.Error, provider.CodeUnsupported, "outside"},
				{finding.Error, CodeBadValue, "CRT_TIMEOUT"},
				{finding.Error, provider.CodeNoInterface, "ib7"},
			},
		},
	})
	for text, want := range map[string]bool{"ib1": true, "ib0": true, "ib7": false, "eth0": false} {
		if got := build(t, current(ib().Set("mlx5_1:1", "state=2: INIT")), file("ucx+all", text, "")).Waiting(); got != want {
			t.Errorf("a start on %s waits: %t", text, got)
		}
	}
}

func TestLintNeedsNoHost(t *testing.T) {
	text := file("ofi+verbs", "ib0", "", "CRT_TIMEOUT=60", "FI_OFI_RXM_USE_SRX=0") + "- fabric_iface: ib1"
	findings := Lint(parse(t, text))
	if len(findings) != 1 || !strings.Contains(findings.Error(), "must share FI_OFI_RXM_USE_SRX, but have 0 and 1") {
		t.Error(findings)
	}
}

func TestWhatContradictsTheProviderNeedsNoHost(t *testing.T) {
	for _, test := range []struct{ provider, variable, refusal string }{
		{"ucx+tcp", "UCX_TLS=rc", "leaves none"},
		{"ucx+tcp", "UCX_TLS=^tcp", "leaves none"},
		{"ucx+dc_x", "UCX_TLS=ud", "leaves none"},
		{"ucx+ib", "UCX_TLS=tcp,sm", "leaves none"},
		{"ucx+all", "UCX_TLS=sm,self", "leaves none"},
		{"ucx+all", "UCX_TLS=rc_mlx5", "add ud"},
		{"ofi+tcp", "FI_PROVIDER=verbs", "contradicts provider at f:1"},
		{"ucx+all", "UCX_TLS=tcp", ""},
		{"ucx+all", "UCX_TLS=^ib", ""},
		{"ucx+rc,ud", "UCX_TLS=ud_v", ""},
		{"ucx+tcp", "UCX_TLS=all", ""},
		{"ucx+rc_x", "UCX_TLS=all", ""},
		{"ucx+rc", "UCX_TLS=ib", ""},
		{"ofi+tcp", "UCX_TLS=sm", ""},
	} {
		t.Run(test.provider+" with "+test.variable, func(t *testing.T) {
			cfg := parse(t, file(test.provider, "ib0", "", test.variable))
			findings, accepted := Lint(cfg), test.refusal == ""
			for _, env := range [][]string{Questions(cfg, nil)[0].Env, ScanEnv(cfg, nil)} {
				if slices.Contains(env, test.variable) != accepted {
					t.Errorf("the library is probed under %q", env)
				}
			}
			refused := len(findings) == 1 && findings[0].Code == CodeContradiction &&
				strings.Contains(findings.Error(), test.refusal)
			if accepted && findings != nil || !accepted && !refused {
				t.Error(findings)
			}
		})
	}
}

func TestAVariableThatMayHideADeviceIsNamed(t *testing.T) {
	facts := current(synthetic.TwoRails())
	facts.Answers[0].Env, facts.Answers[0].Libfabric.Offers = []string{"FI_TCP_IFACE=eth9"}, nil
	planCase{
		facts: facts, config: file("ofi+tcp", "ib0", "", "FI_TCP_IFACE=eth9"),
		findings: []expected{{finding.Error, provider.CodeLibraryBlind, "hidden by FI_TCP_IFACE=eth9"}},
	}.run(t)
}

func TestAHostWithoutNUMAIsOneNode(t *testing.T) {
	facts := current(synthetic.New().NIC("eth0", -1, "10.0.0.1/24"))
	facts.Nodes = nil
	p := build(t, facts, file("ucx+all", "eth0", "")+"  pinned_numa_node: 0")
	if p.Findings != nil || p.Engines[0].NUMANode != nil {
		t.Error(p.Findings, p.Engines[0].NUMANode)
	}
}

func TestAPlanIsRefusedOrHasOneContract(t *testing.T) {
	variables := []string{
		"", "", "", "", "", "", "", "", // most engines set nothing
		"CRT_TIMEOUT=60", "CRT_TIMEOUT=120", "FI_OFI_RXM_USE_SRX=0", "FI_OFI_RXM_BUFFER_SIZE=32768", "UCX_UNIFIED_MODE=y",
		"UCX_IB_TRAFFIC_CLASS=160", "UCX_RC_PKEY=0x1", "D_PROVIDER_AUTH_KEY=s3cret", "D_PROVIDER_AUTH_KEY=other",
	}
	healthy := current(synthetic.New().RoCE("mlx5_0", "net0", 0, "10.0.0.1/24").RoCE("mlx5_1", "net1", 1, "10.0.1.1/24"))
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
		facts := healthy
		if rapid.Bool().Draw(t, "any host") {
			facts = current(synthetic.Any(t))
		}
		top := fmt.Sprintf("provider: %s\n%s\nclient_env_vars: [%s]\nengines:\n",
			pick("provider", "ucx+all", "ucx+rc", "ucx+tcp", "ofi+verbs", "ofi+efa", "ofi+tcp;ofi_rxm"),
			pick("key", "", "fabric_auth_key: s3cret", "crt_timeout: 120", "disable_srx: true", "fabric: {traffic_class: 160}"),
			pick("client", variables...))
		both := pick("both", variables...)
		var engines []string
		for i := range rapid.IntRange(1, 2).Draw(t, "engines") {
			own := pick("own", variables...)
			engines = append(engines, fmt.Sprintf("- {fabric_iface: net%d, env_vars: ['%s', '%s']}\n", i, own, both))
		}
		p := build(t, facts, top+strings.Join(engines, ""))
		if strings.Contains(fmt.Sprint(p.Findings, p.Contract), "s3cret") {
			t.Fatal("the key shows in", p.Findings, p.Contract)
		}
		if p.Findings.Err() != nil {
			return
		}
		accepted++
		cfg, _ := config.ParseServer(config.Source{Data: []byte(top)})
		mayDiffer := func(v string) bool {
			return strings.HasPrefix(v, AuthKeyVariable) || strings.HasPrefix(v, timeoutVariable)
		}
		hint := append(p.Contract.ClientEnv(), slices.DeleteFunc(ClientEnv(cfg), mayDiffer)...)
		for i, engine := range engines {
			if alone := build(t, facts, top+engine); !maps.Equal(alone.Contract, p.Contract) {
				t.Fatalf("engine %d has %v, and the plan %v", i, alone.Contract, p.Contract)
			}
			env := p.Engines[i].Environ()
			if p.Engines[i].Lookup(partitionKey) == "" {
				env = append(env, partitionKey+"=0x7fff") // which UCX takes here unasked
			}
			if slices.ContainsFunc(hint, func(v string) bool { return !slices.Contains(env, v) }) {
				t.Fatalf("clients get %v, and engine %d %v", hint, i, env)
			}
		}
	})
	if accepted == 0 {
		t.Error("every plan was refused")
	}
}

// FuzzOverride gives each setting any value.
func FuzzOverride(f *testing.F) {
	facts := current(synthetic.TwoRoCERails())
	for i, value := range []string{"0x10", "mlx5_1:1,mlx5_1:1", "^ib", "auto", "yes", "4G"} {
		f.Add(uint8(i*3), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		s := settings[int(which)%len(settings)]
		if canonical, err := s.canonical(value); err == nil {
			if again, err := s.canonical(canonical); err != nil || again != canonical {
				t.Fatalf("%s=%q becomes %q, and then %q, %v", s.name, value, canonical, again, err)
			}
		}
		for _, provider := range []string{"ucx+all", "ucx+tcp", "ofi+verbs"} {
			p := build(t, facts, file(provider, "eth0", "")+"  env_pass_through: ["+s.name+"]", s.name+"="+value)
			if p.Findings.Err() == nil && len(p.Engines) != 1 {
				t.Fatal("an engine went missing without an error")
			}
		}
	})
}
