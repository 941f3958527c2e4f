package diagnose

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// Healthy links retransmit a little. More than this share of a pair's own packets, and at least so many, is too much.
const (
	retransmitLimit = 0.02
	fewRetransmits  = 5
)

// retransmitShare is 0 if the share is within the limit, or if other traffic explains it.
func (d *diagnosis) retransmitShare(m *nettest.Measurement) (share float64, sender int) {
	for side := range m.Ends {
		packets, again := d.retransmits(m, side)
		own := float64(again) / float64(max(packets, 1))
		if again >= fewRetransmits && own > max(retransmitLimit, share) && !d.congested(m) {
			share, sender = own, side
		}
	}
	return share, sender
}

// retransmitting lists the links on which every attempt retransmitted too much.
func (d *diagnosis) retransmitting() []*link {
	within := func(m *nettest.Measurement) bool {
		share, _ := d.retransmitShare(m)
		return share == 0
	}
	return filter(d.links, func(l *link) bool {
		return l.kind == onRail && l.symptom == healthy && !slices.ContainsFunc(l.attempts, within)
	})
}

func (l *link) measuredAlone() bool {
	return slices.ContainsFunc(l.attempts, func(m *nettest.Measurement) bool { return m.Alone })
}

func (d *diagnosis) judgeRetransmissions() {
	suspect := d.retransmitting()
	confirmed := filter(suspect, func(l *link) bool {
		return l.measuredAlone() && !l.ports[0].faulty() && !l.ports[1].faulty()
	})
	isSuspect := map[*link]bool{}
	for _, l := range suspect {
		isSuspect[l] = true
	}
	cleared := func(p *port) bool {
		return slices.ContainsFunc(p.links, func(l *link) bool { return l.symptom == healthy && !isSuspect[l] })
	}
	for _, c := range blame(confirmed, cleared) {
		l := c.links[0]
		share, sender := d.retransmitShare(l.shown)
		d.add(finding.New(finding.Warning, check.CodeErrors,
			"too many packets are sent again %s, also when nothing else runs: %.1f%% from %v to %v",
			c.where(), 100*share, l.ports[sender], l.ports[1-sender]).
			WithFix("read the drop and error counters of the switch ports, and check their flow control"), c.ports...)
	}
}

func (d *diagnosis) judgeErrorCounters() {
	for p := range d.eachPort {
		var rises []string
		severity := finding.Warning
		for _, excess := range p.Errors.Judge() {
			if excess.Kind == counters.Retransmissions { // those are judged against the test's own packets
				continue
			}
			rises = append(rises, excess.String())
			if excess.Fatal {
				severity = finding.Error
			}
		}
		if len(rises) > 0 && !p.faulty() {
			d.add(finding.New(severity, check.CodeErrors,
				"%s counted errors during the test: %s", p.Name(), listed(rises)).
				WithFix("reseat or replace its cable and transceivers, and read the error counters of its switch port"), p)
		}
	}
}
