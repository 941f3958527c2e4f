// Package monitor watches the host of a running server, and puts what it finds in the log and the metrics.
package monitor

import (
	"context"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
)

// Monitor watches one host.
type Monitor struct {
	Host     inspect.Host
	Plan     func() plan.Plan      // the plan in use
	Standing func() check.Standing // the server's place in its system
	Log      *logrus.Logger
	Metrics  *metrics.Metrics
}

// Check judges the host as it is now, the plan in use against it, and the server's place in its system.
func (m *Monitor) Check(ctx context.Context) (check.Report, error) {
	report, err := m.checkHost(ctx)
	if err != nil {
		return check.Report{}, err
	}
	report.AddStanding(m.Host.Config, m.Standing())
	m.Metrics.Findings(report.Findings)
	return report, nil
}

func (m *Monitor) checkHost(ctx context.Context) (check.Report, error) {
	inUse := m.Plan()
	if len(inUse.Engines) == 0 {
		return m.Host.Check(ctx, false)
	}
	now, err := m.Host.Plan(ctx, false)
	if err != nil {
		return check.Report{}, err
	}
	report := check.Run(m.Host.Config, now)
	report.Findings.Add(check.Outdated(inUse, now)...)
	return report, nil
}
