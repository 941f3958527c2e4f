package nettest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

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

// Pair is how two ranks fared. Payloads go from From to To.
type Pair struct {
	From         state.Rank  `json:"from"`
	To           state.Rank  `json:"to"`
	OK           bool        `json:"ok"`
	Error        string      `json:"error"`
	LatencyUS    float64     `json:"latency_us"`
	BandwidthMBs float64     `json:"bandwidth_mb_s"`
	Address      Address     `json:"address"` // To's, as From got it
	AddressBytes int         `json:"address_bytes"`
	Transports   []string    `json:"transports"`          // From's
	Lost         *state.Rank `json:"lost_rank,omitempty"` // whose engine or server failed, if not the fabric
	Slow         bool        `json:"slow,omitempty"`
}

// Vetted keeps what a host says of a pair from spoiling the others: its text is
// short, and its figures are ones that JSON can hold.
func (p Pair) Vetted() Pair {
	const mostTransports, longestNames = 64, 2 << 10
	sound := func(figure float64) bool { return figure >= 0 && figure < 1e12 }
	if !sound(p.LatencyUS) || !sound(p.BandwidthMBs) || len(p.Transports) > mostTransports || len(strings.Join(p.Transports, "")) > longestNames {
		p.OK, p.LatencyUS, p.BandwidthMBs, p.Transports = false, 0, 0, []string{}
		p.Error = fmt.Sprintf("what rank %d reports makes no sense; check that its host runs this release", p.From)
	}
	p.Error = fmt.Sprintf("%.500s", p.Error)
	return p
}

// Result is a whole test.
type Result struct {
	Provider string   `json:"provider"`
	Size     int      `json:"size"`
	Ranks    []Rank   `json:"ranks"`
	Unjoined []string `json:"unjoined_replicas,omitempty"` // whose engines, if they have any, have no rank yet
	Pairs    []Pair   `json:"pairs"`
	Verdict  []string `json:"verdict"` // sentences on what went wrong, if anything did

	System   string       `json:"system,omitempty"` // empty over ssh
	Date     time.Time    `json:"date"`
	Headline string       `json:"headline"` // the verdict in one line, also for a test that passed
	Findings finding.List `json:"findings"`
	Ports    []PortResult `json:"ports"`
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

// Conclude sorts the pairs, marks the slow ones and fills in the verdict.
func (r *Result) Conclude() {
	slices.SortFunc(r.Pairs, func(a, b Pair) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	ranks := index(r.Ranks)
	for _, local := range []bool{true, false} {
		r.markSlow(func(p Pair) bool { return p.OK && ranks.local(p) == local })
	}
	r.Verdict = r.verdict(ranks)
}

// Failed counts the pairs that failed.
func (r *Result) Failed() (count int) {
	for _, p := range r.Pairs {
		if !p.OK {
			count++
		}
	}
	return count
}

// Err tells if a pair failed or a rank that should run does not. Slow pairs pass.
func (r *Result) Err() error {
	if failed := r.Failed(); failed > 0 {
		return fmt.Errorf("%d of %d pairs failed", failed, len(r.Pairs))
	}
	if slices.ContainsFunc(r.Ranks, func(rank Rank) bool { return rank.Faulty }) {
		return errors.New("not every rank could be tested")
	}
	return nil
}

// markSlow compares like pairs with their better quarter, as one bad host of
// three already spoils the median. The share catches the loss of one rail of two.
func (r *Result) markSlow(alike func(Pair) bool) {
	const bandwidthShare, latencyFactor = 0.6, 3
	var bandwidths, latencies []float64
	for _, p := range r.Pairs {
		if alike(p) {
			bandwidths, latencies = append(bandwidths, p.BandwidthMBs), append(latencies, p.LatencyUS)
		}
	}
	slices.Sort(bandwidths)
	slices.Sort(latencies)
	for i, p := range r.Pairs {
		if alike(p) {
			r.Pairs[i].Slow = p.BandwidthMBs < bandwidthShare*bandwidths[len(bandwidths)*3/4] ||
				p.LatencyUS > latencyFactor*latencies[len(latencies)/4]
		}
	}
}

type rankIndex map[state.Rank]Rank

func index(ranks []Rank) rankIndex {
	byRank := rankIndex{}
	for _, r := range ranks {
		byRank[r.Rank] = r
	}
	return byRank
}

func (ranks rankIndex) local(p Pair) bool { return ranks[p.From].Host == ranks[p.To].Host }
