package check

import (
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// codeClock is a host whose clock differs from the others'.
const codeClock finding.Code = "clock-differs"

// maxClockSkew is far more than NTP leaves, and little enough for the hosts' logs to be read side by side.
const maxClockSkew = 5 * time.Second

// ClockOffset is how far a host's clock is ahead of the caller's. The host read it at some moment of
// the call, so only a range is known.
type ClockOffset struct{ Least, Most time.Duration }

// MeasureClock takes the time that a host reported, and the caller's times before the call and after it.
func MeasureClock(reported, asked, answered time.Time) *ClockOffset {
	if reported.IsZero() {
		return nil
	}
	return &ClockOffset{reported.Sub(answered), reported.Sub(asked)}
}

// compareClocks names the hosts that are surely far from the median, so a slow answer is never taken for a wrong clock.
func compareClocks(reports []Report, add func(finding.Finding, []string)) {
	var offsets []ClockOffset
	for _, r := range reports {
		if r.ClockOffset != nil {
			offsets = append(offsets, *r.ClockOffset)
		}
	}
	if len(offsets) < 2 {
		return
	}
	slices.SortFunc(offsets, func(a, b ClockOffset) int { return int(a.Least.Milliseconds() - b.Least.Milliseconds()) })
	// Of two medians, the one nearer the caller's clock is taken to be right.
	usual := offsets[len(offsets)/2]
	if lower := offsets[(len(offsets)-1)/2]; lower.Least.Abs() < usual.Least.Abs() {
		usual = lower
	}
	for _, r := range reports {
		if r.ClockOffset == nil {
			continue
		}
		skew, direction := r.ClockOffset.Least-usual.Most, "ahead of"
		if skew < 0 {
			skew, direction = usual.Least-r.ClockOffset.Most, "behind"
		}
		if skew > maxClockSkew {
			f := finding.New(finding.Warning, codeClock,
				"the clock is %v %s the other hosts', so its log is out of step and certificates may seem invalid",
				skew.Round(time.Second), direction)
			add(f.WithFix("timedatectl set-ntp true"), r.Hosts)
		}
	}
}
