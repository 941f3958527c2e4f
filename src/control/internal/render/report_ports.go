package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const (
	// tableHosts is the most hosts whose ports are shown with their figures. More get a small square each.
	tableHosts = 32
	blockHosts = 32
	// shades is the number of colours from half of the usual bandwidth, or less, up to all of it.
	shades = 5
)

// portMap has a row for each host and a column for each rail.
type portMap struct {
	Columns []railColumn
	Hosts   []hostRow
	Blocks  [][]hostRow // the hosts in groups, if they are too many for a table
	Faulty  shortList[portCell]
	Usual   string // the median bandwidth of all ports
}

type railColumn struct {
	Rail                   int
	Ports, Passed          int
	Send, Receive, Latency string
}

type hostRow struct {
	Name  string
	Cells [][]portCell // by column; a host may have no port on a rail, or several
}

type portCell struct {
	nettest.PortResult
	Outcome       outcome
	Send, Receive direction
	Latency       string
}

// direction is empty if it was not measured.
type direction struct {
	Figure  string
	Percent int // of the fastest port
	Shade   int // from 1, the slowest
}

func newPortMap(ports []nettest.PortResult, findings finding.List) portMap {
	byRail := map[int][]nettest.PortResult{}
	var bandwidths []float64
	for _, port := range ports {
		byRail[port.Rail] = append(byRail[port.Rail], port)
		bandwidths = append(bandwidths, port.SendMBs, port.ReceiveMBs)
	}
	var m portMap
	rails := slices.Sorted(maps.Keys(byRail))
	for _, rail := range rails {
		m.Columns = append(m.Columns, newRailColumn(rail, byRail[rail]))
	}
	painter := newPainter(measured(bandwidths), findings)
	m.Usual = figure(painter.usual)

	sorted := slices.Clone(ports)
	slices.SortStableFunc(sorted, func(a, b nettest.PortResult) int {
		return cmp.Or(text.CompareNames(a.Host, b.Host), cmp.Compare(a.Rail, b.Rail))
	})
	for _, port := range sorted {
		if len(m.Hosts) == 0 || m.Hosts[len(m.Hosts)-1].Name != port.Host {
			m.Hosts = append(m.Hosts, hostRow{port.Host, make([][]portCell, len(rails))})
		}
		cell := painter.cell(port)
		cells, column := m.Hosts[len(m.Hosts)-1].Cells, slices.Index(rails, port.Rail)
		cells[column] = append(cells[column], cell)
		if cell.Outcome != passed {
			m.Faulty.add(cell)
		}
	}
	if len(m.Hosts) > tableHosts {
		m.Blocks = slices.Collect(slices.Chunk(m.Hosts, blockHosts))
	}
	return m
}

// measured sorts figures, and drops the zeros that stand for none.
func measured(figures []float64) []float64 {
	slices.Sort(figures)
	return slices.DeleteFunc(figures, func(value float64) bool { return value <= 0 })
}

func newRailColumn(rail int, ports []nettest.PortResult) railColumn {
	column := railColumn{Rail: rail, Ports: len(ports)}
	var send, receive, latency []float64
	for _, port := range ports {
		if port.OK {
			column.Passed++
		}
		send = append(send, port.SendMBs)
		receive = append(receive, port.ReceiveMBs)
		latency = append(latency, port.LatencyUS)
	}
	column.Send = medianAndRange(measured(send))
	column.Receive = medianAndRange(measured(receive))
	column.Latency = medianAndRange(measured(latency))
	return column
}

func medianAndRange(sorted []float64) string {
	if len(sorted) == 0 {
		return "not measured"
	}
	return fmt.Sprintf("%s (%s–%s)", figure(sorted[len(sorted)/2]), figure(sorted[0]), figure(sorted[len(sorted)-1]))
}

// painter gives each port its colours. Whether a port is faulty was decided by the diagnosis.
type painter struct {
	usual, fastest float64
	errorCodes     map[finding.Code]bool
}

func newPainter(sortedBandwidths []float64, findings finding.List) painter {
	p := painter{errorCodes: map[finding.Code]bool{}}
	if count := len(sortedBandwidths); count > 0 {
		p.usual, p.fastest = sortedBandwidths[count/2], sortedBandwidths[count-1]
	}
	for _, f := range findings {
		if f.Severity == finding.Error {
			p.errorCodes[f.Code] = true
		}
	}
	return p
}

func (p painter) cell(port nettest.PortResult) portCell {
	cell := portCell{PortResult: port, Send: p.direction(port.SendMBs), Receive: p.direction(port.ReceiveMBs)}
	if port.LatencyUS > 0 {
		cell.Latency = figure(port.LatencyUS)
	}
	switch {
	case !port.OK && p.errorCodes[port.Code]:
		cell.Outcome = failed
	case port.Code != "":
		cell.Outcome = warned
	case port.OK:
		cell.Outcome = passed
	default:
		cell.Outcome = untested
	}
	return cell
}

func (p painter) direction(bandwidth float64) direction {
	if bandwidth <= 0 {
		return direction{}
	}
	shade := int((bandwidth/p.usual-0.5)*2*shades) + 1
	return direction{figure(bandwidth), int(100 * bandwidth / p.fastest), min(max(shade, 1), shades)}
}

// Label names the first and the last host of a block.
func (portMap) Label(block []hostRow) string {
	if len(block) == 1 {
		return block[0].Name
	}
	return block[0].Name + " – " + block[len(block)-1].Name
}
