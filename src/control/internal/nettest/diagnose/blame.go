package diagnose

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// scope is how far a fault could be narrowed down.
type scope int

const (
	ofPorts scope = iota // one port, or several of one host
	ofPaths              // pairs whose ports both work with other peers
	ofAll                // pairs of which no port works with any peer
)

// culprit is the ports that one cause lies with, and the links that show it.
type culprit struct {
	scope   scope
	symptom symptom
	ports   []*port
	links   []*link
}

// example is a link that has the culprit's symptom.
func (c culprit) example() *link {
	return c.links[slices.IndexFunc(c.links, func(l *link) bool { return l.symptom == c.symptom })]
}

func newCulprit(s scope, ports []*port, links []*link) culprit {
	c := culprit{scope: s, ports: ports, links: links}
	for _, l := range links {
		c.symptom = max(c.symptom, l.symptom)
	}
	return c
}

// blame finds the fewest ports that explain the links. A port that is already broken explains all of its own.
func blame(links []*link, cleared func(*port) bool) []culprit {
	var suspects []*port
	var paths, unsettled []*link
	against := map[*port][]*link{}
	accuse := func(p *port, l *link) {
		if against[p] == nil {
			suspects = append(suspects, p)
		}
		against[p] = append(against[p], l)
	}
	for _, l := range links {
		a, b := l.ports[0], l.ports[1]
		switch {
		case a.broken || b.broken:
		case !cleared(a) && !cleared(b):
			unsettled = append(unsettled, l)
		case !cleared(a):
			accuse(a, l)
		case !cleared(b):
			accuse(b, l)
		default:
			paths = append(paths, l)
		}
	}
	var culprits []culprit
	for _, p := range suspects {
		culprits = append(culprits, newCulprit(ofPorts, []*port{p}, against[p]))
	}
	unexplained := func(l *link) bool { return against[l.ports[0]] == nil && against[l.ports[1]] == nil }
	culprits = append(culprits, byCommonEnd(ofAll, filter(unsettled, unexplained))...)
	return mergeByHost(append(culprits, byCommonEnd(ofPaths, paths)...))
}

// byCommonEnd groups links by rail and symptom. If those of a group all lead to one host from several, it is the cause.
func byCommonEnd(s scope, links []*link) []culprit {
	type key struct {
		rail    int
		symptom symptom
	}
	var culprits []culprit
	for _, group := range groupBy(links, func(l *link) key {
		if l.kind != onRail {
			return key{-1, l.symptom}
		}
		return key{l.ports[0].Rail, l.symptom}
	}) {
		ports := portsOf(group)
		common := filter(group[0].ports[:], func(p *port) bool {
			elsewhere := func(l *link) bool { return l.ports[0].host != p.host && l.ports[1].host != p.host }
			return !slices.ContainsFunc(group, elsewhere)
		})
		if len(common) == 1 {
			ports = filter(ports, func(p *port) bool { return p.host == common[0].host })
			culprits = append(culprits, newCulprit(ofPorts, ports, group))
		} else {
			culprits = append(culprits, newCulprit(s, ports, group))
		}
	}
	return culprits
}

// mergeByHost makes one culprit of the ports of a host that have one symptom, and one of whole rails that do.
func mergeByHost(culprits []culprit) []culprit {
	type key struct {
		host    *nettest.Host
		scope   scope
		symptom symptom
		path    *link
	}
	var merged []culprit
	for _, group := range groupBy(culprits, func(c culprit) key {
		k := key{scope: c.scope, symptom: c.symptom}
		switch c.scope {
		case ofPorts:
			k.host = c.ports[0].host
		case ofPaths:
			k.path = c.links[0]
		}
		return k
	}) {
		all := group[0]
		for _, c := range group[1:] {
			all.ports, all.links = append(all.ports, c.ports...), append(all.links, c.links...)
		}
		merged = append(merged, all)
	}
	return merged
}

func (d *diagnosis) symptomatic(kinds ...linkKind) []*link {
	return filter(d.links, func(l *link) bool { return l.symptom > unjudged && slices.Contains(kinds, l.kind) })
}

// judgePorts explains the pairs of ports within each rail.
func (d *diagnosis) judgePorts() {
	d.judgeStates()
	culprits := d.joinSwaps(blame(d.judgeEvidence(d.symptomatic(onRail)), func(p *port) bool { return p.cleared }))
	pairSuspectedSwaps(culprits)
	for _, c := range culprits {
		d.explain(c)
	}
}
