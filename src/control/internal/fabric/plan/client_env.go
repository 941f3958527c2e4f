package plan

import (
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// ClientEnv is client_env_vars as NAME=value, without the settings that clients must take from the system's contract.
// They are left out, and not only checked, because a server without engines has no contract to check them against.
func ClientEnv(cfg *config.Server) (env []string) {
	for _, v := range cfg.ClientEnv {
		if !sharedWithClients(v.Name) {
			env = append(env, v.Name+"="+v.Value)
		}
	}
	return env
}

// sharedWithClients reports whether clients must have the engines' value.
// A client may have its own timeout, as in DAOS.
func sharedWithClients(name string) bool {
	s := settingFor(name)
	return s != nil && s.shared != nil && name != timeoutVariable
}

// checkClients refuses client_env_vars that would take clients out of the contract.
func (p *Plan) checkClients(env []config.EnvVar) {
	for _, v := range env {
		s, field := settingFor(v.Name), contractField(v.Name)
		if len(p.Engines) == 0 || !p.Engines[0].Shares(v.Name) {
			continue
		}
		value, err := s.canonical(v.Value)
		switch {
		case err != nil:
			p.Findings.Add(invalidValue(Variable{Name: v.Name, Value: v.Value, At: v.At}, err))
		case !sharedWithClients(v.Name), s.shared(value) == p.Contract[field], value == p.Engines[0].Lookup(v.Name):
		case v.Name == ucxClass && value == "auto": // which leaves the choice to the system
		default:
			p.Findings.Add(finding.New(finding.Error, CodeClientsDiffer,
				"client_env_vars sets %s=%s, but the engines have it %s", v.Name, v.Value, p.Contract.Show(field)).
				At(v.At).WithFix("remove it here: clients get the engines' value"))
		}
	}
}
