package render

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func rendered(result Result) string {
	var out bytes.Buffer
	_ = Write(&out, result)
	return out.String()
}

func TestTextFromAHostStaysText(t *testing.T) {
	everything := func(s string) string {
		errs, findings := HostErrors{s: {"n"}}, finding.List{{Code: finding.Code(s), Message: s, Fix: s, Hosts: s, Position: finding.Position{Source: s}}}
		scan := &ctl.NetworkScanResp{
			Interfaces: []*ctl.FabricInterface{{Provider: s, Device: s, Domain: s, Transports: []string{s}}},
			Devices:    []*ctl.Device{{Interface: s, Driver: s}}, Omissions: []*ctl.Omission{{Subject: s, Reason: s}},
		}
		plan := &pb.PlanReply{Contract: map[string]string{s: s}, Engines: []*pb.EnginePlan{{Interface: s, Env: []*pb.Variable{{Name: s, Value: s, Reason: s}}}}}
		return rendered(Scan{Groups: []client.Group[*ctl.NetworkScanResp]{{Hosts: []string{s}, Reply: scan}}, Errors: errs}) +
			rendered(Plans{client.Replies[*pb.PlanReply]{Groups: []client.Group[*pb.PlanReply]{{Hosts: []string{s}, Reply: plan}}}, findings})
	}
	lines := strings.Count(everything("a"), "\n")
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.String().Draw(t, "text") + rapid.SampledFrom([]string{"\x1b[2J", "\n", "\r", "\u202e", "\u009b", "\xff"}).Draw(t, "control")
		out := everything(s)
		if strings.Count(out, "\n") != lines || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Fatalf("%q", out)
		}
	})
}

func TestAShellReadsTheEnvironmentUnchanged(t *testing.T) {
	for _, value := range []string{"mlx5_0:1,mlx5_1:1", "ofi+verbs;ofi_rxm", `it's "$HOME" \ `, "`id` #", "~", "a\nb"} {
		lines := rendered(Environment{"V": value})
		if out, err := exec.Command("/bin/sh", "-c", lines+`printf %s "$V"`).Output(); err != nil || string(out) != value {
			t.Errorf("%s gives %q, %v", lines, out, err)
		}
	}
	if got := rendered(Environment{"B": "mlx5_0:1,mlx5_1:1", "A": "ucx+all"}); got != "A=ucx+all\nB=mlx5_0:1,mlx5_1:1\n" {
		t.Errorf("needless quotes in %q", got)
	}
}
