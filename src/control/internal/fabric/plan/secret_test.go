package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/synthetic"
)

func TestWhichNamesLookLikeSecrets(t *testing.T) {
	for want, names := range map[bool][]string{
		true: {
			AuthKeyVariable, "API_KEY", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "PGPASSWORD", "db_pass", "MYSQL_PWD", "KEY2",
			"GOOGLE_APPLICATION_CREDENTIALS",
		},
		false: {"UCX_IB_PKEY", "D_PORT", "PATH", "PWD", "KEYBOARD", "BYPASS_CACHE", "FI_OFI_RXM_USE_SRX", "AUTHOR"},
	} {
		for _, name := range names {
			if got := (Variable{Name: name, Origin: FromOverride}).Secret(); got != want {
				t.Errorf("%s counts as a secret: %v", name, got)
			}
		}
	}
}

func TestSecretsOfAnEngine(t *testing.T) {
	e := Engine{Env: []Variable{
		{Name: "PLAIN", Value: "shown", Origin: FromOverride},
		{Name: "API_TOKEN", Value: "hunter2", Origin: FromOverride},
		{Name: "SITE", Value: "inherited", Origin: FromPassThrough},
		{Name: "DEBUG", Value: "1", Origin: FromPassThrough},
		{Name: AuthKeyVariable, Value: "7", Origin: FromKey},
	}}
	if got := e.Secrets(); !slices.Equal(got, []string{"hunter2", "inherited", "DEBUG=1", "7"}) {
		t.Errorf("got %q", got)
	}
}

func TestSecretsReachOnlyTheEngine(t *testing.T) {
	text := file("ucx+tcp", "lo", "crt_timeout: 5", "UCX_X_TOKEN=hunter1") + "  env_pass_through: [SITE, CRT_TIMEOUT]\n"
	environ := []string{"SITE=hunter2", "CRT_TIMEOUT=hunter3"}
	p := build(t, current(synthetic.New()), text, environ...)
	shown := []any{p.Findings, Questions(parse(t, text), environ)}
	for _, v := range p.Engines[0].Env {
		shown = append(shown, v.Shown())
	}
	if strings.Contains(fmt.Sprint(shown), "hunter") || p.Engines[0].Lookup("SITE") != "hunter2" {
		t.Errorf("the engine gets %q, and this is shown: %v", p.Engines[0].Environ(), shown)
	}
}
