package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// judgeEngines explains the pairs that cross rails, use several, or stay within a host.
func (d *diagnosis) judgeEngines() {
	links := d.judgeEvidence(d.symptomatic(acrossRails, multirail, withinHost))
	if isolated := d.isolatedRails(); len(isolated) > 0 && !d.Interrupted {
		d.explainIsolated(isolated)
		links = filter(links, func(l *link) bool {
			explained := l.kind == multirail || slices.Contains(isolated, railsOf(l))
			return !explained || !l.symptom.failing()
		})
	}
	cleared := map[*port]bool{}
	for _, l := range d.links {
		if l.symptom == healthy && (l.kind == acrossRails || l.kind == multirail) {
			cleared[l.ports[0]], cleared[l.ports[1]] = true, true
		}
	}
	remote := filter(links, func(l *link) bool { return l.kind != withinHost })
	for _, c := range blame(remote, func(p *port) bool { return cleared[p] }) {
		d.explain(c)
	}
	for _, l := range links {
		if l.kind == withinHost && !l.ports[0].broken && !l.ports[1].broken {
			d.explainLocal(l)
		}
	}
}

func railsOf(l *link) [2]int {
	a, b := l.ports[0].Rail, l.ports[1].Rail
	return [2]int{min(a, b), max(a, b)}
}

// isolatedRails lists the pairs of rails between which every pair that was tried has failed.
func (d *diagnosis) isolatedRails() [][2]int {
	tried := filter(d.links, func(l *link) bool {
		return l.kind == acrossRails && l.symptom != unjudged && !l.ports[0].broken && !l.ports[1].broken
	})
	var isolated [][2]int
	for _, links := range groupBy(tried, railsOf) {
		if !slices.ContainsFunc(links, func(l *link) bool { return !l.symptom.failing() }) {
			isolated = append(isolated, railsOf(links[0]))
		}
	}
	return isolated
}

func (d *diagnosis) explainIsolated(isolated [][2]int) {
	var names []string
	for _, rails := range isolated {
		names = append(names, d.railName(rails[0])+" to "+d.railName(rails[1]))
	}
	l := d.links[slices.IndexFunc(d.links, func(l *link) bool {
		return l.kind == acrossRails && railsOf(l) == isolated[0] && l.symptom.failing()
	})]
	f := fault(nettest.CodeRailsIsolated, "each rail works, but no pair across rails does (%s)", listed(names)).
		WithFix("connect or route the rails to each other; if they are meant to be apart, pass --isolated-rails " +
			"or set fabric.isolated_rails: true")
	if l.symptom == libraryOnly && !l.ports[0].IsRDMA() {
		f.Message += fmt.Sprintf(": the network carries plain TCP between them, but %s cannot work on this layout (%s)",
			l.ports[0].Provider, l.shown.Failure.Message)
		f.Fix = "use another provider or library version; if the rails are meant to be apart, pass --isolated-rails"
	}
	if strict := l.droppedAsStray(); strict != nil {
		f.Message += ": " + strictCause
		f.Fix = "on each host: " + loosen(strict) + "; if the rails are meant to be apart, pass --isolated-rails"
	}
	if len(d.Engine(l.ends[0]).Ports) > 1 {
		f.Message += ", so they are separate planes, which the engines take for rails of one fabric"
		f.Fix = "name the ports of one plane in fabric.rails, or set fabric.multirail: false; " +
			"engines on different planes then need --isolated-rails"
	}
	d.add(f)
	report := &d.findings[len(d.findings)-1]
	for p := range d.eachPort {
		report.hosts = append(report.hosts, p.host.Name) // no port is at fault
	}
}

const strictCause = "rp_filter is 1, and drops their packets because the answers would leave by another interface"

// droppedAsStray is an end of a failed pair across rails whose host must drop the other end's packets, or nil.
// It does if they come in on one rail while its route back is by another.
func (l *link) droppedAsStray() *port {
	for side, p := range l.ports {
		there, back := l.shown.Paths[1-side], l.shown.Paths[side]
		if there.Received > 0 || there.Gateway != "" {
			continue
		}
		sentOn, known := railOf(l.ports[1-side].host, there.Interface)
		for _, in := range p.host.Ports {
			if known && in.Rail == sentOn && in.StrictPath && back.Interface != in.Interface {
				return p
			}
		}
	}
	return nil
}

func railOf(h *nettest.Host, iface string) (rail int, known bool) {
	i := slices.IndexFunc(h.Ports, func(p nettest.Port) bool { return p.Interface == iface })
	if i < 0 {
		return 0, false
	}
	return h.Ports[i].Rail, true
}

// loosen sets rp_filter to loose on the fabric interfaces of p's host.
func loosen(p *port) string {
	words := []string{"sysctl", "-w"}
	for _, own := range p.host.Ports {
		words = append(words, text.Shell("net/ipv4/conf/"+own.Interface+"/rp_filter=2"))
	}
	return strings.Join(words, " ")
}

func (d *diagnosis) explainLocal(l *link) {
	d.fold(fault(nettest.CodeEndpointFailed, "%s does not work between two engines of one host, on %s: %s",
		l.ports[0].Provider, listed(interfaceNames(l.ports[:])), l.shown.Failure.Message).
		WithFix("dmg network check judges the sysctls that this needs; if they are right, try another provider"),
		l.ports[:]...)
}

// spreadSize is the least payload that UCX is sure to spread over rails.
const spreadSize = 512 << 10

// judgeIdleRails looks at the puts and gets that each multirail engine started, because its settings steer those.
func (d *diagnosis) judgeIdleRails() {
	type use struct{ could, did bool }
	uses := map[nettest.End]use{} // with the engine, and the rail as its Port
	for _, l := range d.links {
		for side, end := range l.ends {
			if l.kind != multirail || l.symptom != healthy || !end.Multirail || !d.Engine(end).Spreads || d.Local(l.ends) {
				continue
			}
			for _, index := range d.Engine(end).Ports {
				rail, p := nettest.End{Host: end.Host, Engine: end.Engine, Port: index}, &d.ports[end.Host][index]
				could, did := d.railUse(l, side, p)
				uses[rail] = use{uses[rail].could || could, uses[rail].did || did}
			}
		}
	}
	for p := range d.eachPort {
		for e, engine := range p.host.Engines {
			u := uses[nettest.End{Host: p.end.Host, Engine: e, Port: p.end.Port}]
			switch {
			case !u.could || u.did || !p.cleared || p.faulty():
			case d.Options.Size < spreadSize:
				d.fold(doubt("payloads of %d bytes are too small to show whether engines use all their rails", d.Options.Size).
					WithFix("leave --size at 1MiB"), p)
			default:
				d.fold(fault(nettest.CodeRailIdle, "%s (%s) works alone, but carried none of the puts and gets of engine %d",
					p.Name(), p.Device, engine.Index).
					WithFix("remove what limits the rails (such as UCX_MAX_RMA_RAILS or D_DOMAIN) from env_vars and ucx.conf; "+
						"if the rail is not meant to be used, leave it out of fabric.rails"), p)
			}
		}
	}
}

// railUse tells whether one end of a link could have used a rail and was seen to use some, and whether it used p.
func (d *diagnosis) railUse(l *link, side int, p *port) (could, did bool) {
	peer := l.ends[1-side]
	sameRail := func(i int) bool { return d.ports[peer.Host][i].Rail == p.Rail }
	peerHasRail := slices.ContainsFunc(d.Engine(peer).Ports, sameRail)
	if !peerHasRail || len(d.carriers(l.shown, side, sending)) == 0 {
		return false, false
	}
	// An engine cannot use a rail that its peer has not opened.
	if d.Engine(peer).OneDevice && !d.Engine(l.ends[side]).OneDevice {
		return false, false
	}
	// Other programs' traffic on the port must not hide that the library has no lane there.
	if !usesDevice(l.shown.Flows[side].Lanes, p) {
		return true, false
	}
	for sender, flow := range l.shown.Flows {
		for i, t := range flow.Transfers {
			puts := t.Operation == nettest.Put && sender == side && carriedShare(&flow.Transfers[i], p, sending)
			gets := t.Operation == nettest.Get && sender != side && carriedShare(&flow.Transfers[i], p, receiving)
			did = did || puts || gets
		}
	}
	return true, did
}
