package render

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
)

func rendered(result Result) string {
	var out bytes.Buffer
	_ = Write(&out, result)
	return out.String()
}

func TestTextFromAHostStaysText(t *testing.T) {
	everything := func(s string) string {
		findings := finding.List{
			{Code: finding.Code(s), Message: s, Fix: s, Hosts: s, Position: finding.Position{Source: s}},
		}
		scans := answer.One(s, answer.Scan{
			Offers:    []answer.Offer{{Provider: s, Interface: s, Domain: s, Transports: []string{s}}},
			Devices:   []answer.Device{{Interface: s, Driver: s}},
			Omissions: []answer.Omission{{Subject: s, Reason: s}},
		})
		scans.Errors = answer.Errors{s: {"n"}}
		plans := answer.One(s, answer.Plan{
			Contract: map[string]string{s: s},
			Engines:  []answer.Engine{{Interface: s, Env: []answer.Variable{{Name: s, Value: s, Reason: s}}}},
		})
		return rendered(Scan(scans)) + rendered(Plans{Set: plans, Findings: findings})
	}
	lines := strings.Count(everything("a"), "\n")
	controls := rapid.SampledFrom([]string{"\x1b[2J", "\n", "\r", "\u202e", "\u009b", "\xff"})
	unprintable := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
	rapid.Check(t, func(t *rapid.T) {
		out := everything(rapid.String().Draw(t, "text") + controls.Draw(t, "control"))
		if strings.Count(out, "\n") != lines || strings.ContainsFunc(out, unprintable) {
			t.Fatalf("%q", out)
		}
	})
}

func TestAShellReadsTheEnvironmentUnchanged(t *testing.T) {
	for _, value := range []string{"mlx5_0:1,mlx5_1:1", "ofi+verbs;ofi_rxm", `it's "$HOME" \ `, "`id` #", "~", "a\nb"} {
		lines := rendered(Environment{{Name: "V", Value: value}})
		out, err := exec.Command("/bin/sh", "-c", lines+`printf %s "$V"`).Output()
		if err != nil || string(out) != value {
			t.Errorf("%s gives %q, %v", lines, out, err)
		}
	}
	got := rendered(Environment{{Name: "A", Value: "ucx+all"}, {Name: "B", Value: "mlx5_0:1,mlx5_1:1"}})
	if got != "A=ucx+all\nB=mlx5_0:1,mlx5_1:1\n" {
		t.Errorf("needless quotes in %q", got)
	}
}
