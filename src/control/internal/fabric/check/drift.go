package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const unset = "unset"

// topic is a Trait less its value.
type topic struct {
	code finding.Code
	name string
}

// causes are the differences that bring others with them. A host that is odd in one is not compared in those others.
var causes = []struct {
	topic
	explains func(topic) bool
}{
	{topic{CodeContract, string(contract.Provider)}, func(topic) bool { return true }},
	{topic{CodeContract, "component"}, func(topic) bool { return true }},
	{topic{CodeContract, string(contract.LinkLayer)}, func(topic) bool { return true }},
	{topic{CodeContract, string(contract.AddressFamily)}, func(t topic) bool { return t.name == "D_ADDR_FORMAT" }},
	{topic{CodeRate, "link rate in Gb/s"}, func(t topic) bool { return t.code == CodeRails }}, // a slow port is no rail
	{topic{CodeSubnet, "InfiniBand subnet"}, func(t topic) bool { return t.code == CodeRails }},
}

// holder is one report's value for a topic, and the interfaces or devices that have it.
type holder struct {
	report   int
	value    string
	subjects []string
}

// oddOnesOut names the hosts whose values differ from the majority's.
func oddOnesOut(reports []Report, add func(finding.Finding, []string)) {
	holders := gatherHolders(reports)
	strays(holders[keptBy], holders[listed], reports, add)
	delete(holders, keptBy)
	topics := slices.SortedFunc(maps.Keys(holders), func(a, b topic) int {
		return cmp.Or(causeRank(a)-causeRank(b), cmp.Compare(a.code, b.code), cmp.Compare(a.name, b.name))
	})
	var contracted []int
	for _, h := range holders[causes[0].topic] {
		contracted = append(contracted, h.report)
	}
	oddIn := map[int][]int{} // by report, the causes that it has
	for _, t := range topics {
		compared := holders[t]
		if t.code == CodeContract && !contract.Field(t.name).Observed() {
			compared = withUnset(compared, contracted)
		}
		compared = slices.DeleteFunc(compared, func(h holder) bool {
			return slices.ContainsFunc(oddIn[h.report], func(cause int) bool { return causes[cause].explains(t) })
		})
		usual, count := majority(compared, reports)
		for _, h := range compared {
			if h.value != usual {
				add(describe(t, h, usual, count), reports[h.report].Hosts)
				if rank := causeRank(t); rank < len(causes) {
					oddIn[h.report] = append(oddIn[h.report], rank)
				}
			}
		}
	}
}

func causeRank(t topic) int {
	for i, cause := range causes {
		if cause.topic == t {
			return i
		}
	}
	return len(causes)
}

// maxTraits is far more than a host has. Each topic costs a look at every other host.
const maxTraits = 4096

func gatherHolders(reports []Report) map[topic][]holder {
	holders := map[topic][]holder{}
	for i, r := range reports {
		for _, trait := range r.Traits[:min(len(r.Traits), maxTraits)] {
			if trait.Code == CodeDuplicate {
				continue
			}
			t := topic{trait.Code, trait.Name}
			list := holders[t]
			if last := len(list) - 1; last < 0 || list[last].report != i || list[last].value != trait.Value {
				list = append(list, holder{report: i, value: trait.Value})
			}
			if last := &list[len(list)-1]; trait.Subject != "" {
				last.subjects = append(last.subjects, trait.Subject)
			}
			holders[t] = list
		}
	}
	return holders
}

// withUnset adds the reports that have a contract but not this field: there the library's default holds.
func withUnset(holders []holder, contracted []int) []holder {
	has := map[int]bool{}
	for _, h := range holders {
		has[h.report] = true
	}
	for _, report := range contracted {
		if !has[report] {
			holders = append(holders, holder{report: report, value: unset})
		}
	}
	return holders
}

// majority breaks a tie for the default, and else for the larger or newer value.
func majority(holders []holder, reports []Report) (value string, hosts int) {
	counts, lastVoter := map[string]int{}, map[string]int{}
	for _, h := range holders {
		if voter, voted := lastVoter[h.value]; !voted || voter != h.report {
			counts[h.value], lastVoter[h.value] = counts[h.value]+len(reports[h.report].Hosts), h.report
		}
	}
	for v, n := range counts {
		if n > hosts || n == hosts && value != unset && (v == unset || text.CompareNames(v, value) > 0) {
			value, hosts = v, n
		}
	}
	return value, hosts
}

func describe(t topic, odd holder, usual string, hosts int) finding.Finding {
	f := finding.Finding{Code: t.code, Severity: finding.Warning, Message: fmt.Sprintf("%.200s is %.200s", t.name, odd.value)}
	if odd.subjects != nil {
		f.Message += " on " + list(odd.subjects)
	}
	f.Message += fmt.Sprintf(", but %.200s on %s", usual, text.Count(hosts, "host"))
	each := func(format string) string {
		var commands []string
		for _, subject := range odd.subjects {
			commands = append(commands, fmt.Sprintf(format, text.Shell(subject)))
		}
		return strings.Join(commands, " && ")
	}
	switch t.code {
	case CodeContract:
		f.Severity, f.Fix = finding.Error, "daos_server network plan  # on the odd host: it shows where each value comes from"
		f.Message += "; hosts that differ in it cannot join one system"
	case CodeSystem:
		f.Severity, f.Fix = finding.Error, listReplicas
		f.Message += "; these hosts are in different systems"
	case CodeMTU:
		mtu, _ := strconv.Atoi(usual) // another host's word, which must not become shell
		f.Fix = each("ip link set dev %s mtu " + strconv.Itoa(mtu))
		f.Message += "; unequal MTUs can hang RDMA"
	case CodeRate:
		f.Fix = each("ethtool %s") + "  # or ibstat; check the cable and the switch port"
	case CodeFirmware:
		f.Fix = each("ibv_devinfo -d %s") + "  # then flash the same firmware everywhere"
	case CodeSubnet:
		f.Fix = "ibstat  # on the odd host; check which switch it is cabled to"
	case CodeRails:
		f.Fix = "daos_server network scan -v  # on the odd host: it says why a rail is left out"
	case CodeLibrary:
		f.Fix = "ucx_info -v; fi_info --version  # then install the same release everywhere"
		older, newer := host.Library{Version: odd.value}, host.Library{Version: usual}
		if older.AtLeast(1, 22) {
			older, newer = newer, older
		}
		if strings.HasPrefix(t.name, "UCX") && !older.AtLeast(1, 14) && newer.AtLeast(1, 22) {
			f.Severity = finding.Error
			f.Message += "; these two cannot connect through a listener, as DAOS does"
		}
	}
	return f
}
