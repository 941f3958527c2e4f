package server

import (
	"slices"
	"sync"
	"testing"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestARailGainedAfterTheStartIsWatched(t *testing.T) {
	on := func(devices ...string) plan.Plan {
		fabric := provider.Fabric{Link: host.Interface{Name: "lo"}}
		for _, device := range devices {
			fabric.Ports = append(fabric.Ports, &host.Port{ID: host.PortID{Device: device, Number: 1}})
		}
		return plan.Plan{Engines: []plan.Engine{{Fabric: fabric}}}
	}
	log, logged := logtest.NewNullLogger()
	awaitGone := func(link string) {
		testbed.WaitFor(t, "a warning of "+link, func() bool {
			return slices.ContainsFunc(logged.AllEntries(), func(e *logrus.Entry) bool { return e.Data["link"] == link && e.Data["state"] == "gone" })
		})
	}
	s := &server{log: log, metrics: metrics.New(), plan: on("absent0"), launches: newLaunches(on("absent0"))}
	var watcher sync.WaitGroup
	t.Cleanup(watcher.Wait)
	watcher.Go(func() { s.watchLinks(t.Context()) })

	awaitGone("absent0:1")
	s.launches.inUse.Store(new(on("absent0", "absent1")))
	awaitGone("absent1:1")
}
