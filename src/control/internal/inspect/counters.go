package inspect

import (
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// linkCounters remembers each link's error counters from one check to the next.
type linkCounters struct {
	root fs.FS

	mu    sync.Mutex
	links map[check.Link]*counters.History
}

func newLinkCounters(root fs.FS) *linkCounters {
	return &linkCounters{root: root, links: map[check.Link]*counters.History{}}
}

// judge samples the plan's links, and those of earlier plans: a link that flaps is often down when it is looked at.
// It finds nothing if c is nil, as it is for a snapshot.
func (c *linkCounters) judge(cfg *config.Server, p plan.Plan) finding.List {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, link := range plannedLinks(cfg, p) {
		if link != (check.Link{}) && c.links[link] == nil {
			c.links[link] = &counters.History{}
		}
	}
	var findings finding.List
	uptime := counters.Uptime(c.root)
	byName := func(a, b check.Link) int { return text.CompareNames(a.String(), b.String()) }
	for _, link := range slices.SortedFunc(maps.Keys(c.links), byName) {
		sample := counters.Read(c.root, link.Interface, link.Port, time.Now())
		findings.Add(check.Counters(link, sample, c.links[link].Add(sample, uptime))...)
	}
	return findings
}

func plannedLinks(cfg *config.Server, p plan.Plan) []check.Link {
	var links []check.Link
	for _, e := range cfg.Engines {
		links = append(links, check.Link{Interface: e.Iface.V})
	}
	for _, port := range topology.Ports(p) {
		links = append(links, check.Link{Port: port.RDMA})
		for _, name := range p.Engines[0].Host.Carriers(port.Interface) {
			links = append(links, check.Link{Interface: name})
		}
	}
	return links
}

// Flaps tells how often each planned link has gone down between the first check and the latest.
func (h Host) Flaps() map[string]uint64 {
	flaps := map[string]uint64{}
	if h.counters == nil {
		return flaps
	}
	h.counters.mu.Lock()
	defer h.counters.mu.Unlock()
	for link, history := range h.counters.links {
		flaps[link.String()] += history.Flaps()
	}
	return flaps
}
