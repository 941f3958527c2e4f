package inspect

import (
	"context"
	"errors"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/generate"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// Check judges the configured engines or, without any, those that `config generate` would choose.
func (h Host) Check(ctx context.Context, fresh bool) (check.Report, error) {
	if len(h.Config.Engines) > 0 {
		p, err := h.Plan(ctx, fresh)
		return check.Run(h.Config, p), err
	}
	facts, err := h.Everything(ctx, fresh)
	if err != nil {
		return check.Report{}, err
	}
	options := generate.Options{Provider: h.Config.Provider.V, ControlInterface: h.Config.ControlIface.V}
	file, err := generate.Config([]*host.Facts{facts}, options)
	if cause, ok := errors.AsType[finding.Finding](err); ok {
		return check.Report{Assumed: true, Findings: finding.List{cause}}, nil
	}
	if err != nil {
		return check.Report{}, err
	}
	if causes := file.PassedOver[0]; causes != nil { // what was chosen instead is not worth judging
		return check.Report{Assumed: true, Findings: causes}, nil
	}
	assumed, _ := config.ParseServer(config.Source{Data: []byte(file.Text), FileOnly: true})
	report := check.Run(assumed, plan.Build(assumed, facts, nil))
	report.Assumed = true
	return report, nil
}

// Survey gathers what `config generate` needs: both libraries' offers, and the routes.
func (h Host) Survey(ctx context.Context, fresh bool) (*host.Facts, error) {
	question := plan.Question{Env: plan.ScanEnv(h.Config, h.Environ), Libraries: bothLibraries}
	return h.Facts(ctx, probe.Request{Questions: []plan.Question{question}, Tuning: true, Fresh: fresh})
}
