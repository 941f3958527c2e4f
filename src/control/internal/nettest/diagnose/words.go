package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

func fault(code finding.Code, format string, args ...any) finding.Finding {
	return finding.New(finding.Error, code, format, args...)
}

func doubt(format string, args ...any) finding.Finding {
	return finding.New(finding.Warning, nettest.CodeInconclusive, format, args...)
}

// String names the port with its host.
func (p *port) String() string { return p.host.Name + " " + p.Name() }

func (l *link) String() string { return fmt.Sprintf("%v and %v", l.ports[0], l.ports[1]) }

func interfaceNames(ports []*port) []string {
	var names []string
	for _, p := range ports {
		names = append(names, p.Name())
	}
	slices.SortFunc(names, text.CompareNames)
	return slices.Compact(names)
}

// listed gives "a", "a and b", or "a, b, c, d and 5 more".
func listed(names []string) string {
	const most = 4
	switch {
	case len(names) > most+1:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	case len(names) > 1:
		return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
	}
	return strings.Join(names, "")
}

// railName is the usual name of a rail's ports.
func (d *diagnosis) railName(rail int) string {
	return commonest(d.rails[rail], func(p *port) string { return p.Name() })
}

// commonest is the key that most items have. Of equally common ones it is the first to get there.
func commonest[T any, K comparable](items []T, key func(T) K) K {
	var best K
	counts, most := map[K]int{}, 0
	for _, item := range items {
		k := key(item)
		counts[k]++
		if counts[k] > most {
			best, most = k, counts[k]
		}
	}
	return best
}

// rate writes MB/s for a sentence.
func rate(mbs float64) string {
	switch {
	case mbs >= 1000:
		return fmt.Sprintf("%.1f GB/s", mbs/1000)
	case mbs >= 10:
		return fmt.Sprintf("%.0f MB/s", mbs)
	}
	return fmt.Sprintf("%.2g MB/s", mbs)
}

// linkCommand shows the state of a port's link.
func linkCommand(p *port) string {
	if p.IsRDMA() && !p.Emulated {
		return fmt.Sprintf("ibstat %s %d", text.Shell(p.RDMA.Device), p.RDMA.Number)
	}
	return "ethtool " + text.Shell(p.Name())
}

// groupBy keeps the order in which the keys first appear, so that results do not vary.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, known := index[k]
		if !known {
			i, index[k] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// portsOf lists each port of the links once.
func portsOf(links []*link) []*port {
	var ports []*port
	seen := map[*port]bool{}
	for _, l := range links {
		for _, p := range l.ports {
			if !seen[p] {
				seen[p], ports = true, append(ports, p)
			}
		}
	}
	return ports
}
