package render

import (
	_ "embed"
	"encoding/json"
	"html"
	"io"
	"math"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

//go:embed report.html
var reportPage string

// WriteReport writes the test as one HTML file that loads nothing else.
func (t Traffic) WriteReport(w io.Writer) error {
	// Pairs are many, so each is a row of numbers, and texts that repeat are listed once.
	data := struct {
		Ranks []nettest.Rank `json:"ranks"`
		Notes []string       `json:"notes"`
		Pairs [][6]float64   `json:"pairs"` // from, to, 0 passed or 1 slow or 2 failed, latency, bandwidth, note
	}{Ranks: t.Ranks}
	notes := map[string]int{}
	for _, p := range t.Pairs {
		state, note := 0.0, strings.Join(p.Transports, ", ")+"; "+string(p.Address)+" address"
		if !p.OK {
			state, note = 2, p.Error
		} else if p.Slow {
			state = 1
		}
		if _, listed := notes[note]; !listed {
			notes[note], data.Notes = len(data.Notes), append(data.Notes, note)
		}
		round := func(value float64) float64 { return math.Round(value*100) / 100 }
		data.Pairs = append(data.Pairs, [6]float64{float64(p.From), float64(p.To), state, round(p.LatencyUS), round(p.BandwidthMBs), float64(notes[note])})
	}
	encoded, err := json.Marshal(data) // which escapes what could end a script
	if err != nil {
		return err
	}
	_, err = strings.NewReplacer("{{summary}}", asHTML(t.summary), "{{tables}}", asHTML(t.carriers, t.pairs), "{{data}}", string(encoded)).WriteString(w, reportPage)
	return err
}

type textFunc func(*Page)

func (f textFunc) Text(p *Page) { f(p) }

func asHTML(parts ...textFunc) string {
	var text strings.Builder
	for _, part := range parts {
		_ = Write(&text, part) // a Builder takes anything
	}
	return html.EscapeString(strings.TrimSpace(text.String()))
}
