package nettest

import (
	"cmp"
	"errors"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Result is a whole test, as `dmg -j` prints it.
type Result struct {
	System      string    `json:"system,omitempty"` // empty over ssh
	Date        time.Time `json:"date"`
	Provider    string    `json:"provider"`
	Size        int       `json:"size"`
	Interrupted bool      `json:"interrupted,omitempty"` // the rest is what had been found by then

	Headline string       `json:"headline"` // the verdict in one line, also for a test that passed
	Verdict  []string     `json:"verdict"`  // sentences on what went wrong or was left out, if anything
	Findings finding.List `json:"findings"`
	LeftOut  []string     `json:"-"` // the verdict's sentences on ranks that took no part

	Ports    []PortResult `json:"ports"` // before the pairs, which ReadBaseline does not read
	Ranks    []Rank       `json:"ranks"`
	Unjoined []string     `json:"unjoined_replicas,omitempty"` // whose engines, if they have any, have no rank yet
	Pairs    []PairResult `json:"pairs"`
	// RailPairs are those in which a multirail engine opened only one of its rails.
	RailPairs []PairResult `json:"rail_pairs,omitempty"`
}

// Count is the number of findings of one severity.
func (r *Result) Count(severity finding.Severity) (count int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			count++
		}
	}
	return count
}

// Inconclusive tells whether something could not be judged.
func (r *Result) Inconclusive() bool {
	return len(r.Unjoined) > 0 || r.Findings.Has(CodeInconclusive)
}

// Err tells whether the test found an error, or did not finish.
func (r *Result) Err() error {
	if r.Interrupted {
		return errors.New("the network test was interrupted")
	}
	if count := r.Count(finding.Error); count > 0 {
		return errors.New("the network test found " + text.Count(count, "fault"))
	}
	return nil
}

// PortResult is how one port fared alone. A figure that was not measured is 0.
type PortResult struct {
	Host       string  `json:"host"`
	Interface  string  `json:"interface"`
	Device     string  `json:"device"`
	Rail       int     `json:"rail"`
	OK         bool    `json:"ok"` // it carried traffic, and no error is about it
	SendMBs    float64 `json:"send_mb_s"`
	ReceiveMBs float64 `json:"receive_mb_s"`
	LatencyUS  float64 `json:"latency_us"`

	Code finding.Code `json:"code,omitempty"` // of the gravest finding about it
}

// Name is the port as an admin knows it.
func (p PortResult) Name() string { return cmp.Or(p.Interface, p.Device) }

// Rank is an engine that was asked for.
type Rank struct {
	Rank      state.Rank `json:"rank"`
	Host      string     `json:"host"`
	Interface string     `json:"interface"`
	Untested  string     `json:"untested,omitempty"` // why it takes no part
	Faulty    bool       `json:"faulty,omitempty"`   // and that this is not the admin's choice
}

// Address is the form of a peer's address.
type Address string

// Only UCX has a net-only address.
const (
	Full    Address = "full"
	NetOnly Address = "net-only"
)

// PairResult is how two ranks fared in one direction. Payloads go from From to To.
type PairResult struct {
	From         state.Rank  `json:"from"`
	To           state.Rank  `json:"to"`
	OK           bool        `json:"ok"`
	Error        string      `json:"error"`
	LatencyUS    float64     `json:"latency_us"`
	BandwidthMBs float64     `json:"bandwidth_mb_s"`
	Address      Address     `json:"address"` // To's, as From got it
	AddressBytes int         `json:"address_bytes"`
	Transports   []string    `json:"transports"`          // From's
	Lost         *state.Rank `json:"lost_rank,omitempty"` // whose endpoint or server failed, if not the fabric
	Slow         bool        `json:"slow,omitempty"`

	FromInterface string      `json:"from_interface"` // as planned
	ToInterface   string      `json:"to_interface"`
	LeftBy        []string    `json:"left_by,omitempty"` // the interfaces or RDMA ports that were seen to carry it
	ArrivedBy     []string    `json:"arrived_by,omitempty"`
	Operations    []Operation `json:"operations,omitempty"`
}
