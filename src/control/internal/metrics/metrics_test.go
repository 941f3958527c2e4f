package metrics

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestAScrapeShowsOnlyThePresent(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	log, logged := logtest.NewNullLogger()
	m := New()
	defer m.Serve(listener, log)()
	expect := func(present, absent []string) {
		t.Helper()
		response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		for _, line := range present {
			if !strings.Contains(string(page), "railyard_"+line+"\n") {
				t.Errorf("no %s", line)
			}
		}
		for _, word := range absent {
			if strings.Contains(string(page), word) {
				t.Errorf("it has %s", word)
			}
		}
	}
	var isReplica atomic.Bool
	m.Raft(func() (RaftStatus, bool) { return RaftStatus{State: "Leader", Term: 7}, isReplica.Load() })
	m.Link("ib0", true, 200)
	m.Engine(0, "restarting", true)
	m.Findings(finding.List{{Code: "old", Severity: finding.Error}, {Code: "old", Severity: finding.Error}})
	expect([]string{`link_rate_bits_per_second{link="ib0"} 2e+11`, `findings{code="old",severity="error"} 2`},
		[]string{"raft"})

	isReplica.Store(true)
	m.Link("ib0", false, 0)
	m.Engine(0, "ready", false)
	m.Findings(nil)
	expect([]string{
		`link_up{link="ib0"} 0`, `engine_state{engine="0",state="ready"} 1`, `engine_restarts_total{engine="0"} 1`,
		`raft_state{state="leader"} 1`, `raft_state{state="follower"} 0`, "raft_term 7",
	}, []string{`"restarting"`, `"old"`, "link_rate"})

	listener.Close()
	testbed.WaitFor(t, "the failure to be logged", func() bool { return logged.LastEntry() != nil })
}
