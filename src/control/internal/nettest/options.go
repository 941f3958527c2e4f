// Package nettest is the pure part of `dmg network test`: its limits, which
// ranks meet and when, and what the outcomes have in common.
package nettest

import (
	"errors"
	"fmt"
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
