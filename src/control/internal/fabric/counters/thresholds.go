package counters

import (
	"fmt"
	"time"
)

// Threshold is how far one counter may rise. The figures are the defaults of NVIDIA's NVSentinel.
type Threshold struct {
	Counter string
	Limit   uint64
	Per     time.Duration // zero if Limit holds between any two samples
	Kind    Kind
	Fatal   bool

	folder      string
	ofInterface bool
}

// Kind is what a counter counts.
type Kind int

// The kinds. Healthy links retransmit a little under load.
const (
	Errors Kind = iota
	Flaps
	Retransmissions
)

// The folders of an RDMA port: what every driver has, and the driver's own.
const (
	standard = "counters"
	vendor   = "hw_counters"
)

// Thresholds lists every counter that is judged, the gravest first.
var Thresholds = []Threshold{
	{Counter: "link_downed", Kind: Flaps, Fatal: true, folder: standard},
	{Counter: "excessive_buffer_overrun_errors", Fatal: true, folder: standard},
	{Counter: "local_link_integrity_errors", Fatal: true, folder: standard},
	{Counter: "rnr_nak_retry_err", Fatal: true, folder: vendor},
	{Counter: "symbol_error", Limit: 120, Per: time.Hour, Fatal: true, folder: standard},
	{Counter: "link_error_recovery", Limit: 5, Per: time.Minute, folder: standard},
	{Counter: "port_rcv_errors", Limit: 10, Per: time.Second, folder: standard},
	{Counter: "port_xmit_discards", Limit: 100, Per: time.Second, folder: standard},
	{Counter: "local_ack_timeout_err", Limit: 1, Per: time.Second, Kind: Retransmissions, folder: vendor},
	{Counter: "roce_slow_restart", Limit: 10, Per: time.Second, Kind: Retransmissions, folder: vendor},
	{Counter: carrierChanges, Limit: 2, Kind: Flaps, ofInterface: true},
	// NVSentinel has no default for this one, so it gets that of its InfiniBand counterpart.
	{Counter: "rx_crc_errors", Limit: 10, Per: time.Second, folder: "statistics", ofInterface: true},
}

// allowed is how far the counter may rise in the given time.
func (t Threshold) allowed(elapsed time.Duration) float64 {
	if t.Per == 0 {
		return float64(t.Limit)
	}
	// One event says nothing about a rate, however close together the samples are.
	return max(1, float64(t.Limit)*elapsed.Seconds()/t.Per.Seconds())
}

// Excess is a counter that rose past its threshold.
type Excess struct {
	Threshold
	Rise uint64
}

func (e Excess) String() string { return fmt.Sprintf("%s rose by %d", e.Counter, e.Rise) }

// Judge lists the counters that rose too far, the gravest first.
func (c Change) Judge() []Excess {
	if len(c.Rises) == 0 {
		return nil
	}
	var excesses []Excess
	for _, t := range Thresholds {
		if excess, tooFar := c.exceeds(t); tooFar {
			excesses = append(excesses, excess)
		}
	}
	return excesses
}

func (c Change) exceeds(t Threshold) (Excess, bool) {
	rise := c.Rises[t.Counter]
	return Excess{t, rise}, float64(rise) > t.allowed(c.Elapsed)
}
