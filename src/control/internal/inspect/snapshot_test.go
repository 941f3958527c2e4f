package inspect

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func snapshotOf(t *testing.T, facts *host.Facts, file string) (live, stored Host) {
	t.Helper()
	cfg, findings := parseConfig(config.Source{Path: "daos_server.yml", Data: []byte(file)})
	if findings.Err() != nil {
		t.Fatal(findings)
	}
	live = captured(cfg, facts)
	snapshot, err := live.Snapshot(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	stored, findings = Target{StoredConfig: true}.Configure(captured(nil, snapshot), nil)
	if findings.Err() != nil {
		t.Fatalf("%v in\n%s", findings, snapshot.Config)
	}
	return live, stored
}

func TestAStoredConfigGivesTheSamePlan(t *testing.T) {
	for name, file := range map[string]string{
		"the least": "provider: ucx+all\nengines: [{fabric_iface: eth1}]",
		"keys at the top": `{provider: ofi+verbs, crt_timeout: 90, disable_srx: yes, fabric_iface_port: 4000,
 fabric: {traffic_class: none, multithreaded_registration: off}, engines: [{fabric_iface: eth1, targets: 8}]}`,
		"one rail": "provider: ucx+rc\nfabric: {multirail: off, traffic_class: 0}\nengines: [{fabric_iface: eth1}]",
		"variables": `{fabric: {rails: ["mlx5_0:1"], traffic_class: 96}, engines: [{provider: ucx+all, fabric_iface: eth1,
 pinned_numa_node: 1, env_vars: ["UCX_RNDV_THRESH=8k", "CRT_TIMEOUT=7", "NCCL_X=a: #b", "D_DOMAIN="]}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			shown := func(h Host) answer.Plan {
				p, err := h.Plan(t.Context(), false)
				if err != nil || len(p.Engines) == 0 {
					t.Fatal(err, p.Findings)
				}
				plan := answer.ShowPlan(p)
				plan.DropPositions()
				return plan
			}
			live, stored := snapshotOf(t, synthetic.TwoRoCERails().WithLibraries("1.22.0", "2.6"), file)
			if diff := cmp.Diff(shown(live), shown(stored)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestASnapshotHoldsNoSecretButShowsThatOneDiffers(t *testing.T) {
	var keys []string
	for _, secret := range []string{"hunter2", "hunter3"} {
		facts := synthetic.TwoRails().WithLibraries("1.22.0", "2.6")
		facts.Answers[0].Env = []string{"UCX_SITE_TOKEN=" + secret, "UCX_SITE_ID=" + secret}
		facts.Answers[0].UCX.Configured = map[string]string{"UCX_SITE_TOKEN": secret, "UCX_SITE_ID": secret}
		_, stored := snapshotOf(t, facts, strings.NewReplacer("PASSED", "UCX_SITE_ID", "X", secret).Replace(
			`{provider: ofi+verbs, fabric_auth_key: X, name: X,
 client_env_vars: [A=X], engines: [{fabric_iface: ib0, command: [engine, X], env_pass_through: [PASSED],
 env_vars: [D_PROVIDER_AUTH_KEY=X, FI_PASSWORD=X, DATABASE=X]}]}`))
		snapshot, _ := stored.everything(t.Context(), false)
		document, err := json.Marshal(snapshot)
		if err != nil || strings.Contains(string(document), secret) {
			t.Errorf("%v in %s", err, document)
		}
		if facts.Answers[0].Env[0] != "UCX_SITE_TOKEN="+secret {
			t.Error("the facts that other calls share were changed")
		}
		keys = append(keys, stored.Config.Engines[0].AuthKey.V)
	}
	if keys[0] == keys[1] {
		t.Errorf("two keys are both %q", keys[0])
	}
}

func TestSnapshotsShowThatPassedValuesDiffer(t *testing.T) {
	type given struct{ passed, written string }
	for name, c := range map[string]struct {
		provider, variable string
		first, second      given
		want               finding.Code
	}{
		"a shared one":       {"ucx+all", "CRT_TIMEOUT", given{passed: "70001"}, given{passed: "70002"}, check.CodeContract},
		"equal ones":         {"ucx+all", "CRT_TIMEOUT", given{passed: "70001"}, given{passed: "70001"}, ""},
		"on one host only":   {"ucx+all", "CRT_TIMEOUT", given{passed: "70001"}, given{}, check.CodeContract},
		"written on another": {"ucx+all", "CRT_TIMEOUT", given{passed: "70001"}, given{written: "70001"}, ""},
		"at its default":     {"ucx+all", "UCX_TCP_RX_SEG_SIZE", given{passed: "64k"}, given{}, ""},
		"another":            {"ucx+all", "NCCL_SITE", given{passed: "hunter2"}, given{passed: "hunter3"}, check.CodeEnv},
		"another, written":   {"ucx+all", "NCCL_SITE", given{passed: "hunter2"}, given{written: "hunter2"}, ""},
		"the auth key": {
			"ofi+verbs", plan.AuthKeyVariable, given{passed: "hunter2"}, given{passed: "hunter3"}, check.CodeContract,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var live, stored []check.Report
			for i, g := range []given{c.first, c.second} {
				cfg, _ := parseConfig(config.Source{Data: fmt.Appendf(nil,
					"{provider: %s, engines: [{fabric_iface: ib0, env_pass_through: [%s], env_vars: [%[2]s=%s]}]}",
					c.provider, c.variable, g.written)})
				h := captured(cfg, synthetic.TwoRails().WithLibraries("1.22.0", "2.6"))
				h.Environ = []string{c.variable + "=" + g.passed}
				snapshot, err := h.Snapshot(t.Context(), false)
				document, _ := json.Marshal(snapshot)
				if err != nil || g.passed != "" && strings.Contains(string(document), g.passed) {
					t.Fatalf("%v in %s", err, document)
				}
				report := func(h Host) check.Report {
					r, _ := h.Check(t.Context(), false)
					r.Hosts, r.Findings = []string{fmt.Sprint("node", i)}, nil
					return r
				}
				reopened, _ := Target{StoredConfig: true}.Configure(captured(nil, snapshot), nil)
				live, stored = append(live, report(h)), append(stored, report(reopened))
			}
			for _, reports := range [][]check.Report{live, stored} {
				found := check.Across(reports)
				if (c.want == "") != (found == nil) || found != nil && found[0].Code != c.want {
					t.Errorf("want %q, got %v", c.want, found)
				}
			}
		})
	}
}
