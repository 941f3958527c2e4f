package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Plans is the result of `network plan`.
type Plans answer.Plans

// Text gives one block for each group of equal hosts, then the findings.
func (r Plans) Text(p *Page) {
	for _, group := range r.Groups {
		p.Heading(hostlist.FoldHosts(group.Hosts))
		planText(p.Indented(), group.Answer)
	}
	Findings{List: r.Findings, Errors: HostErrors(r.Errors)}.Text(p)
}

func planText(p *Page, plan answer.Plan) {
	if len(plan.Engines) == 0 {
		p.Line("No engines are configured.")
		p.Blank()
		return
	}
	for _, e := range plan.Engines {
		node := "any NUMA node"
		if e.NUMANode != nil {
			node = fmt.Sprint("NUMA node ", *e.NUMANode)
		}
		p.Line("Engine %d: %s on %s, %s", e.Index, e.Provider, e.Interface, node)
		var rows [][]string
		for _, v := range e.Env {
			reason := v.Reason
			if v.Position != "" {
				reason += " (" + v.Position + ")"
			}
			rows = append(rows, []string{v.Name, v.Value, v.Origin, reason})
		}
		p.Indented().Table([]string{"Variable", "Value", "Origin", "Reason"}, rows)
		p.Blank()
	}
	var terms []string
	for _, field := range slices.Sorted(maps.Keys(plan.Contract)) {
		terms = append(terms, field+"="+plan.Contract[field])
	}
	p.Line("Contract: %s", strings.Join(terms, " "))
	p.Blank()
	if plan.Inferred {
		p.Line(inferredNote)
		p.Blank()
	}
}

type (
	plansJSON struct {
		Plans      []planJSON        `json:"plans"`
		Findings   finding.List      `json:"findings"`
		HostErrors map[string]string `json:"host_errors"`
	}
	planJSON struct {
		Hosts    string            `json:"hosts"`
		Engines  []answer.Engine   `json:"engines"`
		Contract map[string]string `json:"contract"`
		Inferred bool              `json:"inferred"`
	}
)

// MarshalJSON always has the lists, even if they are empty.
func (r Plans) MarshalJSON() ([]byte, error) {
	doc := plansJSON{
		Plans:      []planJSON{},
		Findings:   append(finding.List{}, r.Findings...),
		HostErrors: HostErrors(r.Errors).Folded(),
	}
	for _, group := range r.Groups {
		doc.Plans = append(doc.Plans, planJSON{
			Hosts:    hostlist.Fold(group.Hosts),
			Engines:  append([]answer.Engine{}, group.Answer.Engines...),
			Contract: group.Answer.Contract,
			Inferred: group.Answer.Inferred,
		})
	}
	return json.Marshal(doc)
}

// Environment is `network plan --format env` and `daos_agent env`: lines that a shell and systemd both read.
// They are the only output that holds secrets.
type Environment []plan.Variable

// Text quotes only where it must. The values are the user's own and must arrive unchanged, so nothing is escaped.
func (e Environment) Text(p *Page) {
	for _, v := range e {
		p.line(v.Name + "=" + text.Shell(v.Value))
	}
}

// MarshalJSON gives an object, without the secrets.
func (e Environment) MarshalJSON() ([]byte, error) {
	shown := map[string]string{}
	for _, v := range e {
		shown[v.Name] = v.Shown()
	}
	return json.Marshal(shown)
}
