// Package monitor watches the host of a running server, and puts what it finds in the log and the metrics.
package monitor

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/logging"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

const (
	// checkInterval leaves a check the time to end within the minute that the manual promises.
	checkInterval = 55 * time.Second
	// settleTime joins the events of one change, and limits what a flapping link can cost.
	settleTime = 500 * time.Millisecond
)

// Monitor watches one host.
type Monitor struct {
	Host       inspect.Host
	Identity   *security.Identity      // nil without TLS
	Plan       func() plan.Plan        // the plan in use, which is empty while the server waits for its links
	JoinStatus func() check.JoinStatus // the server's place in its system
	Log        *logrus.Logger
	Metrics    *metrics.Metrics

	mu        sync.Mutex
	published finding.List
	lastWhole finding.List // of the latest check that judged every engine
	asOf      time.Time    // when the check that gave them began
}

// Run checks the host at once, whenever a planned link changes, and every minute, until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	linkChanged := make(chan struct{}, 1)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() { m.watchLinks(ctx, linkChanged) })
	poll := time.Tick(probe.PollInterval) // in step with that of the links, so that one wake-up serves both
	for ctx.Err() == nil {
		status := m.JoinStatus()
		_, _ = m.Check(ctx) // it logs a failure as a finding
		m.waitForCause(ctx, linkChanged, poll, status)
	}
}

// waitForCause returns when there is a reason to check again.
func (m *Monitor) waitForCause(
	ctx context.Context, linkChanged <-chan struct{}, poll <-chan time.Time, status check.JoinStatus,
) {
	due := time.After(checkInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
			return
		case <-linkChanged:
			due, linkChanged = time.After(settleTime), nil
		case <-poll:
			if !reflect.DeepEqual(m.JoinStatus(), status) {
				return
			}
		}
	}
}

// Check judges the host as it is now, the plan in use against it, the certificate and the server's place in its system.
func (m *Monitor) Check(ctx context.Context) (check.Report, error) {
	began := time.Now()
	report, err := m.Host.CheckRunning(ctx, m.Plan())
	if err != nil {
		if ctx.Err() == nil { // the findings of the check before must not pass for current ones
			var failure finding.List
			failure.AddError(err)
			m.publish(failure, began)
		}
		return check.Report{}, err
	}
	hidden := m.hiddenFrom(report)
	report.AddJoinStatus(m.Host.Config, m.JoinStatus())
	report.Findings.Add(m.Identity.Check(began)...)
	m.publish(slices.Concat(report.Findings, hidden).Without(report.Ignore), began)
	return report, nil
}

// hiddenFrom gives the earlier findings that a partial check lacks. They have not cleared just because a link is down.
// Counters are always judged, so their findings end on time.
func (m *Monitor) hiddenFrom(report check.Report) finding.List {
	m.mu.Lock()
	defer m.mu.Unlock()
	if report.Partial {
		return onlyIn(m.lastWhole, report.Findings)
	}
	ofCounters := func(f finding.Finding) bool { return f.Interface != "" }
	m.lastWhole = slices.DeleteFunc(slices.Clone(report.Findings), ofCounters)
	return nil
}

// publish logs what has appeared and what has cleared since the check before, and updates the metrics.
func (m *Monitor) publish(findings finding.List, asOf time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if asOf.Before(m.asOf) {
		return
	}
	for _, f := range onlyIn(m.published, findings) {
		m.Log.WithFields(logrus.Fields{"code": f.Code, "finding": f.Message}).Info("a finding has cleared")
	}
	logging.Findings(m.Log, onlyIn(findings, m.published))
	m.published, m.asOf = findings, asOf
	m.Metrics.Findings(findings)
	m.Metrics.Flaps(m.Host.Flaps())
}

// onlyIn lists the findings that others lack. One about a link's counters is the same one while its figures grow.
func onlyIn(findings, others finding.List) finding.List {
	return slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool {
		return slices.ContainsFunc(others, func(other finding.Finding) bool {
			sameCause := f.Message == other.Message || f.Interface != "" && f.Interface == other.Interface
			return f.Code == other.Code && f.Severity == other.Severity && sameCause
		})
	})
}
