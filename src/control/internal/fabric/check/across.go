package check

import (
	"iter"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
)

// Across gives each finding once with all its hosts, and adds what only a comparison of hosts can find.
// The gravest come first.
func Across(reports []Report) finding.List {
	findings, _ := Judge(reports)
	return findings
}

// Judge is Across, and also counts the findings that were left out because their hosts ignore them.
func Judge(reports []Report) (findings finding.List, ignored int) {
	reports = withMissingPorts(reports)
	ignoredOn := map[string][]finding.Code{}
	for _, r := range reports {
		for _, name := range r.Hosts {
			ignoredOn[name] = r.Ignore
		}
	}
	all, left := merger{byKey: map[finding.Finding]*merged{}}, map[finding.Finding]bool{}
	add := func(f finding.Finding, hosts []string) {
		kept := slices.DeleteFunc(slices.Clone(hosts), func(name string) bool { return f.IgnoredBy(ignoredOn[name]) })
		if len(kept) < len(hosts) {
			left[causeOf(f)] = true
		}
		if len(kept) > 0 || len(hosts) == 0 {
			all.add(f, kept)
		}
	}
	for f, hosts := range hostFindings(reports) {
		// With several hosts, the routes to the real peers are judged instead.
		if f.Code != codeSubnetDetour || len(reports) == 1 {
			add(f, hosts)
		}
	}
	FindDifferences(reports, add)
	findDuplicates(reports, add)
	checkRoutes(reports, add)
	compareClocks(reports, add)
	findings = all.list()
	findings.SortBySeverity()
	return findings, len(left)
}

// maxFixes is how many hosts' own fixes for one cause are worth listing.
const maxFixes = 8

// hostFindings yields what each host found by itself. A fix may hold an address of its host, and must not be pasted
// on another. Where there are many such fixes, one that tells how to get them stands in for all.
func hostFindings(reports []Report) iter.Seq2[finding.Finding, []string] {
	fixes := map[finding.Finding]map[string]bool{}
	for _, r := range reports {
		for _, f := range r.Findings {
			if fixes[causeOf(f)] == nil {
				fixes[causeOf(f)] = map[string]bool{}
			}
			fixes[causeOf(f)][f.Fix] = true
		}
	}
	return func(yield func(finding.Finding, []string) bool) {
		for _, r := range reports {
			for _, f := range r.Findings {
				if len(fixes[causeOf(f)]) > maxFixes {
					f.Fix = "dmg network check -l HOST  # for each host's own command"
				}
				if !yield(f, r.Hosts) {
					return
				}
			}
		}
	}
}

func causeOf(f finding.Finding) finding.Finding {
	return finding.Finding{Code: f.Code, Severity: f.Severity, Message: f.Message}
}

// merger joins the findings that have one cause and one fix, and keeps the order of their arrival.
type merger struct {
	byKey map[finding.Finding]*merged
	order []*merged
}

type merged struct {
	finding.Finding
	hosts []string
}

func (m *merger) add(f finding.Finding, hosts []string) {
	key := causeOf(f)
	key.Fix = f.Fix
	same := m.byKey[key]
	if same == nil {
		same = &merged{Finding: f}
		m.byKey[key] = same
		m.order = append(m.order, same)
	}
	if same.Position != f.Position && !slices.Equal(same.hosts, hosts) {
		same.Position = finding.Position{}
	}
	same.hosts = append(same.hosts, hosts...)
}

func (m *merger) list() finding.List {
	var findings finding.List
	for _, f := range m.order {
		f.Hosts = hostlist.FoldHosts(f.hosts)
		findings = append(findings, f.Finding)
	}
	return findings
}
