// Package nettest holds the plain values of `dmg network test`: its options, the hosts that take part, what was
// measured between them, and the result. The packages below it schedule, measure and judge.
package nettest

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The limits of a test.
const (
	MaxSize          = 16 << 20
	MaxPairTimeout   = time.Minute
	MaxAllPairsRanks = 512
)

// Options say what to measure, and what to hold it against.
type Options struct {
	Size          int           // of a payload, in bytes
	Duration      time.Duration // of a pair's traffic, in both directions together
	PairTimeout   time.Duration // how long a pair may go without an answer
	AllPairs      bool
	IsolatedRails bool
	Ports         PortRange

	MinBandwidth float64      // in MB/s; 0 for none
	Baseline     []PortResult // of an earlier test
}

// Defaults let a healthy pair finish well within a second.
var Defaults = Options{Size: 1 << 20, Duration: 200 * time.Millisecond, PairTimeout: 5 * time.Second}

// Check refuses options past the limits.
func (o Options) Check() error {
	switch {
	case o.Size < 1 || o.Size > MaxSize:
		return fmt.Errorf("--size must be between 1 and %dMiB", MaxSize>>20)
	case o.PairTimeout < time.Second || o.PairTimeout > MaxPairTimeout:
		return fmt.Errorf("--pair-timeout must be between 1s and %v", MaxPairTimeout)
	case o.Duration < time.Millisecond:
		return errors.New("--duration must be at least 1ms")
	case o.Duration > o.PairTimeout/2:
		return fmt.Errorf("--duration must be at most half of --pair-timeout, which is %v and can be raised to %v",
			o.PairTimeout, MaxPairTimeout)
	}
	return nil
}

// ParseSize reads a number of bytes, such as 4096, 64K or 1MiB. K and M count in 1024s.
func ParseSize(text string) (int, error) {
	shifts := map[string]int{"": 0, "b": 0, "k": 10, "kb": 10, "kib": 10, "m": 20, "mb": 20, "mib": 20}
	digits := strings.TrimRight(text, "KMiBkmIb")
	shift, known := shifts[strings.ToLower(text[len(digits):])]
	count, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || !known {
		return 0, fmt.Errorf("--size must be a size such as 4096, 64KiB or 1MiB, up to %dMiB", MaxSize>>20)
	}
	return int(count) << shift, nil
}

// ParseBandwidth reads a rate such as 10GB/s or 80Gb/s, and returns it in MB/s. B is a byte and b is a bit.
func ParseBandwidth(text string) (float64, error) {
	bad := errors.New("--min-bandwidth must be a rate such as 10GB/s (bytes) or 80Gb/s (bits)")
	text = strings.Join(strings.Fields(text), "")
	number := strings.TrimRightFunc(text, func(r rune) bool { return r < '0' || r > '9' })
	unit := strings.TrimSuffix(strings.TrimSuffix(text[len(number):], "/s"), "ps")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return 0, bad
	}
	prefix, inBytes := strings.CutSuffix(unit, "B")
	if !inBytes {
		var inBits bool
		prefix, inBits = strings.CutSuffix(strings.TrimSuffix(unit, "it"), "b")
		if !inBits {
			return 0, bad
		}
		value /= 8
	}
	scales := map[string]float64{"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}
	value *= scales[strings.ToLower(prefix)] / 1e6
	if value <= 0 || math.IsInf(value, 0) || math.IsNaN(value) {
		return 0, bad
	}
	return value, nil
}

// PortRange is the TCP and UDP ports from First to Last. The zero value leaves the choice to the kernel.
type PortRange struct{ First, Last uint16 }

// fewestPorts lets two endpoints of one host each have a listener, and a probe beside them.
const fewestPorts = 4

// ParsePortRange reads a range such as 20000-20100.
func ParsePortRange(text string) (PortRange, error) {
	from, to, _ := strings.Cut(text, "-")
	first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if errFirst != nil || errLast != nil || first == 0 || last < first+fewestPorts-1 {
		return PortRange{}, fmt.Errorf("--port-range must be at least %d ports, such as 20000-20100", fewestPorts)
	}
	return PortRange{uint16(first), uint16(last)}, nil
}
