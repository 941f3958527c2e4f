package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

func oneLine(s string) (string, error) {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return "", errors.New("one line of text, without control characters")
	}
	return s, nil
}

// secret is text whose error does not repeat it.
func secret(s string) (string, error) {
	if _, err := oneLine(s); err != nil {
		return "", finding.New(finding.Error, CodeValue, "the value is not plain text").WithFix("write %v", err)
	}
	return s, nil
}

func number[T uint8 | uint16 | uint32](lowest, highest T) parser[T] {
	return func(s string) (T, error) {
		n, err := strconv.ParseUint(strings.TrimPrefix(s, "+"), 0, 32)
		if decimal, errDecimal := strconv.ParseUint(s, 10, 32); errDecimal == nil && (err != nil || n != decimal) {
			return 0, fmt.Errorf("%d: stock DAOS takes a number with a leading zero as octal", decimal)
		}
		if err != nil || n < uint64(lowest) || n > uint64(highest) {
			return 0, fmt.Errorf("a whole number from %d to %d", lowest, highest)
		}
		return T(n), nil
	}
}

// Boolean reads true and false as people type them.
func Boolean(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "y", "on", "1":
		return true, nil
	case "false", "no", "n", "off", "0":
		return false, nil
	}
	return false, errors.New("true or false")
}

type choice[T any] struct {
	word  string
	value T
}

func oneOf[T any](choices []choice[T]) parser[T] {
	return func(s string) (none T, _ error) {
		var words []string
		for _, c := range choices {
			if strings.EqualFold(s, c.word) {
				return c.value, nil
			}
			words = append(words, c.word)
		}
		return none, fmt.Errorf("one of %s", strings.Join(words, ", "))
	}
}

var logLevel = oneOf([]choice[logrus.Level]{
	{"TRACE", logrus.TraceLevel}, {"DEBUG", logrus.DebugLevel}, {"INFO", logrus.InfoLevel}, {"NOTICE", logrus.WarnLevel},
	{"WARN", logrus.WarnLevel}, {"ERROR", logrus.ErrorLevel}, {"ERR", logrus.ErrorLevel}, {"DISABLED", logrus.PanicLevel},
})

func autoSwitch(s string) (Switch, error) {
	on, err := Boolean(s)
	switch {
	case strings.EqualFold(s, string(Auto)):
		return Auto, nil
	case err != nil:
		return "", errors.New("auto, on or off")
	case on:
		return On, nil
	}
	return Off, nil
}

func trafficClass(s string) (TrafficClass, error) {
	if word, err := oneOf([]choice[TrafficClass]{{"system", SystemClass}, {"none", NoClass}})(s); err == nil {
		return word, nil
	}
	tos, err := number[uint8](0, 255)(s)
	if err != nil {
		return 0, fmt.Errorf("system, none, or the ToS byte (4 times the DSCP) as %w", err)
	}
	return TrafficClass(tos), nil
}

// duration takes a bare number as seconds, as crt_timeout does.
func duration(s string) (time.Duration, error) {
	s = strings.ToLower(strings.ReplaceAll(s, " ", ""))
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		s += "s"
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, errors.New("a time such as 90s or 2m")
	}
	return d, nil
}

// Provider is the parsed value of the provider key.
type Provider struct {
	provider.Provider
	// Unsupported is set for a provider that DAOS knows and Railyard cannot run. Only Name is then filled in.
	// Such a file is valid, but cannot be planned.
	Unsupported *finding.Finding
}

func parseProvider(s string) (Provider, error) {
	p, bad := provider.Parse(s)
	switch {
	case bad == nil:
		return Provider{Provider: p}, nil
	case bad.Code == provider.CodeUnknown:
		return Provider{}, *bad
	}
	return Provider{provider.Provider{Name: s}, bad}, nil
}

func variableName(s string) (string, error) {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	if s == "" || !strings.Contains(letters, s[:1]) || strings.Trim(s, letters+"0123456789") != "" {
		name := s[:len(s)-len(strings.TrimLeft(s, letters+"0123456789"))] // the rest may be a secret
		return "", finding.New(finding.Error, CodeValue, "the entry that starts %.40q is not a variable's name", name).
			WithFix("use letters, digits and _ only")
	}
	return s, nil
}

func assignment(s string) (EnvVar, error) {
	name, value, found := strings.Cut(s, "=")
	name, err := variableName(strings.TrimSpace(name))
	if err == nil && !found {
		err = finding.New(finding.Error, CodeValue, "%s has no value", name).
			WithFix("write %s=value, or list it under env_pass_through; between [ and ], quote an entry that has a comma", name)
	}
	if err == nil {
		value, err = secret(strings.TrimSpace(value))
	}
	return EnvVar{Name: name, Value: value}, err
}
