package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// SystemQuery shows the members of a system: each one if Verbose, and otherwise folded by state.
type SystemQuery struct {
	state.QueryResult
	Verbose bool
}

// absentJSON is what a command named that the system does not have.
type absentJSON struct {
	Ranks string `json:"absent_ranks,omitempty"`
	Hosts string `json:"absent_hosts,omitempty"`
}

// memberJSON has stock DAOS's fields, and some more.
type memberJSON struct {
	Addr           string      `json:"addr"`
	State          state.State `json:"state"`
	FaultDomain    string      `json:"fault_domain"`
	Rank           state.Rank  `json:"rank"`
	Incarnation    uint64      `json:"incarnation"`
	UUID           string      `json:"uuid"`
	FabricURI      string      `json:"fabric_uri"`
	FabricContexts uint32      `json:"fabric_contexts"`
	FabricIface    string      `json:"fabric_iface"`
	Info           string      `json:"info"`
	LastUpdate     string      `json:"last_update"`
	ServerVersion  string      `json:"server_version"`
}

func membersJSON(members []state.Member) []memberJSON {
	list := []memberJSON{}
	for _, m := range members {
		list = append(list, memberJSON{
			Addr: m.Server, State: m.State, FaultDomain: "/" + m.Hostname, Rank: m.Rank,
			Incarnation: m.Incarnation, UUID: m.UUID, Info: m.Reason, LastUpdate: m.Updated.Format(time.RFC3339),
			FabricURI: m.URI, FabricContexts: 1, FabricIface: m.Interface, ServerVersion: m.ServerVersion,
		})
	}
	return list
}

// MarshalJSON gives stock DAOS's fields, and some more.
func (q SystemQuery) MarshalJSON() ([]byte, error) {
	document := struct {
		Members         []memberJSON           `json:"members"`
		Providers       []string               `json:"providers"`
		SystemID        string                 `json:"system_id"`
		Outsiders       []state.Outsider       `json:"system_changed,omitempty"`
		SharedHostnames []state.SharedHostname `json:"shared_hostnames,omitempty"`
		absentJSON
	}{
		Members: membersJSON(q.Members), Providers: []string{}, SystemID: q.SystemID,
		Outsiders: q.Outsiders, SharedHostnames: q.SharedHostnames, absentJSON: absentJSON(q.Absent),
	}
	if q.Provider != "" {
		document.Providers = []string{q.Provider}
	}
	return marshalPlain(document)
}

// marshalPlain leaves the escaping of <, > and & to the encoder of the whole document.
func marshalPlain(document any) ([]byte, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(document)
	return []byte(out.String()), err
}

// absentRow gives the absent ranks as the last line of a table.
func absentRow(absent state.Absent, cells ...string) [][]string {
	if set, _ := state.ParseRanks(absent.Ranks); set != nil {
		return [][]string{append([]string{set.Bracketed()}, cells...)}
	}
	return nil
}

// Text is stock DAOS's table. Under the short one stands what is wrong, which stock shows only with -v.
func (q SystemQuery) Text(p *Page) {
	switch {
	case len(q.Members) == 0:
		p.Line("Query matches no ranks in system")
	case q.Verbose:
		memberTable(p, q.Members)
	default:
		q.states(p)
		q.reasons(p)
	}
	if len(q.Outsiders) > 0 {
		p.Blank()
		p.Line("These servers belong to another system (%s), and start no engine:", state.CodeSystemChanged)
		outsiderTable(p, q.Outsiders)
	}
	for _, shared := range q.SharedHostnames {
		p.Blank()
		p.Line("Warning: %s", shared.Finding().Message)
	}
}

// memberTable has stock DAOS's columns in their places, and ours behind them.
func memberTable(p *Page, members []state.Member) {
	var rows [][]string
	for _, m := range members {
		rows = append(rows, []string{
			fmt.Sprint(m.Rank), m.UUID, m.Server, "/" + m.Hostname, stateTitle(m.State),
			cmp.Or(m.Reason, " "), cmp.Or(m.Interface, "-"), cmp.Or(m.ServerVersion, "-"),
		})
	}
	p.Table([]string{"Rank", "UUID", "Control Address", "Fault Domain", "State", "Reason", "Interface", "Version"}, rows)
}

func (q SystemQuery) states(p *Page) {
	var rows [][]string
	for _, group := range groupBy(q.Members, func(m state.Member) string { return string(m.State) }) {
		rows = append(rows, []string{memberRanks(group).Bracketed(), stateTitle(group[0].State)})
	}
	p.Table([]string{"Rank", "State"}, append(rows, absentRow(q.Absent, "Unknown Rank")...))
}

func (q SystemQuery) reasons(p *Page) {
	var rows [][]string
	for _, group := range groupBy(q.Members, func(m state.Member) string { return m.Reason }) {
		if group[0].Reason == "" {
			continue
		}
		var hosts []string
		for _, m := range group {
			hosts = append(hosts, m.Hostname)
		}
		slices.Sort(hosts)
		rows = append(rows, []string{memberRanks(group).Bracketed(), hostlist.Fold(slices.Compact(hosts)), group[0].Reason})
	}
	if rows != nil {
		p.Blank()
		p.Table([]string{"Rank", "Hosts", "Reason"}, rows)
	}
}

func stateTitle(s state.State) string {
	if s == state.AdminExcluded {
		return "AdminExcluded"
	}
	first := min(len(s), 1)
	return strings.ToUpper(string(s[:first])) + string(s[first:])
}

// groupBy keeps the groups in the order of their first items.
func groupBy[T any](items []T, key func(T) string) (groups [][]T) {
	index := map[string]int{}
	for _, item := range items {
		i, seen := index[key(item)]
		if !seen {
			i, groups = len(groups), append(groups, nil)
			index[key(item)] = i
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func memberRanks(members []state.Member) state.RankSet {
	return state.RanksOf(members, func(m state.Member) state.Rank { return m.Rank })
}

func resultRanks(results []state.RankResult) state.RankSet {
	return state.RanksOf(results, func(r state.RankResult) state.Rank { return r.Rank })
}

// RankResults shows what an action did to each rank.
type RankResults struct{ state.ActionResult }

// MarshalJSON gives stock DAOS's fields.
func (r RankResults) MarshalJSON() ([]byte, error) {
	type result struct {
		Addr    string
		Rank    state.Rank
		Action  string
		Errored bool
		Msg     string
		State   state.State `json:"state"`
	}
	document := struct {
		Results []result
		absentJSON
	}{Results: []result{}, absentJSON: absentJSON(r.Absent)}
	for _, rank := range r.Ranks {
		document.Results = append(document.Results, result{
			Addr: rank.Server, Rank: rank.Rank, Action: rank.Action,
			Errored: rank.Failed, Msg: rank.Message, State: rank.State,
		})
	}
	return marshalPlain(document)
}

// Text folds the ranks with the same result.
func (r RankResults) Text(p *Page) {
	if len(r.Ranks) == 0 {
		p.Line("No results returned")
		return
	}
	var rows [][]string
	for _, group := range groupBy(r.Ranks, func(result state.RankResult) string { return result.Message }) {
		rows = append(rows, []string{resultRanks(group).Bracketed(), group[0].Action, cmp.Or(group[0].Message, "OK")})
	}
	p.Table([]string{"Rank", "Operation", "Result"}, append(rows, absentRow(r.Absent, "----", "Unknown Rank")...))
}

// Exclusion is RankResults with the text of exclude and clear-exclude.
type Exclusion struct{ RankResults }

// Text names the ranks.
func (e Exclusion) Text(p *Page) {
	p.Line("updated ranks: %s", cmp.Or(resultRanks(e.Ranks).String(), "none"))
	unconfirmed := slices.DeleteFunc(slices.Clone(e.Ranks), func(r state.RankResult) bool { return r.Message == "" })
	if len(unconfirmed) > 0 {
		p.Line("ranks %s: %s, so their engines may still run", resultRanks(unconfirmed), unconfirmed[0].Message)
	}
}

// Replicas shows who holds the system record.
type Replicas struct {
	state.ReplicaSet
	OnlyDown bool
}

// MarshalJSON gives stock DAOS's fields.
func (r Replicas) MarshalJSON() ([]byte, error) {
	return marshalPlain(struct {
		Leader   string   `json:"current_leader"`
		Replicas []string `json:"replicas"`
		Down     []string `json:"down_replicas"`
	}{r.Leader, r.Replicas, append([]string{}, r.Down...)})
}

// Text is stock DAOS's.
func (r Replicas) Text(p *Page) {
	if !r.OnlyDown {
		p.Line("Current Leader: %s", r.Leader)
		p.Line("   Replica Set: %s", strings.Join(r.Replicas, ", "))
	}
	if r.OnlyDown || len(r.Down) > 0 {
		p.Line("Unresponsive Replicas: %s", cmp.Or(strings.Join(r.Down, ", "), "none"))
	}
}

// ServerVersion is the version of the leading server.
type ServerVersion struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Text is one line.
func (v ServerVersion) Text(p *Page) { p.Line("%s version %s", v.Name, v.Version) }
