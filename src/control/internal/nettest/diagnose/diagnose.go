// Package diagnose says what the measurements of a network test mean, and what to measure next where they leave a
// doubt. It is pure: the same record always gives the same result.
//
// A pair shows a symptom, but not which end has it. A port that works with any peer is cleared, so a port is blamed
// only if it shows the symptom with peers that are cleared, or if its own host holds the evidence.
package diagnose

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/schedule"
)

// diagnosis is a record with its measurements sorted by port.
type diagnosis struct {
	*nettest.Record
	ports  [][]port  // by host and index
	rails  [][]*port // those that take part
	links  []*link   // in the order of their first measurement
	byEnds map[[2]nettest.End]*link

	findings []report
	folded   map[finding.Finding]int // the index of each finding that further ports can join
	unprobed bool                    // a finding says that loss and MTU were not judged
	uneven   bool                    // a finding says that a host lacks a rail
}

// port is what is known of one port.
type port struct {
	*nettest.Port
	host      *nettest.Host
	end       nettest.End
	takesPart bool
	counted   string                 // the device whose counters see its traffic
	links     []*link                // to ports of its rail on other hosts
	knocks    []*nettest.Measurement // at the engines on it

	cleared bool // one of its links is healthy
	broken  bool // a finding says that traffic does not pass as it should
	verdict *finding.Finding
	speeds  [2]speed // sending and receiving

	oddMTU      *finding.Finding // if its MTU is not that of its rail
	swappedWith *port            // whose cable it may have
}

// link is every measurement of one pair.
type link struct {
	ends     [2]nettest.End
	ports    [2]*port
	kind     linkKind
	attempts []*nettest.Measurement

	symptom symptom
	shown   *nettest.Measurement // the attempt that has the symptom
	slow    [2]bool              // from that end
}

type linkKind int

const (
	onRail      linkKind = iota // two ports alone, on one rail
	acrossRails                 // two ports alone
	multirail                   // engines with all their rails
	withinHost
)

// other is the end that is not p.
func (l *link) other(p *port) *port { return l.ports[1-l.side(p)] }

func (l *link) side(p *port) int {
	if l.ports[0] == p {
		return 0
	}
	return 1
}

// report is a finding with the ports that it names.
type report struct {
	finding.Finding
	ports []*port
	hosts []string // besides those of the ports
}

func newDiagnosis(r *nettest.Record) *diagnosis {
	d := &diagnosis{
		Record: r, ports: make([][]port, len(r.Hosts)), byEnds: make(map[[2]nettest.End]*link, len(r.Measurements)),
		folded: map[finding.Finding]int{},
	}
	for h := range r.Hosts {
		d.ports[h] = make([]port, len(r.Hosts[h].Ports))
		for p := range d.ports[h] {
			own := &r.Hosts[h].Ports[p]
			d.ports[h][p] = port{Port: own, host: &r.Hosts[h], counted: cmp.Or(own.RDMA.String(), own.Interface)}
		}
	}
	for _, ends := range schedule.Rails(r) {
		var rail []*port
		for _, end := range ends {
			p := d.port(end)
			p.end, p.takesPart = end, true
			rail = append(rail, p)
		}
		d.rails = append(d.rails, rail)
	}
	d.compareMTUs()
	for i := range r.Measurements {
		d.file(&r.Measurements[i])
	}
	for _, l := range d.links {
		l.symptom, l.shown = d.symptomOfLink(l)
	}
	d.extendLoss()
	for _, l := range d.links {
		// Two servers of one host can talk without any wire.
		onWire := !d.Local(l.ends) || l.ports[0].LinkLayer == host.Loopback
		if l.kind == onRail && l.symptom == healthy && onWire {
			l.ports[0].cleared, l.ports[1].cleared = true, true
		}
	}
	return d
}

func (d *diagnosis) port(end nettest.End) *port { return &d.ports[end.Host][end.Port] }

func (d *diagnosis) file(m *nettest.Measurement) {
	a, b := d.port(m.Ends[0]), d.port(m.Ends[1])
	if m.Purpose == nettest.TestListener {
		b.knocks = append(b.knocks, m)
		return
	}
	l := d.byEnds[m.Ends]
	if l == nil {
		l = &link{ends: m.Ends, ports: [2]*port{a, b}}
		switch {
		case a.host == b.host:
			l.kind = withinHost
		case m.Ends[0].Multirail || m.Ends[1].Multirail:
			l.kind = multirail
		case a.Rail != b.Rail:
			l.kind = acrossRails
		default:
			a.links, b.links = append(a.links, l), append(b.links, l)
		}
		d.byEnds[m.Ends], d.links = l, append(d.links, l)
	}
	l.attempts = append(l.attempts, m)
}

// between is the link of two ports of one rail, or nil.
func (d *diagnosis) between(a, b *port) *link {
	return cmp.Or(d.byEnds[[2]nettest.End{a.end, b.end}], d.byEnds[[2]nettest.End{b.end, a.end}])
}

// pairOf keeps the ends in the order of earlier attempts, so that they count as one link.
func (d *diagnosis) pairOf(a, b *port) nettest.Pair {
	if l := d.between(a, b); l != nil {
		return nettest.Pair{Ends: l.ends}
	}
	return nettest.Pair{Ends: [2]nettest.End{a.end, b.end}}
}

// eachPort visits the ports that take part, rail by rail.
func (d *diagnosis) eachPort(yield func(*port) bool) {
	for _, rail := range d.rails {
		for _, p := range rail {
			if !yield(p) {
				return
			}
		}
	}
}

// add records a finding about some ports.
func (d *diagnosis) add(f finding.Finding, ports ...*port) {
	d.findings = append(d.findings, report{Finding: f, ports: ports})
	mark(f, ports)
}

// fold is add for a cause that many hosts can share, such as a setting. Equal findings become one.
func (d *diagnosis) fold(f finding.Finding, ports ...*port) {
	i, known := d.folded[f]
	if !known {
		d.folded[f] = len(d.findings)
		d.add(f, ports...)
		return
	}
	d.findings[i].ports = append(d.findings[i].ports, ports...)
	mark(f, ports)
}

// foldHost is fold for a whole host.
func (d *diagnosis) foldHost(f finding.Finding, name string) {
	d.fold(f)
	r := &d.findings[d.folded[f]]
	r.hosts = append(r.hosts, name)
}

func mark(f finding.Finding, ports []*port) {
	for _, p := range ports {
		if p.verdict == nil || p.verdict.Severity != finding.Error && f.Severity == finding.Error {
			p.verdict = &f
		}
	}
}

// faulty tells whether an error already names the port.
func (p *port) faulty() bool { return p.verdict != nil && p.verdict.Severity == finding.Error }

// Judge gives the result of a test.
func Judge(r *nettest.Record) nettest.Result {
	d := newDiagnosis(r)
	d.judgeHosts()
	d.judgeMissingPorts()
	d.judgePorts()
	d.judgeListeners()
	d.judgeEngines()
	d.judgeSpeed()
	d.judgeIdleRails()
	d.judgeRetransmissions()
	d.judgeErrorCounters()
	if !r.Interrupted { // otherwise the headline says that anything may be open
		d.judgeDoubts()
	}
	d.judgeOddMTUs()
	return d.result()
}

// list names each finding's hosts and interface, and puts the errors first.
func (d *diagnosis) list() finding.List {
	findings := finding.List{}
	for _, r := range d.findings {
		hosts := r.hosts
		for _, p := range r.ports {
			hosts = append(hosts, p.host.Name)
		}
		slices.Sort(hosts)
		r.Hosts = hostlist.Fold(slices.Compact(hosts))
		if names := interfaceNames(r.ports); len(names) == 1 && r.Interface == "" {
			r.Interface = names[0]
		}
		findings = append(findings, r.Finding)
	}
	findings.SortBySeverity()
	return findings
}
