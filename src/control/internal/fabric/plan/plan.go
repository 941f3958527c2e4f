// Package plan turns a config and a host's facts into each engine's devices
// and environment, and into the one contract that they share.
package plan

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// What can be wrong with a plan, besides what package provider finds.
const (
	CodeContradiction finding.Code = "env-contradicts-key"
	CodeBadValue      finding.Code = "env-value"
	CodeUnknownName   finding.Code = "env-unknown-name"
	CodeOldName       finding.Code = "env-old-name"
	CodeNoEffect      finding.Code = "setting-has-no-effect"
	CodeUnsupported   finding.Code = "setting-unsupported"
	CodeUCXConf       finding.Code = "ucx-conf"
	CodeEnginesDiffer finding.Code = "engines-differ"
	CodeClientsDiffer finding.Code = "clients-differ"
	CodeRail          finding.Code = "rail-unusable"
	CodeRailNotReady  finding.Code = "rail-not-ready"
	CodeRailsUnused   finding.Code = "rails-unused"
	CodeRailPlanes    finding.Code = "rail-planes-unknown"
	CodeUnverified    finding.Code = "setting-unverified"
	CodeNUMANode      finding.Code = "numa-node-unknown"
)

// Plan is what a host will run. It may be started only if Findings has no error.
type Plan struct {
	Engines  []Engine // those whose fabric could be resolved
	Unusable []Unusable
	Contract contract.Contract
	Findings finding.List
}

// Unusable is an engine whose interface exists, but has a problem. Its Fabric has only the provider and the interface.
type Unusable struct {
	Engine
	Problem finding.Finding
}

// Engine is one engine's part of a plan.
type Engine struct {
	Index    int
	Config   config.Engine
	Fabric   provider.Fabric
	Host     *provider.Host // as this engine's libraries see it
	NUMANode *int           // nil leaves the engine unbound
	CPUs     []int
	Env      []Variable // in name order
	// SpreadsRMA is set if the engine has several rails, and its puts and gets can use them all.
	SpreadsRMA bool
	// CouldSpreadRMA is also set if only a variable of the user's holds them to one.
	CouldSpreadRMA bool
}

// Origin is the layer that gave a variable its value.
type Origin string

// The origins, weakest first. A key and an override cannot disagree.
const (
	FromDefault     Origin = "default"
	FromUCXConf     Origin = "ucx.conf"
	FromHost        Origin = "derived"
	FromPassThrough Origin = "pass-through"
	FromOverride    Origin = "override"
	FromKey         Origin = "config"
)

// Variable is an entry of an engine's environment.
type Variable struct {
	Name, Value string
	Origin      Origin
	Reason      string
	At          finding.Position // for what the user wrote
}

// AuthKeyVariable carries the auth key to an engine.
const AuthKeyVariable = "D_PROVIDER_AUTH_KEY"

// Shown is the value as tables and replies may have it.
func (v Variable) Shown() string {
	if v.Secret() {
		return "<redacted>"
	}
	return v.Value
}

// Lookup returns the value of one of the engine's variables, or nothing.
func (e Engine) Lookup(name string) string {
	if i := slices.IndexFunc(e.Env, func(v Variable) bool { return v.Name == name }); i >= 0 {
		return e.Env[i].Value
	}
	return ""
}

// Shares reports whether the engine's value of a variable is part of the contract.
func (e Engine) Shares(name string) bool {
	s := settingFor(name)
	return s != nil && s.shared != nil && contractField(name).ReadBy(e.Fabric.Provider)
}

// Environ is the environment as a process takes it.
func (e Engine) Environ() []string {
	env := make([]string, len(e.Env))
	for i, v := range e.Env {
		env[i] = v.Name + "=" + v.Value
	}
	return env
}

// Build plans every engine and finds every error. environ is the server's
// environment, of which only the names in env_pass_through reach an engine.
func Build(cfg *config.Server, facts *host.Facts, environ []string) Plan {
	var p Plan
	hosts := map[string]*provider.Host{}
	for i := range cfg.Engines {
		e := newDraft(cfg, i, environ, &p.Findings)
		if !e.resolve(facts, hosts) {
			if e.unusable != nil {
				p.Unusable = append(p.Unusable, *e.unusable)
			}
			continue
		}
		e.decide()
		p.Engines = append(p.Engines, e.Engine)
		shared := e.contract()
		if p.Contract == nil {
			p.Contract = shared
		}
		e.checkSameContract(shared, p.Contract, p.Engines[0].Index)
	}
	p.checkClients(cfg.ClientEnv)
	return p
}

// Lint finds what is wrong with the engines' settings on any host.
func Lint(cfg *config.Server) finding.List {
	var findings finding.List
	var first contract.Contract
	for i := range cfg.Engines {
		e := newDraft(cfg, i, nil, &findings)
		if i == 0 {
			first = e.writtenContract()
		}
		// What comes from the server's environment is not known here.
		if e.Config.PassThrough == nil && cfg.Engines[0].PassThrough == nil && findings.Err() == nil {
			e.checkSameContract(e.writtenContract(), first, 0)
		}
	}
	for i, f := range findings {
		if f.Code == provider.CodeUnsupported { // the file is still one that DAOS accepts
			findings[i].Severity = finding.Warning
		}
	}
	return findings
}

// Waiting reports whether the plan is held up only by links that may yet come up.
func (p Plan) Waiting() bool {
	waiting := false
	for _, f := range p.Findings {
		transient := provider.Transient(f.Code) || f.Code == CodeRailNotReady
		if f.Severity == finding.Error && !transient {
			return false
		}
		waiting = waiting || transient
	}
	return waiting
}
