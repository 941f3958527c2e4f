package render

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

//go:embed report.html
var reportTemplate string

const (
	// matrixRanks is the most ranks whose pairs fit the page as a matrix.
	matrixRanks = 16
	// listedRows is the most rows in a list of faulty ports or pairs.
	listedRows = 50
)

// outcome is also the name of a class in the page's style sheet.
type outcome string

const (
	passed   outcome = "passed"
	warned   outcome = "warned"
	failed   outcome = "failed"
	untested outcome = "untested"
)

// report is what the page's template shows.
type report struct {
	nettest.Result
	Outcome     outcome
	Map         portMap
	Engines     []engineRow
	FailedPairs int
	Faulty      shortList[pairCell]
}

// shortList is the start of a list, and how many entries were left out.
type shortList[T any] struct {
	Rows []T
	More int
}

func (l *shortList[T]) add(row T) {
	if len(l.Rows) < listedRows {
		l.Rows = append(l.Rows, row)
	} else {
		l.More++
	}
}

// engineRow is one row of the matrix: what an engine sent to each other one.
type engineRow struct {
	nettest.Rank
	Cells []pairCell
}

type pairCell struct {
	Outcome       outcome
	From, To      string
	Figure, Notes string
}

// WriteReport writes the test as one HTML file that has no script and loads nothing else.
func (t Traffic) WriteReport(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{"count": text.Count}).Parse(reportTemplate)
	if err != nil {
		return err
	}
	r := report{Result: t.Result, Outcome: passed, Map: newPortMap(t.Ports, t.Findings)}
	switch {
	case t.Err() != nil:
		r.Outcome = failed
	case t.Inconclusive() || t.Count(finding.Warning) > 0:
		r.Outcome = warned
	}
	r.addPairs()
	return page.Execute(w, r)
}

func (r *report) addPairs() {
	names := map[state.Rank]string{}
	for _, rank := range r.Ranks {
		names[rank.Rank] = fmt.Sprintf("%s %s (rank %d)", rank.Host, rank.Interface, rank.Rank)
	}
	cells := map[[2]state.Rank]pairCell{}
	for _, pair := range r.Pairs {
		cell := newPairCell(pair, names)
		cells[[2]state.Rank{pair.From, pair.To}] = cell
		if cell.Outcome != passed {
			r.Faulty.add(cell)
		}
		if !pair.OK {
			r.FailedPairs++
		}
	}
	if len(r.Ranks) > matrixRanks || len(r.Pairs) == 0 {
		return
	}
	ranks := slices.SortedFunc(slices.Values(r.Ranks), func(a, b nettest.Rank) int {
		return cmp.Or(text.CompareNames(a.Host, b.Host), cmp.Compare(a.Rank, b.Rank))
	})
	for _, from := range ranks {
		row := engineRow{Rank: from}
		for _, to := range ranks {
			row.Cells = append(row.Cells, cells[[2]state.Rank{from.Rank, to.Rank}])
		}
		r.Engines = append(r.Engines, row)
	}
}

func newPairCell(pair nettest.PairResult, names map[state.Rank]string) pairCell {
	cell := pairCell{Outcome: failed, From: names[pair.From], To: names[pair.To], Figure: "failed", Notes: pair.Error}
	if !pair.OK {
		return cell
	}
	cell.Outcome = passed
	cell.Figure = figure(pair.BandwidthMBs)
	cell.Notes = fmt.Sprintf("%s MB/s, %s µs, over %s",
		cell.Figure, figure(pair.LatencyUS), strings.Join(pair.Transports, ", "))
	if pair.Slow {
		cell.Outcome = warned
		cell.Notes = "slow: " + cell.Notes
	}
	return cell
}
