package monitor

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestARailGainedAfterTheStartIsWatched(t *testing.T) {
	testbed.Long(t)
	on := func(devices ...string) plan.Plan {
		fabric := provider.Fabric{Link: host.Interface{Name: "lo"}}
		for _, device := range devices {
			fabric.Ports = append(fabric.Ports, &host.Port{ID: host.PortID{Device: device, Number: 1}})
		}
		return plan.Plan{Engines: []plan.Engine{{Fabric: fabric, Host: provider.NewHost(&host.Facts{}, nil)}}}
	}
	log, logged := logtest.NewNullLogger()
	awaitGone := func(link string) {
		testbed.WaitFor(t, "a warning of "+link, func() bool {
			return slices.ContainsFunc(logged.AllEntries(), func(e *logrus.Entry) bool {
				return e.Data["link"] == link && e.Data["state"] == "gone"
			})
		})
	}
	var inUse atomic.Pointer[plan.Plan]
	inUse.Store(new(on("absent0")))
	m := &Monitor{Log: log, Metrics: metrics.New(), Plan: func() plan.Plan { return *inUse.Load() }}
	var watcher sync.WaitGroup
	t.Cleanup(watcher.Wait)
	watcher.Go(func() { m.watchLinks(t.Context(), nil) })

	awaitGone("absent0:1")
	inUse.Store(new(on("absent0", "absent1")))
	awaitGone("absent1:1")
}

func TestACheckUpdatesTheMetricsOfAServerWithoutEngines(t *testing.T) {
	cfg, _ := config.ParseServer(config.Source{})
	noDevices := func(context.Context, probe.Request) (*host.Facts, error) { return &host.Facts{}, nil }
	m := &Monitor{
		Host: inspect.Host{Config: cfg, Facts: noDevices}, Metrics: metrics.New(), Log: logrus.New(),
		Plan:       func() plan.Plan { return plan.Plan{} },
		JoinStatus: func() check.JoinStatus { return check.JoinStatus{} },
	}
	report, err := m.Check(t.Context())
	if err != nil || len(report.Findings) == 0 {
		t.Fatalf("a host without devices has the findings %v, %v", report.Findings, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer m.Metrics.Serve(listener, logrus.New())()
	curl := testbed.NeedTool(t, "curl")
	page := testbed.Local(t).Must(t, curl, "-s", "--noproxy", "*", listener.Addr().String()+"/metrics")
	if want := `railyard_findings{code="` + string(report.Findings[0].Code); !strings.Contains(page, want) {
		t.Errorf("the metrics lack %s", want)
	}
}
