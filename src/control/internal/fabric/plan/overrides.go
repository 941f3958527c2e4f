package plan

import (
	"cmp"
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
	"CRT_PHY_ADDR_STR": "use D_PROVIDER, which the provider key sets", "OFI_INTERFACE": "use D_INTERFACE, which fabric_iface sets",
	"OFI_PORT": "use D_PORT, which fabric_iface_port sets", "OFI_DOMAIN": "use D_DOMAIN, which the plan derives",
	"CRT_CTX_SHARE_ADDR": "remove it: the feature is gone",
}

var variablePrefix = map[provider.Library]string{provider.UCX: "UCX_", provider.Libfabric: "FI_"}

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

// admit puts a given value in its canonical form, and drops one that is wrong on any host.
func (e *draft) admit(v Variable) {
	if fix, old := oldNames[v.Name]; old {
		e.warn(CodeOldName, v.At, "%s is a variable of DAOS before 2.6, and has no effect", v.Name).fix("%s", fix)
	}
	if upper := strings.ToUpper(v.Name); upper != v.Name && (settingFor(upper) != nil || strings.HasPrefix(upper, "UCX_") || strings.HasPrefix(upper, "FI_")) {
		e.warn(CodeUnknownName, v.At, "%s has no effect: the names of variables are in upper case", v.Name).fix("write %s", upper)
	}
	if slices.Contains(reserved, v.Name) {
		e.fail(CodeBadValue, v.At, "%s is set by the server for each engine", v.Name).fix("remove it")
	}
	s := settingFor(v.Name)
	if s == nil {
		return
	}
	delete(e.given, v.Name)
	value, err := s.canonical(v.Value)
	if err != nil {
		bad := finding.New(finding.Error, CodeBadValue, "%s cannot be %.60q", v.Name, v.Value)
		if v.Secret() {
			bad.Message = "the value of " + v.Name + " is not valid"
		}
		if v.Origin == FromUCXConf {
			bad.Message += " (from a ucx.conf)"
		}
		e.findings.Add(bad.At(v.At).WithFix("write %v", err))
		return
	}
	if key := s.keyValue(e); key.Written() && v.Origin != FromUCXConf && !s.agree(value, key.V) {
		shown := v.Name + "=" + v.Value
		if v.Secret() {
			shown = v.Name
		}
		e.fail(CodeContradiction, v.At, "%s in %s contradicts %s at %s", shown, v.Reason, s.key, key.At).fix("remove one of the two")
		return
	}
	if v.Value = value; v.Origin == FromUCXConf || s.refuses == nil || !s.refuses(e, v) {
		e.given[v.Name] = v
	}
}

// checkNames asks the installed libraries, since each release and build reads other variables.
func (e *draft) checkNames() {
	for _, library := range []provider.Library{provider.UCX, provider.Libfabric} {
		answer := e.Host.Library(library)
		for _, complaint := range answer.Rejected {
			if library == e.provider.Library() {
				e.fail(CodeBadValue, e.Config.At, "%s would not start: %s", library.Title(), complaint).fix("correct the value in env_vars, or in the ucx.conf that sets it")
			}
		}
		for _, name := range slices.Sorted(maps.Keys(e.given)) {
			if !strings.HasPrefix(name, variablePrefix[library]) || answer.Reads(name) || name == "UCX_CONFIG_DIR" {
				continue
			}
			unknown := e.warn(CodeUnknownName, e.given[name].At, "%s %s does not know %s", library.Title(), answer.Version, name)
			if guess, ok := text.Closest(name, answer.Variables); ok && settingFor(name) == nil {
				unknown.fix("did you mean %s?", guess)
			} else {
				unknown.fix("remove it, unless it is meant for another release or build")
			}
		}
	}
}

// adoptUCXConf makes explicit what a ucx.conf says of a setting that the plan
// knows. Equal environments would otherwise hide a difference between hosts.
func (e *draft) adoptUCXConf() {
	if e.provider.Library() != provider.UCX {
		return
	}
	// A snapshot's answer may be to another environment than this engine's.
	configured, fromEnv := e.Host.Library(provider.UCX).Configured, parseEnviron(e.Host.Answer.Env)
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if s := settingFor(name); s != nil && (s.shared != nil || s.name == gidIndex) && e.given[name].Name == "" && fromEnv[name].Name == "" {
			e.admit(Variable{Name: name, Value: configured[name], Origin: FromUCXConf, Reason: "a ucx.conf on this host sets it"})
		}
	}
}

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
		e.warn(CodeUCXConf, finding.Position{}, "a ucx.conf on this host sets %s=%s, %s", name, given.Value, outcome).
			fix("remove it from that file (in UCX's etc/ucx, $HOME or $UCX_CONFIG_DIR), and put it in env_vars if engines need it")
	}
}

// Question is the former place of provider.Question.
type Question = provider.Question

// Questions lists what Build must know: of each engine's library, and of another if it is given variables.
func Questions(cfg *config.Server, environ []string) []provider.Question {
	var questions []provider.Question
	for i := range cfg.Engines {
		e := newDraft(cfg, i, environ, &finding.List{})
		q := provider.Question{Env: e.asked}
		for _, library := range []provider.Library{provider.UCX, provider.Libfabric} {
			given := slices.ContainsFunc(e.asked, func(v string) bool { return strings.HasPrefix(v, variablePrefix[library]) })
			if given || e.provider.Library() == library {
				q.Libraries = append(q.Libraries, library)
			}
		}
		if !slices.ContainsFunc(questions, func(other provider.Question) bool { return slices.Equal(other.Env, q.Env) }) {
			questions = append(questions, q)
		}
	}
	return questions
}

// ScanEnv is the environment of a scan: the first engine's, or without engines the caller's own.
func ScanEnv(cfg *config.Server, environ []string) []string {
	if len(cfg.Engines) == 0 {
		return libraryEnv(parseEnviron(environ))
	}
	return newDraft(cfg, 0, environ, &finding.List{}).asked
}

// libraryEnv keeps what can change a library's answer. Engines that differ in
// nothing else then share one probe, and no secret gets into a snapshot.
func libraryEnv(given map[string]Variable) []string {
	prefixes := []string{"LD_", "UCX_", "FI_", "RDMAV_", "RDMACM_", "IBV_", "MLX4_", "MLX5_", "EFA_", "SYSFS_PATH"}
	var env []string
	for name, v := range given {
		ofLibrary := slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) })
		if name == "HOME" || ofLibrary && !secretName.MatchString(name) {
			env = append(env, name+"="+v.Value)
		}
	}
	slices.SortFunc(env, cmp.Compare)
	return env
}
