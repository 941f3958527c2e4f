package render

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Traffic is the result of `dmg network test`.
type Traffic struct {
	nettest.Result
	Verbose bool `json:"-"` // list every pair
}

// pairsShown is as many failed and slow pairs as are listed unasked.
const pairsShown = 16

// Text gives what carried the traffic and how fast, the pairs that stand out, and the verdict.
func (t Traffic) Text(p *Page) {
	t.carriers(p)
	t.pairs(p)
	t.summary(p)
}

func (t Traffic) summary(p *Page) {
	tested := 0
	for _, r := range t.Ranks {
		if r.Untested == "" {
			tested++
		}
	}
	p.Line("Tested %s of %s over %s, with messages of %s: %d passed, %d failed.",
		text.Count(len(t.Pairs), "pair"), text.Count(tested, "rank"), t.Provider, text.Count(t.Size, "byte"), len(t.Pairs)-t.Failed(), t.Failed())
	for _, sentence := range t.Verdict {
		p.Line("%s", sentence)
	}
	if t.Err() != nil {
		p.Line("Next: dmg -l HOSTS network check looks for a cause on the hosts, and dmg system query -v shows the engines.")
	}
}

// carriers has a row for each way that pairs were connected, so one that lost a rail stands apart.
func (t Traffic) carriers(p *Page) {
	type figures struct{ latency, bandwidth []float64 }
	groups := map[[2]string]figures{}
	for _, pair := range t.Pairs {
		if pair.OK {
			way := [2]string{string(pair.Address), strings.Join(pair.Transports, ",")}
			groups[way] = figures{append(groups[way].latency, pair.LatencyUS), append(groups[way].bandwidth, pair.BandwidthMBs)}
		}
	}
	if len(groups) == 0 {
		return
	}
	var rows [][]string
	for _, way := range slices.SortedFunc(maps.Keys(groups), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		g := groups[way]
		rows = append(rows, []string{strconv.Itoa(len(g.latency)), way[0], way[1], spread(g.latency), spread(g.bandwidth)})
	}
	p.Table([]string{"Pairs", "Address", "Transports", "Latency (us)", "Bandwidth (MB/s)"}, rows)
	p.Blank()
}

// spread gives the median, and the range if there is one.
func spread(values []float64) string {
	slices.Sort(values)
	text := figure(values[len(values)/2])
	if least, most := figure(values[0]), figure(values[len(values)-1]); least != most {
		text += " (" + least + "-" + most + ")"
	}
	return text
}

// figure keeps three digits, or all those before the point.
func figure(value float64) string {
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Log10(max(value, 1)))), 64)
}

func (t Traffic) pairs(p *Page) {
	names := map[state.Rank]string{}
	for _, r := range t.Ranks {
		names[r.Rank] = fmt.Sprintf("%d (%s, %s)", r.Rank, r.Host, r.Interface)
	}
	var failed, others [][]string
	for _, pair := range t.Pairs {
		from, to := names[pair.From], names[pair.To]
		speed := fmt.Sprintf("%s us, %s MB/s, %s", figure(pair.LatencyUS), figure(pair.BandwidthMBs), strings.Join(pair.Transports, ","))
		switch {
		case !pair.OK:
			failed = append(failed, []string{from, to, "failed: " + pair.Error})
		case pair.Slow:
			others = append(others, []string{from, to, "slow: " + speed})
		case t.Verbose:
			others = append(others, []string{from, to, "ok: " + speed})
		}
	}
	rows := slices.Concat(failed, others)
	if len(rows) == 0 {
		return
	}
	shown := len(rows)
	if !t.Verbose {
		shown = min(shown, pairsShown)
	}
	p.Table([]string{"From", "To", "Result"}, rows[:shown])
	if shown < len(rows) {
		p.Line("... and %d more, which -v lists.", len(rows)-shown)
	}
	p.Blank()
}
