package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// reserved variables tell an engine its rank, address, peers and sockets.
var reserved = []string{"RAILYARD_RANK", "RAILYARD_IP", "RAILYARD_PEERS", "RAILYARD_SOCKET", "NOTIFY_SOCKET"}

// oldNames are the variables of DAOS before 2.6, which no engine reads any more.
var oldNames = map[string]string{
	"CRT_PHY_ADDR_STR":   "use D_PROVIDER, which the provider key sets",
	"OFI_INTERFACE":      "use D_INTERFACE, which fabric_iface sets",
	"OFI_PORT":           "use D_PORT, which fabric_iface_port sets",
	"OFI_DOMAIN":         "use D_DOMAIN, which the plan derives",
	"CRT_CTX_SHARE_ADDR": "remove it: the feature is gone",
}

var variablePrefix = map[provider.Library]string{provider.UCX: "UCX_", provider.Libfabric: "FI_"}

// givenVariables are the engine's env_vars, over what env_pass_through takes from environ.
func givenVariables(engine config.Engine, environ []string) map[string]Variable {
	given, inherited := map[string]Variable{}, parseEnviron(environ)
	for _, name := range engine.PassThrough {
		if value := inherited[name.V].Value; value != "" {
			given[name.V] = Variable{name.V, value, FromPassThrough, "env_pass_through", name.At}
		}
	}
	for _, v := range engine.Env {
		given[v.Name] = Variable{v.Name, v.Value, FromOverride, "env_vars", v.At}
	}
	return given
}

func parseEnviron(environ []string) map[string]Variable {
	variables := map[string]Variable{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = Variable{Name: name, Value: value}
	}
	return variables
}

// give records a value of the user's in its canonical form. It reports and drops one that is wrong on any host.
func (e *draft) give(v Variable) (accepted bool) {
	e.checkName(v)
	if s := settingFor(v.Name); s != nil {
		value, err := s.canonical(v.Value)
		if err != nil {
			e.findings.Add(invalidValue(v, err))
			return false
		}
		if e.contradictsKey(s, v, value) {
			return false
		}
		v.Value = value
		if v.Origin != FromUCXConf && s.refuses != nil && s.refuses(e, v) {
			return false
		}
	}
	e.given[v.Name] = v
	return true
}

// invalidValue reports a value that its setting's syntax refused with err.
func invalidValue(v Variable, err error) finding.Finding {
	bad := finding.New(finding.Error, CodeBadValue, "%s cannot be %.60q", v.Name, v.Value)
	if v.Secret() {
		bad.Message = "the value of " + v.Name + " is not valid"
	}
	if v.Origin == FromUCXConf {
		bad.Message += " (from a ucx.conf)"
	}
	return bad.At(v.At).WithFix("write %v", err)
}

// contradictsKey reports a variable whose canonical value disagrees with its config key.
// A ucx.conf never does: the key simply wins over it.
func (e *draft) contradictsKey(s *setting, v Variable, canonical string) bool {
	key := s.keyValue(e)
	if !key.Written() || v.Origin == FromUCXConf || s.agree(canonical, key.V) {
		return false
	}
	shown := v.Name + "=" + v.Value
	if v.Secret() {
		shown = v.Name
	}
	e.findings.Add(finding.New(finding.Error, CodeContradiction,
		"%s in %s contradicts %s at %s", shown, v.Reason, s.key, key.At).
		At(v.At).WithFix("remove one of the two"))
	return true
}

// checkName reports a name that is wrong on any host.
func (e *draft) checkName(v Variable) {
	upper := strings.ToUpper(v.Name)
	ofTransport := settingFor(upper) != nil || strings.HasPrefix(upper, "UCX_") || strings.HasPrefix(upper, "FI_")
	switch {
	case oldNames[v.Name] != "":
		e.findings.Add(finding.New(finding.Warning, CodeOldName,
			"%s is a variable of DAOS before 2.6, and has no effect", v.Name).
			At(v.At).WithFix("%s", oldNames[v.Name]))
	case upper != v.Name && ofTransport:
		e.findings.Add(finding.New(finding.Warning, CodeUnknownName,
			"%s has no effect: the names of variables are in upper case", v.Name).
			At(v.At).WithFix("write %s", upper))
	case slices.Contains(reserved, v.Name):
		e.findings.Add(finding.New(finding.Error, CodeBadValue, "%s is set by the server for each engine", v.Name).
			At(v.At).WithFix("remove it"))
	}
}

// checkWithLibraries reports the values that the installed libraries reject, and the names that they do not read.
// Only they can tell, since each release and build reads other variables.
func (e *draft) checkWithLibraries() {
	own := e.provider.Library()
	for _, complaint := range e.Host.Library(own).Rejected {
		e.findings.Add(finding.New(finding.Error, CodeBadValue, "%s would not start: %s", own.Title(), complaint).
			At(e.Config.At).WithFix("correct the value in env_vars, or in the ucx.conf that sets it"))
	}
	for _, library := range []provider.Library{provider.UCX, provider.Libfabric} {
		answer := e.Host.Library(library)
		for _, name := range variablesOf(library, slices.Sorted(maps.Keys(e.given))) {
			if answer.Reads(name) || name == "UCX_CONFIG_DIR" {
				continue
			}
			unknown := finding.New(finding.Warning, CodeUnknownName,
				"%s %s does not know %s", library.Title(), answer.Version, name).
				At(e.given[name].At).WithFix("remove it, unless it is meant for another release or build")
			if guess, ok := text.Closest(name, answer.Variables); ok && settingFor(name) == nil {
				unknown = unknown.WithFix("did you mean %s?", guess)
			}
			e.findings.Add(unknown)
		}
	}
}

// ucxValue is a variable of UCX as the user or a ucx.conf sets it. Its value is empty if neither does.
func (e *draft) ucxValue(name string) Variable {
	if v, given := e.given[name]; given {
		return v
	}
	// UCX lists what its environment sets too. In a snapshot, that may be another engine's.
	if _, fromEnv := parseEnviron(e.Host.Answer.Env)[name]; fromEnv {
		return Variable{}
	}
	value := e.Host.Library(provider.UCX).Configured[name]
	return Variable{Name: name, Value: value, Origin: FromUCXConf, Reason: "a ucx.conf on this host sets it"}
}

// adoptUCXConf copies into the environment what a ucx.conf says of a shared setting or of the GID.
// Otherwise two hosts could have equal environments and still differ.
func (e *draft) adoptUCXConf() {
	if !usesUCX(e) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(e.Host.Library(provider.UCX).Configured)) {
		s, v := settingFor(name), e.ucxValue(name)
		if s != nil && (s.shared != nil || s.name == gidIndex) && v.Origin == FromUCXConf {
			e.give(v)
		}
	}
}

// reportUCXConf warns of each value that adoptUCXConf found, and says what became of it.
func (e *draft) reportUCXConf() {
	for _, name := range slices.Sorted(maps.Keys(e.given)) {
		given := e.given[name]
		if given.Origin != FromUCXConf {
			continue
		}
		outcome := "so the plan takes it over"
		if e.env[name].Origin != FromUCXConf {
			outcome = "but the plan's " + e.env[name].Value + " wins"
		}
		e.findings.Add(finding.New(finding.Warning, CodeUCXConf,
			"a ucx.conf on this host sets %s=%s, %s", name, given.Value, outcome).
			WithFix("remove it from that file (in UCX's etc/ucx, $HOME or $UCX_CONFIG_DIR), " +
				"and put it in env_vars if engines need it"))
	}
}
