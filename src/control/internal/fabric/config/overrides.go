package config

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

const variablePrefix = "RAILYARD_"

// Overrides are the values of flags and environment variables, each under the name of its key's variable.
type Overrides map[string]Value[string]

// variableOf is the environment variable that sets a key: RAILYARD_FABRIC_MULTIRAIL for fabric.multirail.
func variableOf(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// ReadOverrides layers flags over this process's RAILYARD_* variables. flags has each flag under the key that it sets.
//
// The values stay text, and the file is not given to viper at all: it would lose the line numbers,
// and it turns 70000 into 4464 for a uint16 and "yes" into false.
func ReadOverrides(flags map[string]*pflag.Flag) (Overrides, error) {
	layers, origins := viper.New(), map[string]string{}
	var errs []error
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) && name == strings.ToUpper(name) {
			errs = append(errs, layers.BindEnv(name, name))
			origins[name] = name
		}
	}
	for key, flag := range flags {
		if flag != nil && flag.Changed {
			errs = append(errs, layers.BindPFlag(variableOf(key), flag))
			origins[variableOf(key)] = "--" + flag.Name
		}
	}
	overrides := Overrides{}
	for name, origin := range origins {
		if layers.IsSet(name) {
			overrides[name] = Value[string]{layers.GetString(name), finding.Position{Source: origin}}
		}
	}
	return overrides, errors.Join(errs...)
}
