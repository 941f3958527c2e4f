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
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

type failer interface {
	Helper()
	Fatal(...any)
}

func parse(t failer, text string) *config.Server {
	t.Helper()
	cfg, findings := config.ParseServer(config.Source{Path: "f", Data: []byte(text)})
	if findings.Err() != nil {
		t.Fatal(findings)
	}
	return cfg
}

func build(t failer, facts *host.Facts, text string, environ ...string) Plan {
	t.Helper()
	return Build(parse(t, text), facts, environ)
}

// file is a config with one engine: the provider on line 1, top on line 2, and env_vars on line 5.
func file(provider, iface, top string, env ...string) string {
	return fmt.Sprintf("provider: %s\n%s\nengines:\n- fabric_iface: %s\n  env_vars: ['%s']\n", provider, top, iface, strings.Join(env, "', '"))
}

// outcome is one case of a table. In want, NAME=value and NAME= (unset) are about engine 0, and contract:field=value about the contract.
// In problems, each line is the start of a finding as "severity code", and then words of it.
type outcome struct {
	facts          *host.Facts
	config         string
	want, problems string
}

func (o outcome) run(t *testing.T) {
	t.Helper()
	p := build(t, o.facts, o.config)
	lines := strings.FieldsFunc(o.problems, func(r rune) bool { return r == '\n' })
	if len(lines) != len(p.Findings) {
		t.Fatalf("%s\ngives %v\nwant %q", o.config, p.Findings, lines)
	}
	for i, f := range p.Findings {
		words, ok := strings.CutPrefix(lines[i]+" ", fmt.Sprintf("%s %s ", f.Severity, f.Code))
		if !ok || !strings.Contains(f.Error(), strings.TrimSpace(words)) || f.Fix == "" {
			t.Errorf("%s\ngives %s %s %v\nwant %s", o.config, f.Severity, f.Code, f, lines[i])
		}
	}
	for want := range strings.FieldsSeq(o.want) {
		name, value, _ := strings.Cut(want, "=")
		got := p.Engines[0].Lookup(name)
		if field, ok := strings.CutPrefix(name, "contract:"); ok {
			got = p.Contract[contract.Field(field)]
		}
		if got != value {
			t.Errorf("%s\ngives %s=%s, want %s", o.config, name, got, value)
		}
	}
}

func runAll(t *testing.T, outcomes []outcome) {
	t.Helper()
	for i, o := range outcomes {
		t.Run(fmt.Sprint(i), o.run)
	}
}

func current(h *synthetic.Host) *host.Facts { return h.WithLibraries("1.22.0", "2.6") }

func TestAVariableAppearsOnlyWhereItActs(t *testing.T) {
	const common = "CRT_TIMEOUT=0 D_DOMAIN=%s D_INTERFACE=ib1 D_PROVIDER=%s "
	for provider, want := range map[string][2]string{
		"ucx+all":           {"mlx5_1:1", "UCX_IB_REG_MT_THRESH=inf UCX_NET_DEVICES=mlx5_1:1,mlx5_0:1 UCX_TLS=all"},
		"ucx+tcp":           {"ib1", "UCX_NET_DEVICES=ib1 UCX_TLS=tcp"},
		"ofi+verbs;ofi_rxm": {"mlx5_1", "FI_OFI_RXM_USE_SRX=1 FI_PROVIDER=verbs;ofi_rxm FI_VERBS_IFACE=ib1"},
		"ofi+tcp":           {"ib1", "FI_PROVIDER=tcp FI_TCP_IFACE=ib1"},
		"builtin+tcp":       {"ib1", ""},
	} {
		p := build(t, synthetic.TwoRails().Facts(), file(provider, "ib1", ""), "PATH=/bin", "UCX_TLS=self", "FI_LOG_LEVEL=debug")
		e := p.Engines[0]
		if diff := cmp.Diff(strings.Fields(fmt.Sprintf(common, want[0], provider)+want[1]), e.Environ()); diff != "" || p.Findings != nil {
			t.Error(provider, p.Findings, diff)
		}
		if *e.NUMANode != 1 || !slices.Equal(e.CPUs, []int{4, 5, 6, 7}) {
			t.Errorf("%s runs on node %d, CPUs %v", provider, *e.NUMANode, e.CPUs)
		}
	}
}

func TestPrecedence(t *testing.T) {
	p := build(t, current(synthetic.TwoRails()), file("ucx+all", "ib0", "", "A=file", "CRT_TIMEOUT=120")+"  env_pass_through: [A, B, UNSET, UCX_TLS]\n  log_mask: ERR\n",
		"A=shell", "B=shell", "C=shell", "UCX_TLS=rc_x,sm")
	got := map[string]string{}
	for _, v := range p.Engines[0].Env {
		got[v.Name] = fmt.Sprint(v.Value, " ", v.Origin, " ", v.At)
	}
	maps.DeleteFunc(got, func(_, text string) bool { return strings.Contains(text, string(FromHost)) })
	if diff := cmp.Diff(map[string]string{
		"A": "file override f:5", "B": "shell pass-through f:6", "UCX_TLS": "rc_x,sm pass-through f:6", "CRT_TIMEOUT": "120 override f:5",
		"D_LOG_MASK": "ERR config f:7", "D_INTERFACE": "ib0 config f:4", "D_PROVIDER": "ucx+all config f:1",
	}, got); diff != "" || p.Findings != nil {
		t.Error(p.Findings, diff)
	}
}

func TestOverridesAreCheckedLikeTheValuesTheyReplace(t *testing.T) {
	ib, roce := current(synthetic.TwoRails()), current(synthetic.TwoRoCERails())
	runAll(t, []outcome{
		{ib, file("ofi+verbs", "ib0", "", "CRT_TIMEOUT=120", "FI_OFI_RXM_USE_SRX=n"), "contract:CRT_TIMEOUT=120 FI_OFI_RXM_USE_SRX=0 contract:FI_OFI_RXM_USE_SRX=0", ""},
		{ib, file("ofi+verbs", "ib0", "crt_timeout: 0", "CRT_TIMEOUT=60", "D_PROVIDER=ofi+verbs"), "contract:CRT_TIMEOUT=60", ""},
		{ib, file("ofi+verbs", "ib0", "crt_timeout: 30", "CRT_TIMEOUT=120"), "", "error env-contradicts-key f:5: CRT_TIMEOUT=120 in env_vars contradicts crt_timeout at f:2"},
		{ib, file("ofi+verbs", "ib0", "disable_srx: true", "FI_OFI_RXM_USE_SRX=1"), "", "error env-contradicts-key disable_srx at f:2"},
		{ib, file("ofi+verbs", "ib0", "disable_srx: true"), "FI_OFI_RXM_USE_SRX=0", ""},
		{ib, file("ucx+all", "ib0", "disable_srx: true"), "FI_OFI_RXM_USE_SRX=", "warning setting-has-no-effect disable_srx"},
		{ib, file("ofi+verbs", "ib0", "", "D_INTERFACE=ib1"), "", "error env-contradicts-key fabric_iface at f:4"},
		{ib, file("ofi+verbs", "ib0", "", "FI_OFI_RXM_BUFFER_SIZE=16k"), "", "error env-value without a unit"},
		{ib, file("ofi+verbs", "ib0", "", "FI_OFI_RXM_BUFFER_SIZE=16384"), "contract:FI_OFI_RXM_BUFFER_SIZE=", ""},
		{ib, file("ofi+verbs", "ib0", "", "FI_OFI_RXM_BUFFER_SIZE=0x8000"), "contract:FI_OFI_RXM_BUFFER_SIZE=32768", ""},
		{ib, file("ofi+verbs", "ib0", "", "D_DOMAIN=mlx5_1"), "D_DOMAIN=mlx5_1", "warning env-value not the device behind ib0"},
		{ib, file("ofi+verbs", "ib0", "", "D_DOMAIN=ib0"), "", "error env-value the plan sets mlx5_0"},
		{ib, file("ofi+verbs", "ib0", "", "FI_PROVIDER=tcp"), "", "error env-contradicts-key provider at f:1"},
		{ib, file("ofi+verbs", "ib0", "", "FI_PROVIDER=verbs"), "FI_PROVIDER=verbs", ""},
		{ib, file("ofi+verbs", "ib0", "", "FI_VERBS_IFACE=ib1"), "", "error env-contradicts-key fabric_iface at f:4"},
		{ib, file("ucx+all", "ib0", "", "D_DOMAIN=mlx5_0:1,mlx5_1:1"), "", "error env-value one device"},
		{ib, file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_0:1"), "UCX_NET_DEVICES=mlx5_0:1", ""},
		{ib, file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_1:1, mlx5_0:1"), "UCX_NET_DEVICES=mlx5_1:1,mlx5_0:1 D_DOMAIN=mlx5_0:1", ""},
		{ib, file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_1:1"), "D_DOMAIN=mlx5_1:1", "warning env-value leaves out mlx5_0:1"},
		{ib, file("ucx+all", "ib0", "", "D_DOMAIN=mlx5_1:1"), "", "warning env-value not the device behind ib0"},
		{ib, file("ucx+all", "ib0", "", "UCX_TLS=rc_mlx5,sm"), "", "error env-contradicts-key without the UD"},
		{ib, file("ucx+all", "ib0", "", "UCX_TLS=rc_mlx5,ud_mlx5:aux"), "", ""},
		{ib, file("ucx+all", "ib0", "", "UCX_RC_MLX5_PKEY=0x55"), "", "error pkey-missing UCX_RC_MLX5_PKEY"},
		{ib, file("ofi+tcp", "ib0", "client_env_vars: [FI_OFI_RXM_USE_SRX=1, UCX_TLS=rc]"), "", ""},
		{ib, file("ucx+all", "ib0", "", "UCX_NET_DEVICES=mlx5_9:1"), "", `error env-value "mlx5_9:1"`},
		{ib, file("ucx+all", "ib0", "fabric: {multirail: no}", "UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1"), "", "error env-contradicts-key fabric.multirail at f:2"},
		{ib, file("ucx+all", "ib0", "fabric: {rails: [ib0, ib1]}", "UCX_NET_DEVICES=mlx5_0:1"), "", "error env-contradicts-key fabric.rails at f:2"},
		{ib, file("ucx+tcp", "ib0", "", "UCX_NET_DEVICES=ib0,ib1"), "", `error env-value "ib1"`},
		{ib, file("ucx+all", "ib0", "", "UCX_TLS=tcp,sm"), "", "error env-contradicts-key leaves none"},
		{ib, file("ucx+dc_x", "ib0", "", "UCX_TLS=ud"), "", "error env-contradicts-key leaves none"},
		{ib, file("ucx+all", "ib0", "", "UCX_TLS=^dc,tcp"), "contract:UCX_TLS=^dc,tcp", ""},
		{ib, file("ucx+all", "ib0", "", "UCX_IB_PKEY=0x8005"), "", "error pkey-missing 0x0005"},
		{ib, file("ucx+all", "ib0", "", "UCX_RC_MLX5_PATH_MTU=1024", "UCX_UNIFIED_MODE=true"), "contract:UCX_RC_MLX5_PATH_MTU=1024 UCX_UNIFIED_MODE=y", ""},
		{ib, file("ucx+all", "ib0", "", "D_ADDR_FORMAT=ipv6"), "", "error env-value no such address"},
		{ib, file("ucx+all", "ib0", "", "OFI_DOMAIN=mlx5_0"), "", "warning env-old-name D_DOMAIN"},
		{ib, file("ucx+all", "ib0", "", "ucx_tls=rc"), "UCX_TLS=all", "warning env-unknown-name write UCX_TLS"},
		{ib, file("ucx+all", "ib0", "", "RAILYARD_RANK=7"), "", "error env-value set by the server"},
		{roce, file("ucx+all", "eth0", "", "UCX_IB_GID_INDEX=2"), "contract:roce_version=v1 UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1", ""},
		{roce, file("ucx+all", "eth0", "", "UCX_IB_GID_INDEX=1"), "", "error gid-unusable index 1"},
		{ib, file("ofi+verbs", "ib0", "client_env_vars: [FI_OFI_RXM_BUFFER_SIZE=1, CRT_TIMEOUT=60, X=1]"), "", "error clients-differ FI_OFI_RXM_BUFFER_SIZE"},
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
	runAll(t, []outcome{
		{known, file("ucx+all", "eth0", "", "UCX_REG_MT_THRESH=inf"), "", "warning env-unknown-name did you mean UCX_IB_REG_MT_THRESH?"},
		{conf("UCX_UNIFIED_MODE", "y"), plain, "UCX_UNIFIED_MODE=y contract:UCX_UNIFIED_MODE=y UCX_RNDV_THRESH=", "warning ucx-conf takes it over"},
		{conf("UCX_UNIFIED_MODE", "y"), file("ucx+all", "eth0", "", "UCX_UNIFIED_MODE=n"), "contract:UCX_UNIFIED_MODE=", ""},
		{conf("UCX_IB_TRAFFIC_CLASS", "8"), plain, "UCX_IB_TRAFFIC_CLASS=160", "warning ucx-conf the plan's 160 wins"},
		{conf("UCX_RC_TRAFFIC_CLASS", "8"), plain, "contract:UCX_RC_TRAFFIC_CLASS=8", "warning ucx-conf takes it over"},
		{conf("UCX_IB_GID_INDEX", "2"), plain, "contract:roce_version=v1", "warning ucx-conf UCX_IB_GID_INDEX=2"},
		{with(func(ucx *host.Library) { ucx.Rejected = []string{"Invalid value for RNDV_THRESH"} }), plain, "", "error env-value would not start"},
	})
}

func TestRailsAndNodes(t *testing.T) {
	ib := synthetic.TwoRails
	runAll(t, []outcome{
		{current(ib()), file("ucx+all", "ib0", "fabric: {multirail: false}"), "UCX_NET_DEVICES=mlx5_0:1", ""},
		{current(ib().IB("mlx5_2", "", 0, "")), file("ucx+all", "ib0", ""), "UCX_MAX_RNDV_RAILS=3", ""},
		{current(ib().Set("mlx5_1:1", "state=2: INIT")), file("ucx+all", "ib0", ""), "UCX_NET_DEVICES=mlx5_0:1", "warning rail-not-ready INIT"},
		{current(ib().Set("mlx5_1:1", "state=1: DOWN")), file("ucx+all", "ib0", ""), "", "warning rail-not-ready cable"},
		{current(ib().IB("mlx5_2", "spare", 0, "").Set("mlx5_2:1", "state=1: DOWN")), file("ucx+all", "ib0", ""), "", ""},
		{current(ib().Set("mlx5_1:1", "state=1: DOWN")), file("ucx+all", "ib0", "fabric: {rails: [ib0, ib1]}"), "", "error port-down f:2"},
		{current(ib()), file("ucx+all", "ib0", "fabric: {rails: [eth0]}"), "", "error rail-unusable no RDMA port"},
		{current(ib()), file("ucx+tcp", "ib0", "fabric: {rails: [ib0, ib1]}"), "", "error setting-unsupported one device"},
		{current(ib()), file("ucx+all", "ib0", "") + "  pinned_numa_node: 2", "", "error numa-node-unknown it has 0, 1"},
		{current(ib()), file("ucx+all", "ib0", "") + "- fabric_iface: eth0", "", "error engines-differ component\nerror engines-differ link_layer"},
		{current(ib()), file("ofi+cxi", "ib7", "", "CRT_TIMEOUT=x"), "", "error provider-unsupported outside\nerror env-value CRT_TIMEOUT\nerror interface-unknown ib7"},
	})
	for text, want := range map[string]bool{"ib1": true, "ib0": true, "ib7": false, "eth0": false} {
		if got := build(t, current(ib().Set("mlx5_1:1", "state=2: INIT")), file("ucx+all", text, "")).Waiting(); got != want {
			t.Errorf("a start on %s waits: %t", text, got)
		}
	}
}

func TestLintNeedsNoHost(t *testing.T) {
	cfg, _ := config.ParseServer(config.Source{Data: []byte(file("ofi+verbs", "ib0", "", "CRT_TIMEOUT=60", "FI_OFI_RXM_USE_SRX=0") + "- fabric_iface: ib1")})
	if findings := Lint(cfg); len(findings) != 1 || !strings.Contains(findings.Error(), "must share FI_OFI_RXM_USE_SRX, but have 0 and 1") {
		t.Error(findings)
	}
}

func TestWhatContradictsTheProviderNeedsNoHost(t *testing.T) {
	for _, test := range []struct{ provider, variable, want string }{
		{"ucx+tcp", "UCX_TLS=rc", "leaves none"}, {"ucx+tcp", "UCX_TLS=^tcp", "leaves none"}, {"ucx+dc_x", "UCX_TLS=ud", "leaves none"},
		{"ucx+ib", "UCX_TLS=tcp,sm", "leaves none"}, {"ucx+all", "UCX_TLS=sm,self", "leaves none"}, {"ucx+all", "UCX_TLS=rc_mlx5", "add ud"},
		{"ofi+tcp", "FI_PROVIDER=verbs", "contradicts provider at f:1"},
		{"ucx+all", "UCX_TLS=tcp", ""}, {"ucx+all", "UCX_TLS=^ib", ""}, {"ucx+rc,ud", "UCX_TLS=ud_v", ""}, {"ucx+tcp", "UCX_TLS=all", ""},
		{"ucx+rc_x", "UCX_TLS=all", ""}, {"ucx+rc", "UCX_TLS=ib", ""}, {"ofi+tcp", "UCX_TLS=sm", ""},
	} {
		cfg := parse(t, file(test.provider, "ib0", "", test.variable))
		findings, refused := Lint(cfg), test.want != ""
		if asked := slices.Contains(Questions(cfg, nil)[0].Env, test.variable); asked == refused || asked != slices.Contains(ScanEnv(cfg, nil), test.variable) {
			t.Errorf("%+v: the library is asked under it: %v", test, asked)
		}
		if !refused && findings != nil || refused && (len(findings) != 1 || findings[0].Code != CodeContradiction || !strings.Contains(findings.Error(), test.want)) {
			t.Errorf("%+v: %v", test, findings)
		}
	}
}

func TestAVariableThatMayHideADeviceIsNamed(t *testing.T) {
	facts := current(synthetic.TwoRails())
	facts.Answers[0].Env, facts.Answers[0].Libfabric.Offers = []string{"FI_TCP_IFACE=eth9"}, nil
	outcome{facts, file("ofi+tcp", "ib0", "", "FI_TCP_IFACE=eth9"), "", "error library-misses-device hidden by FI_TCP_IFACE=eth9"}.run(t)
}

func TestAHostWithoutNUMAIsOneNode(t *testing.T) {
	facts := current(synthetic.New().NIC("eth0", -1, "10.0.0.1/24"))
	facts.Nodes = nil
	if p := build(t, facts, file("ucx+all", "eth0", "")+"  pinned_numa_node: 0"); p.Findings != nil || p.Engines[0].NUMANode != nil {
		t.Error(p.Findings, p.Engines[0].NUMANode)
	}
}

func TestAPlanIsRefusedOrHasOneContract(t *testing.T) {
	variables := []string{"", "", "", "CRT_TIMEOUT=60", "CRT_TIMEOUT=120", "FI_OFI_RXM_USE_SRX=0", "FI_OFI_RXM_BUFFER_SIZE=32768", "UCX_UNIFIED_MODE=y",
		"UCX_IB_TRAFFIC_CLASS=160", "UCX_RC_PKEY=0x1", "D_PROVIDER_AUTH_KEY=s3cret", "D_PROVIDER_AUTH_KEY=other", "", "", "", "", ""}
	healthy, accepted := current(synthetic.New().RoCE("mlx5_0", "net0", 0, "10.0.0.1/24").RoCE("mlx5_1", "net1", 1, "10.0.1.1/24")), 0
	rapid.Check(t, func(t *rapid.T) {
		pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
		facts := healthy
		if rapid.Bool().Draw(t, "any host") {
			facts = current(synthetic.Any(t))
		}
		top := fmt.Sprintf("provider: %s\n%s\nclient_env_vars: [%s]\nengines:\n", pick("provider", "ucx+all", "ucx+rc", "ucx+tcp", "ofi+verbs", "ofi+efa", "ofi+tcp;ofi_rxm"),
			pick("key", "", "fabric_auth_key: s3cret", "crt_timeout: 120", "disable_srx: true", "fabric: {traffic_class: 160}"), pick("client", variables...))
		both := pick("both", variables...)
		var engines []string
		for i := range rapid.IntRange(1, 2).Draw(t, "engines") {
			engines = append(engines, fmt.Sprintf("- {fabric_iface: net%d, env_vars: ['%s', '%s']}\n", i, pick("own", variables...), both))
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
		hint := append(p.Contract.ClientEnv(), slices.DeleteFunc(ClientEnv(cfg), func(v string) bool { return strings.HasPrefix(v, AuthKeyVariable) })...)
		for i, engine := range engines {
			if alone := build(t, facts, top+engine); !maps.Equal(alone.Contract, p.Contract) {
				t.Fatalf("engine %d has %v, and the plan %v", i, alone.Contract, p.Contract)
			}
			if env := p.Engines[i].Environ(); slices.ContainsFunc(hint, func(v string) bool { return !slices.Contains(env, v) }) {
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
