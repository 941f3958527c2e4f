package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
)

const digestMark = "digest "

// conceal gives enough of a value's digest to tell two values apart.
func conceal(name, value string) string {
	if value == unset || strings.HasPrefix(value, digestMark) {
		return value
	}
	return fmt.Sprintf("%s%.4s", digestMark, contract.Digest(name, value))
}

// concealAlike lets hosts that show a value be compared with those that show only its digest.
func concealAlike(t topic, holders []holder) {
	if slices.ContainsFunc(holders, func(h holder) bool { return strings.HasPrefix(h.value, digestMark) }) {
		for i := range holders {
			holders[i].value = conceal(t.name, holders[i].value)
		}
	}
}

// Passed lists, for a snapshot, the values from env_pass_through by which hosts are compared.
func Passed(p plan.Plan) []host.Passed {
	var passed []host.Passed
	traits := envTraits(p)
	for _, e := range p.Engines {
		for _, v := range e.Env {
			listed := slices.ContainsFunc(passed, func(other host.Passed) bool { return other.Name == v.Name })
			if v.Origin != plan.FromPassThrough || listed {
				continue
			}
			if e.Shares(v.Name) {
				value := cmp.Or(p.Contract[contract.Field(v.Name)], unset)
				passed = append(passed, host.Passed{Name: v.Name, Digest: conceal(v.Name, value), Shared: true})
			} else if i := slices.IndexFunc(traits, func(t Trait) bool { return t.Name == v.Name }); i >= 0 {
				passed = append(passed, host.Passed{Name: v.Name, Digest: traits[i].Value})
			}
		}
	}
	return passed
}

// withPassed corrects the traits of a snapshot, whose plan was made without the values from env_pass_through.
func withPassed(traits []Trait, p plan.Plan) []Trait {
	names := map[string]bool{}
	for _, e := range p.Engines {
		for _, name := range e.Config.PassThrough {
			names[name.V] = true
		}
	}
	for _, passed := range p.Engines[0].Host.Passed {
		if !names[passed.Name] { // another config is judged than the host's own
			continue
		}
		delete(names, passed.Name)
		trait := Trait{Code: CodeEnv, Name: passed.Name, Value: passed.Digest}
		if passed.Shared {
			trait.Code = CodeContract
		}
		traits = slices.DeleteFunc(traits, func(other Trait) bool { return other.topic() == trait.topic() })
		traits = append(traits, trait)
	}
	return traits
}
