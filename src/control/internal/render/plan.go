package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/client"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Plans is the result of `network plan`. Its findings are those of all its hosts.
type Plans struct {
	client.Replies[*pb.PlanReply]
	Findings finding.List
}

// Text gives one block for each group of equal hosts, then the findings.
func (r Plans) Text(p *Page) {
	for _, group := range r.Groups {
		p.Heading(hostlist.FoldHosts(group.Hosts))
		planText(p.Indented(), group.Reply)
	}
	Findings{List: r.Findings, Errors: r.Errors}.Text(p)
}

func planText(p *Page, plan *pb.PlanReply) {
	if len(plan.GetEngines()) == 0 {
		p.Line("No engines are configured.")
		p.Blank()
		return
	}
	for _, e := range plan.GetEngines() {
		node := "any NUMA node"
		if e.NumaNode != nil {
			node = fmt.Sprint("NUMA node ", e.GetNumaNode())
		}
		p.Line("Engine %d: %s on %s, %s", e.GetIndex(), e.GetProvider(), e.GetInterface(), node)
		var rows [][]string
		for _, v := range e.GetEnv() {
			reason := v.GetReason()
			if v.GetPosition() != "" {
				reason += " (" + v.GetPosition() + ")"
			}
			rows = append(rows, []string{v.GetName(), v.GetValue(), v.GetOrigin(), reason})
		}
		p.Indented().Table([]string{"Variable", "Value", "Origin", "Reason"}, rows)
		p.Blank()
	}
	var terms []string
	for _, field := range slices.Sorted(maps.Keys(plan.GetContract())) {
		terms = append(terms, field+"="+plan.GetContract()[field])
	}
	p.Line("Contract: %s", strings.Join(terms, " "))
	p.Blank()
	if plan.GetInferred() {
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
		Engines  []engineJSON      `json:"engines"`
		Contract map[string]string `json:"contract"`
		Inferred bool              `json:"inferred"`
	}
	engineJSON struct {
		Index      uint32         `json:"index"`
		Provider   string         `json:"provider"`
		Interface  string         `json:"interface"`
		Devices    []string       `json:"devices"`
		Transports []string       `json:"transports"`
		NUMANode   *uint32        `json:"numa_node"`
		Env        []*pb.Variable `json:"env"`
	}
)

// MarshalJSON writes every field, which the protobuf types' own tags would not.
func (r Plans) MarshalJSON() ([]byte, error) {
	doc := plansJSON{[]planJSON{}, append(finding.List{}, r.Findings...), HostErrors(r.Errors).Folded()}
	for _, group := range r.Groups {
		plan := planJSON{hostlist.Fold(group.Hosts), []engineJSON{}, group.Reply.GetContract(), group.Reply.GetInferred()}
		for _, e := range group.Reply.GetEngines() {
			plan.Engines = append(plan.Engines, engineJSON{e.GetIndex(), e.GetProvider(), e.GetInterface(), e.GetDevices(), e.GetTransports(), e.NumaNode, e.GetEnv()})
		}
		doc.Plans = append(doc.Plans, plan)
	}
	return json.Marshal(doc)
}

// Environment is `network plan --format env`: lines that a shell and systemd both read.
type Environment map[string]string

// Text quotes only where it must. The values are the user's own and must arrive unchanged, so nothing is escaped.
func (e Environment) Text(p *Page) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		p.line(name + "=" + text.Shell(e[name]))
	}
}
