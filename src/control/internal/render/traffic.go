package render

import (
	"fmt"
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
	Verbose bool `json:"-"` // list every port and pair
}

// Text gives the verdict, the findings with their fixes, and a line for each rail.
func (t Traffic) Text(p *Page) {
	p.Line("%s", t.Headline)
	p.Blank()
	if len(t.Findings) > 0 {
		Findings{List: t.Findings}.Text(p)
		p.Blank()
	}
	t.rails(p)
	if t.Verbose {
		t.ports(p)
		t.pairs(p, t.Pairs)
		t.pairs(p, t.RailPairs)
	}
	t.summary(p)
}

func (t Traffic) summary(p *Page) {
	tested := 0
	for _, r := range t.Ranks {
		if r.Untested == "" {
			tested++
		}
	}
	pairs := slices.Concat(t.Pairs, t.RailPairs)
	if len(pairs) > 0 { // each has an entry for either direction
		p.Line("Tested %s of %s both ways over %s, with payloads of %s%s.",
			text.Count(len(pairs)/2, "pair"), text.Count(tested, "rank"), t.Provider, byteSize(t.Size),
			t.tally(pairs))
	}
	for _, sentence := range t.LeftOut {
		p.Line("%s", sentence)
	}
}

// tally counts the pairs by their results. It is empty where it would read as a pass although the test failed.
func (t Traffic) tally(pairs []nettest.PairResult) string {
	failed, slow := 0, map[[2]string]bool{}
	for _, pair := range pairs {
		from, to := fmt.Sprint(pair.From, " ", pair.FromInterface), fmt.Sprint(pair.To, " ", pair.ToInterface)
		if !pair.OK {
			failed++
		} else if pair.Slow {
			slow[[2]string{min(from, to), max(from, to)}] = true
		}
	}
	failed /= 2
	counts := fmt.Sprintf(": %d passed", len(pairs)/2-failed-len(slow))
	if len(slow) > 0 {
		counts += fmt.Sprintf(", %d too slow", len(slow))
	}
	switch {
	case failed > 0 || t.Findings.Err() == nil:
		return fmt.Sprintf("%s, %d failed", counts, failed)
	case len(slow) > 0:
		return counts
	}
	return ""
}

func byteSize(size int) string {
	switch {
	case size%(1<<20) == 0:
		return fmt.Sprint(size>>20, " MiB")
	case size%(1<<10) == 0:
		return fmt.Sprint(size>>10, " KiB")
	}
	return text.Count(size, "byte")
}

func (t Traffic) rails(p *Page) {
	type rail struct {
		names                  []string
		ok                     int
		send, receive, latency []float64
	}
	var rails []rail
	for _, port := range t.Ports {
		for len(rails) <= port.Rail {
			rails = append(rails, rail{})
		}
		r := &rails[port.Rail]
		r.names = append(r.names, port.Name())
		r.send, r.receive = append(r.send, port.SendMBs), append(r.receive, port.ReceiveMBs)
		r.latency = append(r.latency, port.LatencyUS)
		if port.OK {
			r.ok++
		}
	}
	var rows [][]string
	for _, r := range rails {
		if ports := len(r.names); ports > 0 {
			slices.SortFunc(r.names, text.CompareNames)
			rows = append(rows, []string{
				strings.Join(slices.Compact(r.names), ","), fmt.Sprintf("%d of %d", r.ok, ports),
				span(r.send), span(r.receive), span(r.latency),
			})
		}
	}
	// Where no port could be tested, a table of zeros would read as a failure.
	anyOK := slices.ContainsFunc(t.Ports, func(port nettest.PortResult) bool { return port.OK })
	if anyOK || len(rows) > 0 && t.Findings.Err() != nil {
		p.Table([]string{"Rail", "Ports OK", "Send (MB/s)", "Receive (MB/s)", "Latency (us)"}, rows)
		p.Blank()
	}
}

// span is the range of the figures that were measured, or nothing.
func span(values []float64) string {
	values = slices.DeleteFunc(values, func(value float64) bool { return value == 0 })
	if len(values) == 0 {
		return ""
	}
	least, most := figure(slices.Min(values)), figure(slices.Max(values))
	if least == most {
		return least
	}
	return least + "-" + most
}

// figure keeps three digits, or all those before the point.
func figure(value float64) string {
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Log10(max(value, 1)))), 64)
}

func figureOrNone(value float64) string { return span([]float64{value}) }

func (t Traffic) ports(p *Page) {
	var rows [][]string
	for _, port := range t.Ports {
		result := string(port.Code)
		if result == "" && port.OK {
			result = "ok"
		}
		rows = append(rows, []string{
			port.Host, port.Interface, port.Device, figureOrNone(port.SendMBs), figureOrNone(port.ReceiveMBs),
			figureOrNone(port.LatencyUS), result,
		})
	}
	p.Table([]string{"Host", "Interface", "Device", "Send (MB/s)", "Receive (MB/s)", "Latency (us)", "Result"}, rows)
	p.Blank()
}

func (t Traffic) pairs(p *Page, pairs []nettest.PairResult) {
	if len(pairs) == 0 {
		return
	}
	hosts := map[state.Rank]string{}
	for _, r := range t.Ranks {
		hosts[r.Rank] = r.Host
	}
	var rows [][]string
	for _, pair := range pairs {
		result := "ok"
		if !pair.OK {
			result = "failed: " + pair.Error
		} else if pair.Slow {
			result = "slow"
		}
		rows = append(rows, []string{
			fmt.Sprintf("%d (%s, %s)", pair.From, hosts[pair.From], pair.FromInterface),
			fmt.Sprintf("%d (%s, %s)", pair.To, hosts[pair.To], pair.ToInterface),
			figureOrNone(pair.BandwidthMBs), figureOrNone(pair.LatencyUS), string(pair.Address),
			strings.Join(pair.Transports, ","), result,
		})
	}
	p.Table([]string{"From", "To", "MB/s", "Latency (us)", "Address", "Transports", "Result"}, rows)
	p.Blank()
}
