// Package nettest is the pure part of `dmg network test`: its limits, which
// ranks meet and when, and what the outcomes have in common.
package nettest

import (
	"errors"
	"fmt"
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

// Options say how much traffic a pair exchanges.
type Options struct {
	Size        int           // of a message, in bytes
	Duration    time.Duration // of a pair's traffic
	PairTimeout time.Duration // after which a pair is given up
}

// Defaults let a healthy pair finish well within a second.
var Defaults = Options{Size: 1 << 20, Duration: 200 * time.Millisecond, PairTimeout: 5 * time.Second}

// ParseSize reads a number of bytes, such as 4096, 64K or 1MiB. K and M count in 1024s.
func ParseSize(text string) (int, error) {
	digits := strings.TrimRight(text, "KMiBkmIb")
	shift, known := map[string]int{"": 0, "b": 0, "k": 10, "kb": 10, "kib": 10, "m": 20, "mb": 20, "mib": 20}[strings.ToLower(text[len(digits):])]
	count, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || !known {
		return 0, fmt.Errorf("--size must be a size such as 4096, 64KiB or 1MiB, up to %dMiB", MaxSize>>20)
	}
	return int(count) << shift, nil
}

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
		return fmt.Errorf("--duration must be at most half of --pair-timeout, which is %v and can be raised to %v", o.PairTimeout, MaxPairTimeout)
	}
	return nil
}
