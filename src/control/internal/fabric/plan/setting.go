package plan

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// setting declares one variable of an engine. Only the name is required.
type setting struct {
	name string
	// applies says where the variable acts; elsewhere the plan leaves it out. Nil means everywhere.
	applies func(*draft) bool

	// key is the config key that fixes the value, and fromKey gives the value if that key is written.
	key     string
	fromKey func(*draft) config.Value[string]
	// derive works the value out from the host if no key fixes it.
	derive valueFunc
	// fallback gives the value if nothing else does.
	fallback valueFunc

	// syntax returns the canonical form of a value that the user gave. Its error says what the value must be.
	syntax func(string) (string, error)
	// meaning maps values that do not contradict each other to the same text. Nil compares the values themselves.
	meaning func(string) string
	// explain puts the value in other words, which are shown after the reason.
	explain func(string) string
	// check judges the final value against the host. The variable is empty if it is unset.
	check func(*draft, Variable)
	// refuses reports a value of the user's that contradicts the config on any host.
	// Such a value is dropped before the libraries are probed.
	refuses func(*draft, Variable) bool

	// shared is set if peers must agree. It gives the contract's value, which is empty for the library's default.
	shared func(string) string
	// perTransport is set if UCX also reads forms such as UCX_RC_MLX5_PKEY, which take precedence over this one.
	perTransport bool
	// multirail is set if the variable serves only to spread traffic over several rails.
	multirail bool
}

// valueFunc gives a variable's value and the reason for it. An empty value leaves the variable unset.
type valueFunc func(*draft) (value, reason string)

// settings is every variable that the plan decides or that peers must share. They are decided in this order.
var settings = slices.Concat(
	daosSettings, ucxSettings, railSettings, libfabricSettings, classSettings, softRoCESettings,
)

// settingFor returns the declaration of a variable, or nil.
func settingFor(name string) *setting {
	for i, s := range settings {
		if name == s.name || s.perTransport && isTransportForm(name, s.name) {
			return &settings[i]
		}
	}
	return nil
}

// verbsPrefixes start the variables of UCX's RDMA transports. Each inherits from its UCX_IB_ form.
var verbsPrefixes = []string{
	"UCX_IB", "UCX_RC", "UCX_RC_VERBS", "UCX_RC_MLX5", "UCX_DC", "UCX_DC_MLX5",
	"UCX_UD", "UCX_UD_VERBS", "UCX_UD_MLX5", "UCX_SRD", "UCX_GGA_MLX5", "UCX_RC_GDA",
}

// isTransportForm reports whether name is the UCX_IB_ variable general, or its form for one transport.
func isTransportForm(name, general string) bool {
	prefix, ok := strings.CutSuffix(name, strings.TrimPrefix(general, "UCX_IB"))
	return ok && slices.Contains(verbsPrefixes, prefix)
}

// keyValue is the value that the setting's config key gives it, if there is such a key.
func (s *setting) keyValue(e *draft) config.Value[string] {
	if s.fromKey == nil {
		return config.Value[string]{}
	}
	return s.fromKey(e)
}

// plan is the variable as it would be without an override.
func (s *setting) plan(e *draft) Variable {
	if s.applies != nil && !s.applies(e) {
		return Variable{}
	}
	if key := s.keyValue(e); key.Written() {
		return Variable{s.name, key.V, FromKey, s.key, key.At}
	}
	v := Variable{Name: s.name}
	if s.derive != nil {
		v.Origin = FromHost
		v.Value, v.Reason = s.derive(e)
	}
	if v.Value == "" && s.fallback != nil {
		v.Origin = FromDefault
		v.Value, v.Reason = s.fallback(e)
	}
	return v
}

func (s *setting) canonical(value string) (string, error) {
	if s.syntax == nil {
		return value, nil
	}
	return s.syntax(value)
}

func (s *setting) agree(a, b string) bool {
	return a == b || s.meaning != nil && s.meaning(a) == s.meaning(b)
}

// contractField is the name under which a shared variable stands in the contract.
func contractField(variable string) contract.Field {
	if variable == providerVariable {
		return contract.Provider
	}
	return contract.Field(variable)
}

// Where settings apply.

func usesUCX(e *draft) bool { return e.provider.Library() == provider.UCX }

func usesUCXVerbs(e *draft) bool { return e.Fabric.Multirail() }

func usesLibfabric(e *draft) bool { return e.provider.Library() == provider.Libfabric }

func usesLibfabricVerbs(e *draft) bool {
	return usesLibfabric(e) && e.Fabric.Component == provider.IB && !usesEFA(e)
}

func usesEFA(e *draft) bool { return usesLibfabric(e) && e.Fabric.LinkLayer() == host.EFA }

func usesSoftRoCE(e *draft) bool {
	return slices.ContainsFunc(e.Fabric.Ports, func(p *host.Port) bool { return p.Hardware.Driver == host.SoftRoCE })
}

// ucxBefore reports whether UCX is known to be older than major.minor. An unknown version counts as a current one.
//
//nolint:unparam // a whole version reads better
func (e *draft) ucxBefore(major, minor int) bool {
	ucx := e.Host.Library(provider.UCX)
	return ucx.AtLeast(1, 0) && !ucx.AtLeast(major, minor)
}

// What peers share.

func always(value string) string { return value }

func unless(defaults ...string) func(string) string {
	return func(value string) string {
		if slices.Contains(defaults, value) {
			return ""
		}
		return value
	}
}

// Where values come from.

// keyed is a value that follows from a config key, with that key's position.
func keyed[T any](key config.Value[T], value string) config.Value[string] {
	return config.Value[string]{V: value, At: key.At}
}

// switched is the value that an on or off key stands for. A key that says auto counts as not written.
func switched(key config.Value[config.Switch], on, off string) config.Value[string] {
	switch key.V {
	case config.On:
		return keyed(key, on)
	case config.Off:
		return keyed(key, off)
	}
	return config.Value[string]{}
}

func constant(value, reason string) valueFunc {
	return func(*draft) (string, string) { return value, reason }
}
