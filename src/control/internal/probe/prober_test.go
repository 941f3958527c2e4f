package probe

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

func TestMain(m *testing.M) {
	AnswerIfAsked()
	m.Run()
}

func askUCX(env ...string) Request {
	return Request{Questions: []provider.Question{{Env: env, Libraries: []provider.Library{provider.UCX}}}}
}

func TestEachEnvironmentGetsItsOwnAnswer(t *testing.T) {
	broken, prober := t.TempDir(), NewForServer()
	must(t, os.WriteFile(broken+"/libucp.so.0", []byte("no library"), 0o600))
	request := askUCX()
	request.Questions = append(request.Questions, askUCX("LD_LIBRARY_PATH="+broken).Questions...)
	facts, err := prober.Facts(t.Context(), request)
	must(t, err)
	sound := facts.Answers[0].UCX
	if sound.Failure != "" || !sound.Absent && sound.Version == "" || facts.Answers[0].Libfabric != nil {
		t.Errorf("want UCX alone, absent or with a version; got %+v", facts.Answers[0])
	}
	if facts.Answers[1].UCX.Failure == "" {
		t.Errorf("a broken library answered %+v", facts.Answers[1].UCX)
	}
	if !slices.ContainsFunc(facts.Interfaces, func(i host.Interface) bool { return i.Class == host.ClassLoopback }) {
		t.Errorf("no loopback in %+v", facts.Interfaces)
	}
}

func TestACallerThatGivesUpLeavesNoFailureBehind(t *testing.T) {
	prober := NewForServer()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := prober.gather(ctx, askUCX()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	facts, err := prober.Facts(t.Context(), askUCX())
	if must(t, err); facts.Answers[0].UCX.Failure != "" {
		t.Errorf("the next caller is told %q", facts.Answers[0].UCX.Failure)
	}
}

func TestStrangerIsAnUnusedHostAddress(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")}
	for subnet, want := range map[string]string{
		"10.0.0.0/24": "10.0.0.3", "10.0.0.0/30": "invalid IP", "10.0.0.1/32": "invalid IP",
	} {
		if got := unusedAddress(netip.MustParsePrefix(subnet), own).String(); got != want {
			t.Errorf("in %s: got %s, want %s", subnet, got, want)
		}
	}
}
