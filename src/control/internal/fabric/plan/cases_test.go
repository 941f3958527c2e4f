package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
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
	const layout = "provider: %s\n%s\nengines:\n- fabric_iface: %s\n  env_vars: ['%s']\n"
	return fmt.Sprintf(layout, provider, top, iface, strings.Join(env, "', '"))
}

func current(h *synthetic.Host) *host.Facts { return h.WithLibraries("1.22.0", "2.6") }

// values are variables or fields by name. An empty one must be unset.
type values map[string]string

// expected is a finding, with some words of its position, message or fix.
type expected struct {
	severity finding.Severity
	code     finding.Code
	words    string
}

// planCase is a config on a host, and what the plan must hold.
type planCase struct {
	name     string
	facts    *host.Facts
	config   string
	env      values // of engine 0
	contract values
	findings []expected // all of them, in order
}

func (c planCase) run(t *testing.T) {
	t.Helper()
	p := build(t, c.facts, c.config)
	if len(p.Findings) != len(c.findings) {
		t.Fatalf("got the findings %v, want %v", p.Findings, c.findings)
	}
	for i, f := range p.Findings {
		want := c.findings[i]
		if f.Severity != want.severity || f.Code != want.code || !strings.Contains(f.Error(), want.words) || f.Fix == "" {
			t.Errorf("got %s %s %v, want %v", f.Severity, f.Code, f, want)
		}
	}
	for name, want := range c.env {
		if got := p.Engines[0].Lookup(name); got != want {
			t.Errorf("got %s=%q, want %q", name, got, want)
		}
	}
	for field, want := range c.contract {
		if got := p.Contract[contract.Field(field)]; got != want {
			t.Errorf("the contract has %s=%q, want %q", field, got, want)
		}
	}
}

func runCases(t *testing.T, cases []planCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, c.run)
	}
}
