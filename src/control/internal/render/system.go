package render

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// SystemQuery is the members of a system, in stock DAOS's JSON.
type SystemQuery struct {
	Members   []member `json:"members"`
	Providers []string `json:"providers"`
	absent
	verbose bool
}

type member struct {
	Addr           string      `json:"addr"`
	State          state.State `json:"state"`
	FaultDomain    string      `json:"fault_domain"`
	Rank           state.Rank  `json:"rank"`
	Incarnation    uint64      `json:"incarnation"`
	UUID           string      `json:"uuid"`
	FabricURI      string      `json:"fabric_uri"`
	FabricContexts uint32      `json:"fabric_contexts"`
	FabricIface    string      `json:"fabric_iface"`
	AddressBytes   int         `json:"address_bytes"`
	Info           string      `json:"info"`
	LastUpdate     string      `json:"last_update"`
}

// absent is what a command named that the system does not have.
type absent struct {
	Ranks string `json:"absent_ranks,omitempty"`
	Hosts string `json:"absent_hosts,omitempty"`
}

// Err names the ranks or hosts that do not exist.
func (a absent) Err() error {
	switch {
	case a.Ranks != "":
		return fmt.Errorf("non-existent ranks %s; `dmg system query` lists the ranks", a.Ranks)
	case a.Hosts != "":
		return fmt.Errorf("non-existent hosts %s; `dmg system query -v` lists the hosts with ranks", a.Hosts)
	}
	return nil
}

// row gives the absent ranks as the last line of a table.
func (a absent) row(cells ...string) [][]string {
	if set, _ := state.ParseRanks(a.Ranks); set != nil {
		return [][]string{append([]string{set.Bracketed()}, cells...)}
	}
	return nil
}

// NewSystemQuery lists every member if verbose, and otherwise folds ranks by state.
func NewSystemQuery(resp *mgmtpb.SystemQueryResp, verbose bool) SystemQuery {
	q := SystemQuery{Members: []member{}, Providers: append([]string{}, resp.Providers...), absent: absent{resp.Absentranks, resp.Absenthosts}, verbose: verbose}
	for _, m := range resp.Members {
		q.Members = append(q.Members, member{
			m.Addr, state.State(m.State), m.FaultDomain, state.Rank(m.Rank), m.Incarnation, m.Uuid,
			m.FabricUri, m.FabricContexts, m.FabricIface, len(m.FabricAddress), m.Info, m.LastUpdate,
		})
	}
	return q
}

// Text is stock DAOS's table. Under the short one stands what is wrong, which stock shows only with -v.
func (q SystemQuery) Text(p *Page) {
	switch {
	case len(q.Members) == 0:
		p.Line("Query matches no ranks in system")
	case q.verbose:
		var rows [][]string
		for _, m := range q.Members {
			rows = append(rows, []string{fmt.Sprint(m.Rank), m.UUID, m.Addr, m.FaultDomain, stateTitle(m.State), cmp.Or(m.Info, " ")})
		}
		p.Table([]string{"Rank", "UUID", "Control Address", "Fault Domain", "State", "Reason"}, rows)
	default:
		var states, reasons [][]string
		for _, group := range groupBy(q.Members, func(m member) string { return string(m.State) }) {
			states = append(states, []string{foldRanks(group).Bracketed(), stateTitle(group[0].State)})
		}
		p.Table([]string{"Rank", "State"}, append(states, q.row("Unknown Rank")...))
		for _, group := range groupBy(q.Members, func(m member) string { return m.Info }) {
			var hosts []string
			for _, m := range group {
				hosts = append(hosts, strings.TrimPrefix(m.FaultDomain, "/"))
			}
			if slices.Sort(hosts); group[0].Info != "" {
				reasons = append(reasons, []string{foldRanks(group).Bracketed(), hostlist.Fold(slices.Compact(hosts)), group[0].Info})
			}
		}
		if reasons != nil {
			p.Blank()
			p.Table([]string{"Rank", "Hosts", "Reason"}, reasons)
		}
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

func (m member) rank() state.Rank     { return m.Rank }
func (r rankResult) rank() state.Rank { return r.Rank }

func foldRanks[T interface{ rank() state.Rank }](items []T) state.RankSet {
	ranks := make([]state.Rank, len(items))
	for i, item := range items {
		ranks[i] = item.rank()
	}
	return state.NewRankSet(ranks...)
}

// RankResults is what a start or a stop did to each rank, in stock DAOS's JSON.
type RankResults struct {
	Results []rankResult
	absent
}

type rankResult struct {
	Addr    string
	Rank    state.Rank
	Action  string
	Errored bool
	Msg     string
	State   string `json:"state"`
}

// NewRankResults takes the reply to a start, a stop or an exclusion.
func NewRankResults(resp *mgmtpb.SystemResults) RankResults {
	r := RankResults{Results: []rankResult{}, absent: absent{resp.Absentranks, resp.Absenthosts}}
	for _, result := range resp.Results {
		r.Results = append(r.Results, rankResult{result.Addr, state.Rank(result.Rank), result.Action, result.Errored, result.Msg, result.State})
	}
	return r
}

// Err names the ranks that failed or do not exist.
func (r RankResults) Err() error {
	failed := slices.DeleteFunc(slices.Clone(r.Results), func(result rankResult) bool { return !result.Errored })
	if len(failed) == 0 {
		return r.absent.Err()
	}
	return errors.New("failed ranks " + foldRanks(failed).String())
}

// Text folds the ranks with the same result.
func (r RankResults) Text(p *Page) {
	if len(r.Results) == 0 {
		p.Line("No results returned")
		return
	}
	var rows [][]string
	for _, group := range groupBy(r.Results, func(result rankResult) string { return result.Msg }) {
		rows = append(rows, []string{foldRanks(group).Bracketed(), group[0].Action, cmp.Or(group[0].Msg, "OK")})
	}
	p.Table([]string{"Rank", "Operation", "Result"}, append(rows, r.row("----", "Unknown Rank")...))
}

// Exclusion is RankResults with the text of exclude and clear-exclude.
type Exclusion struct{ RankResults }

// Text names the ranks.
func (e Exclusion) Text(p *Page) {
	p.Line("updated ranks: %s", cmp.Or(foldRanks(e.Results).String(), "none"))
}

// Leader is who keeps the system record, in stock DAOS's JSON.
type Leader struct {
	Leader   string   `json:"current_leader"`
	Replicas []string `json:"replicas"`
	Down     []string `json:"down_replicas"`
	OnlyDown bool     `json:"-"`
}

// Text is stock DAOS's.
func (l Leader) Text(p *Page) {
	if !l.OnlyDown {
		p.Line("Current Leader: %s", l.Leader)
		p.Line("   Replica Set: %s", strings.Join(l.Replicas, ", "))
	}
	if l.OnlyDown || len(l.Down) > 0 {
		p.Line("Unresponsive Replicas: %s", cmp.Or(strings.Join(l.Down, ", "), "none"))
	}
}

// ServerVersion is the version of the leading server.
type ServerVersion struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// NewServerVersion puts the version together again.
func NewServerVersion(info *mgmtpb.BuildInfo) ServerVersion {
	version := fmt.Sprintf("%d.%d.%d", info.GetMajor(), info.GetMinor(), info.GetPatch())
	if tag := info.GetTag(); tag != "" {
		version = strings.TrimPrefix(version+"-"+tag, "0.0.0-") // a build without a number has only a tag
	}
	return ServerVersion{"daos_server", version}
}

// Text is one line.
func (v ServerVersion) Text(p *Page) { p.Line("%s version %s", v.Name, v.Version) }
