package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// setting declares one variable of an engine. Only the name is required.
type setting struct {
	name string
	// applies says where the variable acts; elsewhere the plan leaves it out. Without it, everywhere.
	applies func(*draft) bool

	// key is the config key that fixes the value, and fromKey gives the value if that key is written.
	key     string
	fromKey func(*draft) config.Value[string]
	// derive gives the value otherwise, and the reason. An empty value leaves the variable unset.
	derive func(*draft) (value, reason string)
	// fallback is the value when neither gives one.
	fallback string

	// syntax gives the canonical form of a value that the user gave, or what it must be.
	syntax func(string) (string, error)
	// meaning is what two values must have in common not to contradict each other. Without it, their text.
	meaning func(string) string
	// explain puts the value in other words, to follow the reason.
	explain func(string) string
	// check judges the outcome against the host. The variable is empty if it is unset.
	check func(*draft, Variable)
	// refuses reports a given value that contradicts the config on any host. The libraries are then not asked under it.
	refuses func(*draft, Variable) bool

	// shared is set if peers must agree. It gives the contract's value, which is empty for the library's default.
	shared func(string) string
	// perTransport is set if UCX also reads forms such as UCX_RC_MLX5_PKEY, which beat this one.
	perTransport bool
}

// settings is every variable that the plan decides or that peers must share.
var settings = slices.Concat(daosSettings, ucxSettings, libfabricSettings, classSettings, softRoCESettings)

func settingFor(name string) *setting {
	for i, s := range settings {
		if name == s.name || s.perTransport && isForm(name, s.name) {
			return &settings[i]
		}
	}
	return nil
}

// isForm reports whether name is a UCX_IB_ variable, or its form for one transport.
func isForm(name, general string) bool {
	return strings.HasPrefix(name, "UCX_") && strings.HasSuffix(name, strings.TrimPrefix(general, "UCX_IB"))
}

func (s *setting) written(e *draft) config.Value[string] {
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
	if key := s.written(e); key.Written() {
		return Variable{s.name, key.V, FromKey, s.key, key.At}
	}
	if s.derive != nil {
		value, reason := s.derive(e)
		return Variable{Name: s.name, Value: value, Origin: FromHost, Reason: reason}
	}
	return Variable{Name: s.name, Value: s.fallback, Origin: FromDefault, Reason: cmp.Or(s.key, s.name) + " is not set"}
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

func (s *setting) field(name string) contract.Field {
	if name == "D_PROVIDER" {
		return contract.Provider
	}
	return contract.Field(name)
}

// Where settings apply.

func usesUCX(e *draft) bool { return e.provider.Library() == provider.UCX }

func usesUCXVerbs(e *draft) bool { return e.Fabric.Multirail() }

func usesLibfabric(e *draft) bool { return e.provider.Library() == provider.Libfabric }

func usesLibfabricVerbs(e *draft) bool { return e.provider.Selector() == "verbs;ofi_rxm" }

func usesSoftRoCE(e *draft) bool {
	return slices.ContainsFunc(e.Fabric.Ports, func(p *host.Port) bool { return p.Hardware.Driver == host.SoftRoCE })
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

// Values and their syntax.

func keyed[T any](key config.Value[T], value string) config.Value[string] {
	return config.Value[string]{V: value, At: key.At}
}

// switched is the value of an on or off key. Writing auto fixes nothing.
func switched(key config.Value[config.Switch], on, off string) config.Value[string] {
	if key.V == config.Auto {
		return config.Value[string]{}
	}
	return keyed(key, either(key.V == config.On, on, off))
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func constant(value, reason string) func(*draft) (string, string) {
	return func(*draft) (string, string) { return value, reason }
}

// wholeNumber refuses units such as 16k, which the libraries would silently read as 16.
func wholeNumber(highest uint64, words ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if word := strings.ToLower(value); slices.Contains(words, word) {
			return word, nil
		}
		n, err := strconv.ParseUint(value, 10, 64)
		if hex, ok := strings.CutPrefix(value, "0x"); ok {
			n, err = strconv.ParseUint(hex, 16, 64)
		}
		if err != nil || n > highest {
			return "", fmt.Errorf("%s", strings.Join(append(words, fmt.Sprintf("a whole number up to %d, without a unit", highest)), ", or "))
		}
		return strconv.FormatUint(n, 10), nil
	}
}

// truth writes a boolean in the form that its library reads: libfabric ignores "y", and UCX refuses "true".
func truth(yes, no string) func(string) (string, error) {
	return func(value string) (string, error) {
		on, err := config.Boolean(value)
		if err != nil {
			return "", errors.New(yes + " or " + no)
		}
		return either(on, yes, no), nil
	}
}

func oneOf(words ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if word := strings.ToLower(value); slices.Contains(words, word) {
			return word, nil
		}
		return "", errors.New("one of " + strings.Join(words, ", "))
	}
}
