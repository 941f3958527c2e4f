package plan

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// The functions of this file are values of setting.syntax. Their errors complete the sentence "write ...".

// wholeNumber takes a number or one of the words. It refuses 16k, which the libraries would silently read as 16.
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
			number := fmt.Sprintf("a whole number up to %d, without a unit", highest)
			return "", errors.New(strings.Join(append(words, number), ", or "))
		}
		return strconv.FormatUint(n, 10), nil
	}
}

// boolean writes a value in the form that its library reads: libfabric ignores "y", and UCX refuses "true".
func boolean(yes, no string) func(string) (string, error) {
	return func(value string) (string, error) {
		on, err := config.Boolean(value)
		switch {
		case err != nil:
			return "", errors.New(yes + " or " + no)
		case on:
			return yes, nil
		}
		return no, nil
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

// commaList drops the spaces that UCX would take as part of a name.
func commaList(value string) (string, error) {
	names := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
	if len(names) == 0 {
		return "", errors.New("names with commas between them")
	}
	return strings.Join(names, ","), nil
}

var sizePattern = regexp.MustCompile(`^(?:inf|auto|(\d{1,19})([kmgt]?)b?)$`)

// size takes a size in UCX's syntax, and leaves it as it was written.
func size(value string) (string, error) {
	if !sizePattern.MatchString(strings.ToLower(value)) {
		return "", errors.New("a size such as 64k or 4G, or inf")
	}
	return value, nil
}

// inBytes gives all spellings of a size, such as 8k, 8KB and 8192, the same text.
func inBytes(size string) string {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(size))
	if parts == nil || parts[1] == "" {
		return strings.ToLower(size)
	}
	n, _ := strconv.ParseUint(parts[1], 10, 64) // 19 digits always fit
	shift := map[string]int{"k": 10, "m": 20, "g": 30, "t": 40}[parts[2]]
	return strconv.FormatUint(n<<shift, 10)
}

// partition drops the membership bit, which sysfs shows and UCX refuses.
func partition(value string) (string, error) {
	if strings.EqualFold(value, "auto") {
		return "auto", nil
	}
	key, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(value), "0x"), 16, 16)
	if err != nil || host.PKey(key).Partition() == 0 {
		return "", errors.New("a partition in hex, such as 0x0001, or remove it to get the interface's")
	}
	return host.PKey(key).Partition().String(), nil
}
