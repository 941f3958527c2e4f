package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Findings is the result of a command that judges something.
type Findings struct {
	List    finding.List
	Errors  HostErrors
	Summary string // the last line of the text
}

// Text gives each finding's cause, with its fix below.
func (f Findings) Text(p *Page) {
	for _, item := range f.List {
		parts := slices.DeleteFunc([]string{string(item.Severity), item.Hosts, item.Position.String(), item.Message}, func(s string) bool { return s == "" })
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
	}{append(finding.List{}, f.List...), f.Errors.Folded()})
}

// Check is the result of `network check` on any number of hosts.
func Check(reports []check.Report, failed HostErrors) Findings {
	result := Findings{List: check.Across(reports), Errors: failed}
	hosts, assumed, counts := 0, false, map[finding.Severity]int{}
	for _, r := range reports {
		hosts, assumed = hosts+len(r.Hosts), assumed || r.Assumed
	}
	for _, f := range result.List {
		counts[f.Severity]++
	}
	checked := text.Count(hosts, "host")
	if hosts == 1 { // without -l, that is easily not the one that was meant
		checked += " (" + hostlist.FoldHosts(reports[0].Hosts) + ")"
	}
	result.Summary = fmt.Sprintf("Checked %s: %s, %s.", checked, text.Count(counts[finding.Error], "error"), text.Count(counts[finding.Warning], "warning"))
	if assumed {
		result.Summary += " With no engines configured, those that `config generate` would choose were judged."
	}
	return result
}
