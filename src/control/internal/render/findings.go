package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Findings is the result of a command that judges something.
type Findings struct {
	List    finding.List
	Errors  HostErrors
	Summary string // the last line of the text
	Ignored int
	Quiet   bool // the text is the summary alone
}

// Text gives each finding's cause, with its fix below.
func (f Findings) Text(p *Page) {
	if f.Quiet {
		f.List = nil
	}
	for _, item := range f.List {
		parts := []string{string(item.Severity), item.Hosts, item.Position.String(), item.Message}
		parts = slices.DeleteFunc(parts, func(s string) bool { return s == "" })
		p.Line("%s [%s]", strings.Join(parts, ": "), item.Code)
		if item.Fix != "" {
			p.Indented().Line("fix: %s", item.Fix)
		}
	}
	if len(f.List) > 0 && (len(f.Errors) > 0 || f.Summary != "") {
		p.Blank()
	}
	f.Errors.Text(p)
	if f.Summary != "" {
		p.Line("%s", f.Summary)
	}
}

// MarshalJSON always has the list, even if it is empty.
func (f Findings) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Findings   finding.List      `json:"findings"`
		HostErrors map[string]string `json:"host_errors,omitempty"`
		Ignored    int               `json:"ignored,omitempty"`
	}{append(finding.List{}, f.List...), f.Errors.Folded(), f.Ignored})
}

// Verdict is the result of `network check` on any number of hosts.
func Verdict(v answer.Verdict) Findings {
	hosts := v.Answered()
	checked := text.Count(len(hosts), "host")
	if len(hosts) == 1 { // that is easily not the one that was meant
		checked += " (" + hostlist.FoldHosts(hosts) + ")"
	}
	summary := fmt.Sprintf("Checked %s: %s.", checked, countFindings(v.Findings, v.Ignored))
	// Who acknowledges warnings wants one line from a healthy host, as for a node health check.
	quiet := v.Ignored > 0 && len(v.Findings) > 0 && countOf(v.Findings, finding.Info) == len(v.Findings)
	if quiet {
		summary += fmt.Sprintf(" Add -j to see %s.", text.Count(len(v.Findings), "info"))
	}
	if v.Assumed {
		summary += " With no engines configured, those that `config generate` would choose were judged."
	}
	return Findings{List: v.Findings, Errors: HostErrors(v.Errors), Summary: summary, Ignored: v.Ignored, Quiet: quiet}
}

// countFindings gives, for example, "0 errors, 1 warning, 2 ignored".
func countFindings(findings finding.List, ignored int) string {
	counts := text.Count(countOf(findings, finding.Error), "error") + ", " +
		text.Count(countOf(findings, finding.Warning), "warning")
	if ignored > 0 {
		counts += fmt.Sprintf(", %d ignored", ignored)
	}
	return counts
}

func countOf(findings finding.List, severity finding.Severity) (count int) {
	for _, f := range findings {
		if f.Severity == severity {
			count++
		}
	}
	return count
}
