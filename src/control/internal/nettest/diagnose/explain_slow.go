package diagnose

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

func (d *diagnosis) judgeSpeed() {
	ports, suspects := d.allSuspects()
	proved := filter(suspects, func(s *suspect) bool { return s.scope == ofAll && s.confirmed() })
	confirmed := filter(suspects, func(s *suspect) bool { return s.confirmed() || slices.ContainsFunc(proved, s.sameAs) })
	if d.Options.Size < floorSize {
		confirmed = filter(confirmed, func(s *suspect) bool { return s.limit.source != byLinkRate })
	}
	for _, s := range confirmed {
		for _, sample := range s.samples {
			sample.link.slow[sample.sender] = true
		}
	}
	inScope := func(want scope) []*suspect {
		return filter(confirmed, func(s *suspect) bool { return s.scope == want })
	}
	d.explainSlowRails(inScope(ofAll), len(ports))
	for _, ofHost := range groupBy(inScope(ofPorts), func(s *suspect) *nettest.Host { return s.ports[0].host }) {
		d.explainSlowPorts(ofHost)
	}
	if paths := inScope(ofPaths); len(paths) > 0 {
		d.explainSlowPaths(paths)
	}
	d.explainUnsure(ports, suspects)
	d.explainOddRates(ports)
	if len(d.Options.Baseline) > 0 {
		d.explainMissingBaseline(ports)
	}
}

// sameAs tells whether s is a rail with the figure and the limit of another. The proof of one then holds for both, so
// that it is not left to a busy CPU which of two equal rails is blamed.
func (s *suspect) sameAs(rail *suspect) bool {
	near := func(a, b float64) bool { return min(a, b) >= slowShare*max(a, b) }
	return s.scope == ofAll && s.limit.source == rail.limit.source &&
		near(s.limit.mbs, rail.limit.mbs) && near(s.low, rail.low)
}

func (l limit) String() string {
	switch l.source {
	case byBaseline:
		return "where the baseline has " + rate(l.reference)
	case byFlag:
		return "where --min-bandwidth asks for " + rate(l.reference)
	case byLinkRate:
		return "where the link rate is " + rate(l.reference)
	}
	return "where equal ports reach " + rate(l.reference)
}

// explainSlowRails gives one finding for the whole fabric, or one for each rail if others are fast.
func (d *diagnosis) explainSlowRails(rails []*suspect, judged int) {
	var all []*port
	for _, s := range rails {
		all = append(all, s.ports...)
	}
	relative := slices.ContainsFunc(rails, func(s *suspect) bool { return s.limit.source == byEquals })
	if len(rails) > 0 && len(all) == judged && !relative {
		best, subject := rails[len(rails)-1], "all ports are slow: the best reaches"
		if judged == 2 {
			subject = "the only pair is slow: it reaches"
		}
		if oneWay := d.oneWay(best); oneWay != "" {
			subject = "the only pair is slow " + oneWay + ": it reaches"
		}
		d.add(fault(nettest.CodeFabricSlow, "%s %s, %v", subject, rate(best.low), best.limit).
			WithFix("look for what the hosts share: a rate limit or slow uplink in the switches, a traffic class without "+
				"bandwidth, or a shaper on the hosts; if this speed is expected, set --min-bandwidth below it"), all...)
		return
	}
	for _, s := range rails {
		if oneWay := d.oneWay(s); oneWay != "" {
			d.add(fault(nettest.CodeLinkSlow, "traffic %s reaches only %s, %v", oneWay, rate(s.low), s.limit).
				WithFix("check both ports, their cables and their switch ports; a third host would show which end it is"),
				s.ports...)
			continue
		}
		d.add(fault(nettest.CodeLinkSlow, "the whole rail of %s is slow: its best port reaches %s, %v",
			d.railName(s.ports[0].Rail), rate(s.low), s.limit).
			WithFix("check this rail's switches and their uplinks, and the PCIe slots of its cards"), s.ports...)
	}
}

// oneWay names the direction if a suspect is one pair that is slow in only one.
func (d *diagnosis) oneWay(s *suspect) string {
	if len(s.ports) != 2 || len(s.samples) == 0 {
		return ""
	}
	first := s.samples[0]
	if slices.ContainsFunc(s.samples, func(other sample) bool { return other.sender != first.sender }) {
		return ""
	}
	return fmt.Sprintf("from %v to %v", first.link.ports[first.sender], first.link.ports[1-first.sender])
}

// explainSlowPorts gives one finding for each slow port of a host, or one for the host if all its ports are slow.
func (d *diagnosis) explainSlowPorts(suspects []*suspect) {
	byPort := groupBy(suspects, func(s *suspect) *port { return s.ports[0] })
	if worst := suspects[0]; len(byPort) > 1 && len(byPort) == len(worst.ports[0].host.Ports) {
		var ports []*port
		for _, ofPort := range byPort {
			ports = append(ports, ofPort[0].ports[0])
		}
		d.add(fault(nettest.CodeLinkSlow, "all of the host's ports are slow: %s", slowness(byPort[0])).
			WithFix("look at what they share: the PCIe link (daos_server network check), the CPUs' power settings, "+
				"or a shaper on the host"), ports...)
		return
	}
	for _, ofPort := range byPort {
		p := ofPort[0].ports[0]
		f := fault(nettest.CodeLinkSlow, "%s", slowness(ofPort)).
			WithFix("check its cable, the speed and any rate limit of its switch port, and its PCIe link: %s", linkCommand(p))
		if p.oddMTU != nil {
			f.Message, f.Fix = f.Message+"; its "+p.oddMTU.Message, p.oddMTU.Fix
		}
		d.add(d.asLoss(f, ofPort[0]), p)
	}
}

// slowness describes the one or two slow directions of a port.
func slowness(suspects []*suspect) string {
	var figures []string
	for _, dir := range [2]direction{sending, receiving} {
		for _, s := range suspects {
			if s.dir == dir {
				figure := [2]string{"sends", "receives"}[dir] + " only " + rate(s.low)
				if s.operation != "" {
					figure += " with " + string(s.operation) + "s"
				}
				figures = append(figures, figure)
			}
		}
	}
	return fmt.Sprintf("%s %s, %v", suspects[0].ports[0].Name(), listed(figures), suspects[0].limit)
}

// asLoss names loss as the cause of a slow port if it retransmits much and no probe could tell loss from a full queue.
func (d *diagnosis) asLoss(f finding.Finding, s *suspect) finding.Finding {
	least := 1.0
	for _, sample := range s.samples {
		for _, m := range sample.link.attempts {
			packets, again := d.retransmits(m, sample.sender)
			if m.Paths[sample.sender].Received > 0 {
				return f
			}
			least = min(least, float64(again)/float64(max(packets, 1)))
		}
	}
	if least <= retransmitLimit {
		return f
	}
	return fault(nettest.CodeLoss,
		"%s, and at least %.1f%% of those packets are lost and sent again", f.Message, 100*least).
		WithFix("reseat or replace its cable and transceivers, and read the drop counters of its switch port")
}

func (d *diagnosis) explainSlowPaths(paths []*suspect) {
	var ports []*port
	for _, s := range paths {
		ports = append(ports, s.ports...)
	}
	worst := paths[0]
	f := fault(nettest.CodeLinkSlow,
		"traffic from %v to %v reaches only %s, %v, although both ports are fast with other peers",
		worst.ports[0], worst.ports[1], rate(worst.low), worst.limit).
		WithFix("check the links between their switches")
	if worst.samples[0].link.kind == multirail {
		f.Message = "with all rails open, " + f.Message
		f.Fix = "check the links between the rails' switches, and the UCX variables in env_vars"
	}
	if len(paths) > 1 {
		f.Message += fmt.Sprintf("; %d such paths were confirmed", len(paths))
	}
	shared := filter(worst.ports, func(p *port) bool {
		elsewhere := func(s *suspect) bool { return s.ports[0].host != p.host && s.ports[1].host != p.host }
		return !slices.ContainsFunc(paths, elsewhere)
	})
	if len(shared) == 1 { // the paths lead to one host from several
		ports = filter(ports, func(p *port) bool { return p.host == shared[0].host })
	}
	d.add(f, ports...)
}

// explainUnsure names the ports that could be neither blamed nor cleared.
func (d *diagnosis) explainUnsure(ports []*port, suspects []*suspect) {
	unsure := func(samples []sample, ports ...*port) {
		ports = filter(ports, func(p *port) bool { return !p.faulty() })
		switch {
		case len(ports) == 0:
		case d.Options.Size < floorSize:
			d.fold(doubt("payloads of %d bytes are too small to judge the bandwidth", d.Options.Size).
				WithFix("leave --size at 1MiB"), ports...)
		case slices.ContainsFunc(samples, func(s sample) bool { return s.crowded }):
			d.fold(doubt("the bandwidth could not be judged, because other traffic shared the links").
				WithFix("run the test again when the fabric is quiet"), ports...)
		case ports[0].speeds[sending].equals.hindered,
			slices.ContainsFunc(samples, func(s sample) bool { return s.high > s.low }):
			d.fold(doubt("the bandwidth could not be judged, because the endpoints were short of CPU").
				WithFix("run the test again when the hosts are idle"), ports...)
		default:
			d.fold(doubt("the bandwidth looked low, but that could not be confirmed").
				WithFix("run the test again on these hosts alone, with a longer --duration"), ports...)
		}
	}
	for _, s := range suspects {
		// A slow path between fast ports, seen only beside other pairs, is what a shared uplink looks like.
		if alone, _ := s.proofs(); s.scope != ofPaths || alone > 0 && !s.confirmed() {
			unsure(s.samples, s.ports...)
		}
	}
	// If its equals were hindered, a port that keeps up with them may still be slow.
	for _, p := range ports {
		for dir := range p.speeds {
			if own := &p.speeds[dir]; p.verdict == nil && own.low < slowShare*own.equals.high {
				unsure(own.samples, p)
			}
		}
	}
}

// explainOddRates names the ports that a link rate of their own keeps from being held against the rest of their rail.
func (d *diagnosis) explainOddRates(ports []*port) {
	known := filter(ports, func(p *port) bool { return p.isWire() && p.RateMBs > 0 })
	for _, rail := range groupBy(known, func(p *port) int { return p.Rail }) {
		usual := commonest(rail, func(p *port) float64 { return p.RateMBs })
		for _, p := range rail {
			if !p.faulty() && (p.RateMBs < usual || !p.metItsRate()) {
				d.fold(doubt("%s has a link rate of %g Gb/s, unlike its peers, so it could not be held against them",
					p.Name(), p.RateMBs*8/1000).
					WithFix("unless that is meant, check the cable and the switch port of the slower link: %s", linkCommand(p)), p)
			}
		}
	}
}

func (d *diagnosis) explainMissingBaseline(ports []*port) {
	baseline := d.baseline()
	for _, p := range ports {
		if earlier := baseline(p); earlier.SendMBs <= 0 || earlier.ReceiveMBs <= 0 {
			d.fold(doubt("the baseline has no figures for some ports, so they were only held against their equals").
				WithFix("make a new baseline: dmg -j network test > baseline.json"), p)
		}
	}
}
