package answer

import (
	"cmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// Verdict is the outcome of `network check` on any number of hosts.
type Verdict struct {
	Set[check.Report]
	Findings finding.List // of all the hosts, and of the differences between them
	Ignored  int          // findings that were acknowledged, and so are not among them
	Assumed  bool         // some hosts have no engines, so those of `config generate` were judged
}

// Judge compares the hosts' reports.
func Judge(reports Set[check.Report]) Verdict {
	verdict := Verdict{Set: reports}
	var named []check.Report
	for _, group := range reports.Groups {
		report := group.Answer
		report.Hosts = group.Hosts
		named = append(named, report)
		verdict.Assumed = verdict.Assumed || report.Assumed
	}
	verdict.Findings, verdict.Ignored = check.Judge(named)
	return verdict
}

// Ignore acknowledges the warnings and infos with these codes, on all hosts.
func (v *Verdict) Ignore(codes []finding.Code) {
	kept := v.Findings.Without(codes)
	v.Ignored += len(v.Findings) - len(kept)
	v.Findings = kept
}

// Err is nil if every host answered and no finding is an error.
func (v Verdict) Err() error { return cmp.Or(v.Set.Err(), v.Findings.Err()) }
