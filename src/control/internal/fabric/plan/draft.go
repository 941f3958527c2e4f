package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// draft is an engine while it is planned.
type draft struct {
	Engine
	cfg      *config.Server
	provider provider.Provider   // without a name if the config's is unusable
	given    map[string]Variable // by the user: env_vars over env_pass_through over ucx.conf
	asked    []string            // the part of given that the libraries were asked under
	env      map[string]Variable // given, and the settings that have been decided so far
	findings *finding.List
}

// newDraft does the part of planning that needs no host.
func newDraft(cfg *config.Server, index int, environ []string, findings *finding.List) *draft {
	e := &draft{Engine: Engine{Index: index, Config: cfg.Engines[index]}, cfg: cfg, findings: findings}
	if written := e.Config.Provider; written.Written() {
		var bad *finding.Finding
		if e.provider, bad = provider.Parse(written.V); bad != nil {
			findings.Add(bad.At(written.At))
		}
	}
	written := givenVariables(e.Config, environ)
	e.given = maps.Clone(written)
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if e.admit(written[name]); e.given[name].Name == "" {
			delete(written, name) // or the library would be blamed for it too
		}
	}
	e.asked = libraryEnv(written)
	return e
}

// decide sets the engine's environment.
func (e *draft) decide() {
	e.judgeRMARails()
	e.env = maps.Clone(e.given)
	for _, s := range settings {
		v, isGiven := e.given[s.name]
		planned := s.plan(e)
		beatsUCXConf := v.Origin == FromUCXConf && planned.Origin != FromDefault && planned.Value != v.Value
		if planned.Value != "" && (!isGiven || beatsUCXConf) {
			v = planned
		}
		if s.explain != nil && s.explain(v.Value) != "" {
			v.Reason += ": " + s.explain(v.Value)
		}
		if v.Name != "" {
			e.env[s.name] = v
		}
		if s.check != nil {
			s.check(e, v)
		}
	}
	e.planDAOSEngine()
	e.Env = slices.SortedFunc(maps.Values(e.env), byName)
	e.reportUCXConf()
}

func byName(a, b Variable) int { return strings.Compare(a.Name, b.Name) }

// contract is the part of the decided engine that peers must share.
func (e *draft) contract() contract.Contract {
	shared := contract.Contract{}
	for _, v := range e.Env {
		if s := settingFor(v.Name); s != nil && s.shared != nil {
			shared[contractField(v.Name)] = s.shared(v.Value)
		}
	}
	for _, t := range traits {
		shared[t.field] = t.value(e)
	}
	return shared.For(e.provider)
}

// writtenContract is the part of the contract that follows from the config alone, on any host.
func (e *draft) writtenContract() contract.Contract {
	shared := contract.Contract{}
	for _, s := range settings {
		if s.shared == nil || s.derive != nil {
			continue
		}
		shared[contractField(s.name)] = s.shared(cmp.Or(e.given[s.name].Value, s.plan(e).Value))
	}
	return shared.For(e.provider)
}

func (e *draft) mustShare(own, other contract.Contract, otherIndex int) {
	for _, d := range own.Diff(other) {
		e.fail(CodeEnginesDiffer, e.Config.At, "engines %d and %d must share %s, but have %s and %s", otherIndex, e.Index, d.Field, d.Theirs, d.Ours).
			fix("give all engines the same value, and interfaces on one fabric")
	}
}

// report is a finding that counts once it has its fix.
type report struct {
	list *finding.List
	finding.Finding
}

func (r report) fix(format string, args ...any) { r.list.Add(r.WithFix(format, args...)) }

func (e *draft) fail(code finding.Code, at finding.Position, format string, args ...any) report {
	return report{e.findings, finding.New(finding.Error, code, format, args...).At(at)}
}

func (e *draft) warn(code finding.Code, at finding.Position, format string, args ...any) report {
	return report{e.findings, finding.New(finding.Warning, code, format, args...).At(at)}
}

// blame adds a problem of the host, at the line that chose the device or library.
func (e *draft) blame(bad *finding.Finding) {
	at := e.Config.Iface.At
	if bad.Code == provider.CodeLibraryMissing || bad.Code == provider.CodeLibraryFailed {
		at = e.Config.Provider.At
	}
	filters := slices.DeleteFunc(slices.Clone(e.Host.Answer.Env), func(v string) bool { return !strings.HasPrefix(v, variablePrefix[e.provider.Library()]) })
	if bad.Code == provider.CodeLibraryBlind && len(filters) > 0 {
		bad = new(bad.WithFix("see whether it is hidden by %.200s; if not, %s", strings.Join(filters, " or "), bad.Fix))
	}
	e.findings.Add(bad.At(cmp.Or(bad.Position, at)))
}
