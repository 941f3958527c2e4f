package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

func (d *diagnosis) result() nettest.Result {
	r := nettest.Result{
		Size: d.Options.Size, Findings: d.list(), Unjoined: d.Unjoined, Ranks: append([]nettest.Rank{}, d.Absent...),
		Ports: []nettest.PortResult{}, Pairs: make([]nettest.PairResult, 0, 2*len(d.links)), Interrupted: d.Interrupted,
	}
	var providers []string
	for h, host := range d.Hosts {
		for i := range d.ports[h] {
			if p := &d.ports[h][i]; p.takesPart {
				r.Ports, providers = append(r.Ports, p.result()), append(providers, p.Provider)
			}
		}
		for _, e := range host.Engines {
			if e.Selected {
				r.Ranks = append(r.Ranks, nettest.Rank{Rank: e.Rank, Host: host.Name, Interface: host.Ports[e.Ports[0]].Name()})
			}
		}
	}
	slices.Sort(providers)
	r.Provider = strings.Join(slices.Compact(providers), ",")
	for _, l := range d.links {
		pairs := &r.Pairs
		if slices.ContainsFunc(l.ends[:], func(e nettest.End) bool { return !e.Multirail && len(d.Engine(e).Ports) > 1 }) {
			pairs = &r.RailPairs
		}
		*pairs = append(*pairs, d.pairResult(l, 0), d.pairResult(l, 1))
	}
	byRanks := func(a, b nettest.PairResult) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) }
	slices.SortFunc(r.Pairs, byRanks)
	slices.SortStableFunc(r.RailPairs, byRanks)
	slices.SortFunc(r.Ranks, func(a, b nettest.Rank) int { return cmp.Compare(a.Rank, b.Rank) })
	r.Headline, r.LeftOut = d.headline(&r), leftOut(&r)
	r.Verdict = verdict(&r)
	return r
}

func (p *port) result() nettest.PortResult {
	r := nettest.PortResult{
		Host: p.host.Name, Interface: p.Interface, Device: p.Device, Rail: p.Rail, OK: p.cleared && !p.broken && !p.faulty(),
		SendMBs: p.speeds[sending].low, ReceiveMBs: p.speeds[receiving].low,
	}
	if p.verdict != nil {
		r.Code = p.verdict.Code
	}
	for _, l := range p.links {
		for _, m := range l.attempts {
			if us := m.Flows[l.side(p)].LatencyUS; l.symptom == healthy && us > 0 && (r.LatencyUS == 0 || us < r.LatencyUS) {
				r.LatencyUS = us
			}
		}
	}
	return r
}

// complaints say why a pair failed although its payloads arrived.
var complaints = map[symptom]string{
	wrongInterface: "the traffic used another interface than the planned one",
	loss:           "packets are lost",
	smallMTU:       "the path does not carry packets of the ports' MTU",
}

// pairResult gives the best attempt of a healthy link, and the telling one of any other.
func (d *diagnosis) pairResult(l *link, sender int) nettest.PairResult {
	m := l.shown
	for _, attempt := range l.attempts {
		t := attempt.Flows[sender].Best()
		if l.symptom == healthy && !attempt.Failure.Failed() && t != nil && t.MBs > m.Flows[sender].Best().MBs {
			m = attempt
		}
	}
	flow := &m.Flows[sender]
	r := nettest.PairResult{
		From: d.Engine(l.ends[sender]).Rank, To: d.Engine(l.ends[1-sender]).Rank,
		OK: l.symptom == healthy, Error: cmp.Or(m.Failure.Message, complaints[l.symptom]), Slow: l.slow[sender],
		LatencyUS: flow.LatencyUS, Address: nettest.Full, AddressBytes: flow.AddressBytes,
		FromInterface: l.ports[sender].Name(), ToInterface: l.ports[1-sender].Name(),
		LeftBy: d.carriers(m, sender, sending), ArrivedBy: d.carriers(m, sender, receiving),
	}
	if d.Local(l.ends) && flow.Sockets.Interface == "" { // shared memory has no counters
		r.LeftBy, r.ArrivedBy = nil, nil
	}
	r.Transports = transports(flow.Lanes, r.LeftBy, l.ports[sender].IsRDMA())
	if flow.NetOnly {
		r.Address = nettest.NetOnly
	}
	for _, t := range flow.Transfers {
		r.BandwidthMBs, r.Operations = max(r.BandwidthMBs, t.MBs), append(r.Operations, t.Operation)
	}
	if m.Failure.Kind == nettest.Crashed || m.Failure.Kind == nettest.HostLost {
		r.Lost = new(d.Engine(l.ends[m.Failure.Side]).Rank)
	}
	return r
}

// transports corrects the library's own lanes by what was observed.
func transports(lanes, carriers []string, rdma bool) []string {
	observed := []string{}
	for _, lane := range lanes {
		transport, device, _ := strings.Cut(lane, "/")
		carried := slices.ContainsFunc(carriers, func(name string) bool { return strings.HasPrefix(name+":", device+":") })
		switch {
		case len(carriers) == 0 || carried:
			observed = append(observed, lane)
		case !rdma && strings.HasPrefix(transport, "tcp"):
			observed = append(observed, transport+"/"+carriers[0])
		}
	}
	if len(observed) == 0 {
		return append(observed, lanes...)
	}
	return slices.Compact(observed)
}

func (d *diagnosis) headline(r *nettest.Result) string {
	tested := fmt.Sprintf("%s of %s", text.Count(len(r.Ports), "port"), text.Count(len(d.Hosts), "host"))
	errors, warnings := r.Count(finding.Error), r.Count(finding.Warning)
	leavesHost := func(l *link) bool { return !d.Local(l.ends) && l.ports[0].LinkLayer != host.Loopback }
	switch {
	case d.Interrupted:
		return fmt.Sprintf("INTERRUPTED: %s so far, in a test of %s that did not finish.",
			text.Count(errors, "fault"), tested)
	case errors > 0:
		return fmt.Sprintf("FAILED: %s in a test of %s.", text.Count(errors, "fault"), tested)
	case !slices.ContainsFunc(d.links, leavesHost):
		return "INCONCLUSIVE: no traffic left its host, so no fabric was tested."
	case d.unprobed:
		return fmt.Sprintf("INCONCLUSIVE: no fault was found on %s, but not everything could be judged, "+
			"such as packet loss and MTU.", tested)
	case r.Inconclusive():
		return fmt.Sprintf("INCONCLUSIVE: no fault was found on %s, but not everything could be judged.", tested)
	}
	passed := fmt.Sprintf("PASSED: all %s carry traffic both ways, on the right wire.", tested)
	if warnings > 0 {
		passed = fmt.Sprintf("PASSED with %s: %s carry traffic both ways.", text.Count(warnings, "warning"), tested)
	}
	if d.uneven {
		passed += " Not all hosts are on every rail."
	}
	if r.Findings.Has(nettest.CodeDuplicatesUnasked) {
		passed += " Duplicate addresses could not be ruled out."
	}
	return passed
}

// verdict is empty if all passed and nothing was left out.
func verdict(r *nettest.Result) []string {
	sentences := []string{}
	faults := filter(r.Findings, func(f finding.Finding) bool { return f.Severity != finding.Info })
	if len(faults)+len(r.Unjoined) > 0 || r.Interrupted {
		sentences = append(sentences, r.Headline)
	}
	for _, f := range faults {
		sentences = append(sentences, f.Hosts+": "+f.Message+".")
	}
	return append(sentences, r.LeftOut...)
}

// leftOut has a sentence for each reason that ranks or replicas took no part.
func leftOut(r *nettest.Result) []string {
	var sentences []string
	untested := filter(r.Ranks, func(rank nettest.Rank) bool { return rank.Untested != "" })
	for _, group := range groupBy(untested, func(rank nettest.Rank) string { return rank.Untested }) {
		var ranks []state.Rank
		var hosts []string
		for _, rank := range group {
			ranks, hosts = append(ranks, rank.Rank), append(hosts, rank.Host)
		}
		slices.Sort(hosts)
		noun := "rank"
		if len(ranks) > 1 {
			noun = "ranks"
		}
		sentences = append(sentences, fmt.Sprintf("Not tested: %s %v on %s (%s).",
			noun, state.NewRankSet(ranks...), hostlist.Fold(slices.Compact(hosts)), group[0].Untested))
	}
	if len(r.Unjoined) > 0 {
		sentences = append(sentences, fmt.Sprintf("Not tested: %s (a replica that has never joined the system).",
			hostlist.Fold(r.Unjoined)))
	}
	return sentences
}
