package inspect

import (
	"context"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// Check judges the configured engines or, without any, those that `config generate` would choose.
func (h Host) Check(ctx context.Context, fresh bool) (check.Report, error) {
	return h.check(ctx, fresh, plan.Plan{})
}

// CheckRunning is Check for a server, and also tells whether the plan in use still fits the host.
func (h Host) CheckRunning(ctx context.Context, inUse plan.Plan) (check.Report, error) {
	return h.check(ctx, false, inUse)
}

func (h Host) check(ctx context.Context, fresh bool, inUse plan.Plan) (check.Report, error) {
	var report check.Report
	var err error
	if len(h.Config.Engines) > 0 {
		report, err = h.checkConfigured(ctx, fresh, inUse)
	} else {
		report, err = h.checkAssumed(ctx, fresh)
	}
	report.Ignore = h.Config.Fabric.IgnoredCodes()
	if h.live {
		report.Clock = time.Now()
	}
	return report, err
}

func (h Host) checkConfigured(ctx context.Context, fresh bool, inUse plan.Plan) (check.Report, error) {
	p, err := h.Plan(ctx, fresh)
	if err != nil {
		return check.Report{}, err
	}
	report := h.judge(h.Config, p)
	report.Findings.Add(check.Unused(h.Config, p)...)
	if len(inUse.Engines) > 0 {
		report.Findings.Add(check.Outdated(inUse, p)...)
	}
	return report, nil
}

func (h Host) judge(cfg *config.Server, p plan.Plan) check.Report {
	report := check.Run(cfg, p)
	report.Findings.Add(h.counters.judge(cfg, p)...)
	return report
}

func (h Host) checkAssumed(ctx context.Context, fresh bool) (check.Report, error) {
	facts, err := h.everything(ctx, fresh)
	if err != nil {
		return check.Report{}, err
	}
	assumed, err := h.assume(facts, generate.Options{})
	if err != nil {
		return check.Report{}, err
	}
	report := check.Report{Findings: assumed.causes}
	if assumed.config != nil {
		report = h.judge(assumed.config, assumed.plan)
		report.Findings = withoutPositions(report.Findings)
		if !h.coversAll(facts) {
			report.Findings.Add(check.Unused(assumed.config, assumed.plan)...)
		} else if note := assumed.note(); note.Severity != finding.Info {
			report.Findings.Add(note)
		}
	}
	report.Assumed = true
	if h.coversAll(facts) {
		report.Choice = assumed.choice()
	}
	return report, nil
}

// Survey gathers what `config generate` needs: both libraries' offers, and the routes.
func (h Host) Survey(ctx context.Context, fresh bool) (*host.Facts, error) {
	question := provider.Question{Env: plan.ScanEnv(h.Config, h.Environ), Libraries: bothLibraries}
	facts, err := h.Facts(ctx, probe.Request{Questions: []provider.Question{question}, Tuning: true, Fresh: fresh})
	if err != nil {
		return nil, err
	}
	return withoutSecrets(facts, h.Config), nil
}
