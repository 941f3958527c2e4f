package answer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Plan is a host's plan as it may be shown: without secrets.
type Plan struct {
	Engines  []Engine
	Contract map[string]string // the settings that peers must share
	Findings finding.List
	Inferred bool // the providers follow from the drivers; no library was asked
}

// Engine is one engine's part of a Plan.
type Engine struct {
	Index      int        `json:"index"`
	Provider   string     `json:"provider"`
	Interface  string     `json:"interface"`
	Devices    []string   `json:"devices"`
	Transports []string   `json:"transports"`
	NUMANode   *int       `json:"numa_node"`
	Env        []Variable `json:"env"`
}

// Variable is one entry of an engine's environment, and where it comes from.
type Variable struct {
	Name     string `json:"name,omitempty"`
	Value    string `json:"value,omitempty"`
	Origin   string `json:"origin,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Position string `json:"position,omitempty"` // file:line, of what the user wrote
}

// ShowPlan leaves out a plan's secrets, and the facts that it was made from.
func ShowPlan(p plan.Plan) Plan {
	shown := Plan{Contract: p.Contract.Shown(), Findings: p.Findings}
	for _, e := range p.Engines {
		engine := Engine{
			Index:      e.Index,
			Provider:   e.Fabric.Provider.Name,
			Interface:  e.Fabric.Link.Name,
			Devices:    e.Fabric.Devices,
			Transports: e.Fabric.Transports,
			NUMANode:   e.NUMANode,
		}
		for _, v := range e.Env {
			engine.Env = append(engine.Env, Variable{
				Name:     v.Name,
				Value:    text.Valid(v.Shown()),
				Origin:   string(v.Origin),
				Reason:   v.Reason,
				Position: v.At.String(),
			})
		}
		shown.Engines = append(shown.Engines, engine)
		shown.Inferred = e.Host.Inferred
	}
	return shown
}

// KeepEngine drops the other engines.
func (p *Plan) KeepEngine(index int) error {
	p.Engines = slices.DeleteFunc(p.Engines, func(e Engine) bool { return e.Index != index })
	if len(p.Engines) == 0 {
		return fmt.Errorf("there is no engine %d; they are counted from 0", index)
	}
	return nil
}

// DropPositions makes the plans of two hosts equal, wherever in their files a value stands.
func (p *Plan) DropPositions() {
	for _, e := range p.Engines {
		for i := range e.Env {
			e.Env[i].Position = ""
		}
	}
	for i := range p.Findings {
		p.Findings[i].Position = finding.Position{}
	}
}

// Plans is the plans of some hosts, with the findings of them all.
type Plans struct {
	Set[Plan]
	Findings finding.List
}

// ComparePlans folds the hosts' findings, and adds one for each host whose contract is not the others'.
func ComparePlans(plans Set[Plan]) Plans {
	var reports []check.Report
	for _, group := range plans.Groups {
		reports = append(reports, check.Report{
			Hosts:    group.Hosts,
			Findings: group.Answer.Findings,
			Traits:   check.ContractTraits(group.Answer.Contract),
		})
	}
	return Plans{Set: plans, Findings: check.Across(reports)}
}

// Err is nil if every host answered and no finding is an error.
func (p Plans) Err() error { return cmp.Or(p.Set.Err(), p.Findings.Err()) }
