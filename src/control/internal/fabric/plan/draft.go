package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// draft is an engine while it is planned. It is made by newDraft, and then goes through resolve and decide.
type draft struct {
	Engine
	client   bool // it stands for a client
	cfg      *config.Server
	provider provider.Provider   // without a name if the config's is unusable
	given    map[string]Variable // by the user: env_vars over env_pass_through over ucx.conf
	asked    []string            // the part of given that the libraries are probed under
	env      map[string]Variable // given, and the settings that have been decided so far
	findings *finding.List
	unusable *Unusable
}

// newDraft does the part of planning that needs no host.
func newDraft(cfg *config.Server, index int, environ []string, findings *finding.List) *draft {
	e := &draft{
		Engine: Engine{Index: index, Config: cfg.Engines[index]},
		cfg:    cfg, given: map[string]Variable{}, findings: findings,
	}
	if chosen := e.Config.Provider; chosen.V.Unsupported != nil {
		findings.Add(chosen.V.Unsupported.At(chosen.At))
	} else {
		e.provider = chosen.V.Provider
	}
	written := givenVariables(e.Config, environ)
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if !e.give(written[name]) {
			delete(written, name) // or the probe would report the same value again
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
