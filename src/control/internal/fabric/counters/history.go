package counters

import (
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// hold is how long a counter stays reported after it last rose too far, so that a fault which comes and goes is seen.
	hold = 10 * time.Minute
	// memory covers the longest period of a threshold.
	memory = time.Hour
	// spacing thins out the samples that are kept, however often a link is checked.
	spacing = 15 * time.Second
)

// History judges one link's samples as they come. The zero value has seen none.
type History struct {
	kept   []Sample // the oldest first
	latest Sample
	alarms map[string]Alarm
	flaps  uint64
}

// Alarm is a counter that rose too far, no longer than hold ago.
type Alarm struct {
	Excess
	Within time.Duration
	// SinceBoot is set if there was no earlier sample, so that the counter's total was set against the host's uptime.
	SinceBoot bool

	until time.Time
}

// Add takes the next sample, and returns the alarms in the order of Thresholds. An uptime of 0 is unknown.
func (h *History) Add(s Sample, uptime time.Duration) []Alarm {
	if h.kept == nil {
		h.kept, h.latest, h.alarms = []Sample{s}, s, map[string]Alarm{}
		for _, t := range Thresholds {
			total := s.Counts[t.Counter]
			if uptime > 0 && !Saturated(t, total) && float64(total) > t.allowedSinceBoot(uptime) {
				h.alarms[t.Counter] = Alarm{Excess{t, total}, uptime, true, s.At.Add(hold)}
			}
		}
	}
	rises := Between(h.latest, s).Rises
	h.flaps += rises["link_downed"] + rises[carrierLosses]
	var alarms []Alarm
	for _, t := range Thresholds {
		h.judge(t, s)
		if alarm := h.alarms[t.Counter]; s.At.Before(alarm.until) {
			alarms = append(alarms, alarm)
		}
	}
	h.latest = s
	if s.At.Sub(h.kept[len(h.kept)-1].At) >= spacing {
		h.kept = append(h.kept, s)
	}
	for len(h.kept) > 1 && s.At.Sub(h.kept[1].At) >= memory {
		h.kept = h.kept[1:]
	}
	return alarms
}

// judge raises or prolongs a counter's alarm if the counter has just risen, and is past its threshold with that.
func (h *History) judge(t Threshold, s Sample) {
	rise, known := riseOf(t.Counter, h.latest, s)
	if !known {
		// The counter was reset or unreadable, so earlier samples say nothing about it.
		for _, old := range h.kept {
			delete(old.Counts, t.Counter)
		}
	}
	if rise == 0 {
		return
	}
	change := Between(h.startOfPeriod(t, s.At), s)
	within := change.Elapsed
	change.Elapsed = max(within, t.Per) // a server can wait for the whole period, and need not extrapolate
	if excess, tooFar := change.exceeds(t); tooFar {
		h.alarms[t.Counter] = Alarm{excess, within, false, s.At.Add(hold)}
	}
}

// startOfPeriod is the earliest sample within the time over which a threshold is judged, or else the latest sample.
func (h *History) startOfPeriod(t Threshold, now time.Time) Sample {
	period := max(t.Per, time.Minute)
	if t.Per == 0 {
		period = hold
	}
	for _, s := range h.kept {
		if _, known := s.Counts[t.Counter]; known && now.Sub(s.At) <= period {
			return s
		}
	}
	return h.latest
}

// Flaps is how often the link has gone down since the first sample.
func (h *History) Flaps() uint64 { return h.flaps }

// allowedSinceBoot allows for the resets of a link at boot, and for one event a day where a threshold has no rate.
func (t Threshold) allowedSinceBoot(uptime time.Duration) float64 {
	if t.Per > 0 {
		return t.allowed(max(uptime, t.Per))
	}
	return float64(t.Limit+1) * (2 + uptime.Hours()/24)
}

// widths are the bits of InfiniBand's own counters, which stop at their maximum.
var widths = map[string]int{
	"link_downed": 8, "link_error_recovery": 8, "excessive_buffer_overrun_errors": 4, "local_link_integrity_errors": 4,
	"symbol_error": 16, "port_rcv_errors": 16, "port_xmit_discards": 16,
}

// Saturated reports a counter that is stuck at its maximum, and so shows no further errors.
func Saturated(t Threshold, count uint64) bool {
	bits, narrow := widths[t.Counter]
	return narrow && count == 1<<bits-1 || slices.Contains([]uint64{math.MaxUint32, math.MaxUint64}, count)
}

// Uptime reads how long the host has been running, or gives 0.
func Uptime(root fs.FS) time.Duration {
	text, _ := fs.ReadFile(root, "proc/uptime")
	whole, _, _ := strings.Cut(string(text), ".")
	seconds, _ := strconv.ParseUint(whole, 10, 32)
	return time.Duration(seconds) * time.Second
}
