package check

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Across gives each finding once with all its hosts, and adds the odd ones out. The gravest come first.
func Across(reports []Report) finding.List {
	var all folder
	for _, r := range reports {
		for _, f := range r.Findings {
			all.add(f, r.Hosts)
		}
	}
	oddOnesOut(reports, all.add)
	duplicates(reports, all.add)
	findings := all.list()
	rank := []finding.Severity{finding.Error, finding.Warning, finding.Info}
	slices.SortStableFunc(findings, func(a, b finding.Finding) int { return slices.Index(rank, a.Severity) - slices.Index(rank, b.Severity) })
	return findings
}

// folder merges findings with one cause, in the order of their arrival.
type folder struct {
	byCause map[finding.Finding]*folded
	order   []*folded
}

type folded struct {
	finding.Finding
	hosts []string
}

func (all *folder) add(f finding.Finding, hosts []string) {
	cause := finding.Finding{Code: f.Code, Severity: f.Severity, Message: f.Message}
	same := all.byCause[cause]
	if same == nil {
		if all.byCause == nil {
			all.byCause = map[finding.Finding]*folded{}
		}
		same = &folded{Finding: f}
		all.byCause[cause], all.order = same, append(all.order, same)
	}
	if same.Position != f.Position && !slices.Equal(same.hosts, hosts) {
		same.Position = finding.Position{}
	}
	if same.Fix != f.Fix { // it holds an address, say, and must not be pasted on another host
		same.Fix = "dmg network check -l HOST  # for each host's own command"
	}
	same.hosts = append(same.hosts, hosts...)
}

func (all *folder) list() finding.List {
	var findings finding.List
	for _, f := range all.order {
		f.Hosts = hostlist.FoldHosts(f.hosts)
		findings = append(findings, f.Finding)
	}
	return findings
}

// duplicates finds addresses that more than one machine has.
func duplicates(reports []Report, add func(finding.Finding, []string)) {
	type holders struct {
		machines map[string]bool
		hosts    []string
		trait    Trait
	}
	byAddress := map[netip.Addr]*holders{}
	for _, r := range reports {
		for _, t := range r.Traits {
			if prefix, err := netip.ParsePrefix(t.Value); t.Code == CodeDuplicate && err == nil {
				h := cmp.Or(byAddress[prefix.Addr()], &holders{machines: map[string]bool{}, trait: t})
				h.machines[r.Machine], h.hosts, byAddress[prefix.Addr()] = true, append(h.hosts, r.Hosts...), h
			}
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(byAddress), netip.Addr.Compare) {
		switch h := byAddress[addr]; {
		case len(h.machines) < 2:
		case addr.IsLoopback():
			add(finding.New(finding.Error, CodeLoopback, loopbackMessage).WithFix(pickInterface), h.hosts)
		default:
			command := strings.Join([]string{"ip address del", h.trait.Value, "dev", text.Shell(h.trait.Subject)}, " ")
			add(finding.New(finding.Error, CodeDuplicate, "these hosts all have the fabric address %s", addr).
				WithFix("%s  # on all but one, then give each its own", command), h.hosts)
		}
	}
}
