package agent

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

func newTestCache(t *testing.T) cache { return newCache(t.TempDir(), &config.Agent{}, time.Minute) }

func answering(system string) func() (attach.Info, error) {
	return func() (attach.Info, error) { return attach.Info{System: system}, nil }
}

func TestCallersAtOnceShareOneCall(t *testing.T) {
	fault := finding.New(finding.Error, "certificate", "no key").WithFix("copy it")
	for name, outcome := range map[string]error{"answer": nil, "failure": errors.New("refused"), "finding": fault} {
		t.Run(name, func(t *testing.T) {
			c := newTestCache(t)
			var calls atomic.Int32
			var callers sync.WaitGroup
			for range 32 {
				callers.Go(func() {
					got, err := c.get(t.Context(), func() (attach.Info, error) {
						calls.Add(1)
						time.Sleep(20 * time.Millisecond)
						return attach.Info{System: "a"}, outcome
					})
					if got.Info.System != "a" || findingOf(err) != findingOf(outcome) {
						t.Error(got, err)
					}
				})
			}
			callers.Wait()
			if calls.Load() != 1 {
				t.Errorf("%d calls", calls.Load())
			}
		})
	}
}

func TestWhatIsStoredServesOnlyWhileYoung(t *testing.T) {
	for name, c := range map[string]struct {
		age     time.Duration
		failure string
		want    string
	}{
		"young":              {0, "", "stored"},
		"at the limit":       {MaxAge, "", "new"},
		"from the future":    {-time.Hour, "", "new"},
		"an earlier failure": {2 * failureAge, "refused", "new"},
	} {
		answers := newTestCache(t)
		answers.write(answer{Came: sinceBoot() - c.age, Info: attach.Info{System: "stored"}, Failure: c.failure})
		if got, err := answers.get(t.Context(), answering("new")); got.Info.System != c.want || err != nil {
			t.Errorf("%s: got %q, %v", name, got.Info.System, err)
		}
	}
}

func TestAnInterruptedCallIsNotShared(t *testing.T) {
	c := newTestCache(t)
	ctx, cancel := context.WithCancel(t.Context())
	_, _ = c.get(ctx, func() (attach.Info, error) {
		cancel()
		return attach.Info{}, ctx.Err()
	})
	if _, err := c.get(t.Context(), answering("a")); err != nil {
		t.Error(err)
	}
}

func TestConfigsDoNotShareAnswers(t *testing.T) {
	dir := t.TempDir()
	for name, cfg := range map[string]*config.Agent{
		"plain": {}, "no cache": {NoCache: true}, "name": {Name: "b"}, "access point": {AccessPoints: []string{"b:1"}},
		"no TLS": {Transport: config.Transport{Insecure: true}},
	} {
		if got, _ := newCache(dir, cfg, time.Minute).get(t.Context(), answering(name)); got.Info.System != name {
			t.Errorf("%s got the answer of %s", name, got.Info.System)
		}
	}
}

func FuzzStoredAnswer(f *testing.F) {
	f.Add([]byte(`{"Came": 1, "Info": {"sys": "a", "answered_by": "10.0.0.1"}}`))
	f.Add([]byte(`{"Came": -9223372036854775808, "Fau`))
	c := newCache(f.TempDir(), &config.Agent{}, time.Minute)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(c.path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, _ := c.get(t.Context(), answering("a")); !got.fresh() {
			t.Errorf("got %+v", got)
		}
	})
}
