package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
)

// AttachInfo is the result of `daos_agent dump-attachinfo`.
type AttachInfo attach.Info

// Text is the file that CaRT reads as NAME.attach_info_tmp. That has no way to list a rank without an address.
func (a AttachInfo) Text(p *Page) {
	ranks := slices.DeleteFunc(slices.Clone(a.Ranks), func(r attach.Rank) bool { return r.URI == "" })
	p.Line("name %s", a.System)
	p.Line("size %d", len(ranks))
	p.Line("all")
	for _, rank := range ranks {
		p.Line("%d %s", rank.Rank, rank.URI)
	}
}

// MarshalJSON adds the fields of stock's document that are always empty with one provider, and redacts secrets.
func (a AttachInfo) MarshalJSON() ([]byte, error) {
	type rank struct {
		attach.Rank
		Provider int `json:"provider_idx"`
	}
	type hint struct {
		attach.Hint
		Interface string `json:"interface"`
		Domain    string `json:"domain"`
		Provider  int    `json:"provider_idx"`
	}
	document := struct {
		attach.Info
		Ranks          []rank `json:"rank_uris"`
		Hint           hint   `json:"client_net_hint"`
		SecondaryRanks []rank `json:"secondary_rank_uris"`
		SecondaryHints []hint `json:"secondary_client_net_hints"`
	}{Info: attach.Info(a), Hint: hint{Hint: a.Hint}}
	document.Hint.Env = slices.Clone(a.Hint.Env)
	for i, entry := range a.Hint.Env {
		if name, value, found := strings.Cut(entry, "="); found {
			document.Hint.Env[i] = name + "=" + plan.Variable{Name: name, Value: value}.Shown()
		}
	}
	for _, r := range a.Ranks {
		document.Ranks = append(document.Ranks, rank{Rank: r})
	}
	return json.Marshal(document)
}

// NetScan is the result of `daos_agent net-scan`.
type NetScan struct{ Scan }

// MarshalJSON gives stock's document, which is the HostFabrics of dmg's.
func (s NetScan) MarshalJSON() ([]byte, error) {
	whole, err := s.Scan.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var document struct{ HostFabrics json.RawMessage }
	err = json.Unmarshal(whole, &document)
	return document.HostFabrics, err
}

// ClientVerdict is the result of `daos_agent check`.
type ClientVerdict attach.Verdict

// Text gives the verdict, and then the findings.
func (v ClientVerdict) Text(p *Page) {
	verdict := "This host is not fit to be a client of " + v.System
	if v.Findings.Err() == nil {
		verdict = fmt.Sprintf("This host can be a client of %s, with %s on %s (%s)",
			v.System, v.Provider, v.Interface, strings.Join(v.Devices, ","))
	}
	if len(v.Unjudged) > 0 {
		verdict += "; " + strings.Join(v.Unjudged, " and ") + " could not be judged"
	}
	p.Line("%s: %s.", verdict, countFindings(v.Findings, v.Ignored))
	if len(v.Findings) > 0 {
		p.Blank()
	}
	Findings{List: v.Findings}.Text(p)
}
