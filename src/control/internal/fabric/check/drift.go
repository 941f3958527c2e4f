package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const unset = "unset"

// cause is a difference that brings others with it. A host that is odd in it is not compared in those others.
type cause struct {
	code     finding.Code
	field    contract.Field // for CodeContract
	explains func(topic) bool
}

func explainsAll(topic) bool { return true }

func explainsRails(t topic) bool { return t.code == CodeRails }

var causes = []cause{
	{CodeContract, contract.Provider, explainsAll},
	{CodeContract, contract.Component, explainsAll},
	{CodeContract, contract.LinkLayer, explainsAll},
	{CodeContract, contract.AddressFamily, func(t topic) bool { return t == contractTopic("D_ADDR_FORMAT") }},
	{CodeRate, "", explainsRails}, // a slow port is no rail
	{codeSubnet, "", explainsRails},
}

// holder is one report's value for a topic, and the interfaces or devices that have it.
type holder struct {
	report   int
	value    string
	subjects []string
}

// FindDifferences names the hosts whose values differ from the majority's.
func FindDifferences(reports []Report, add func(finding.Finding, []string)) {
	refuseTooManyTraits(reports, add)
	holders := gatherHolders(reports)
	strays(holders[heldBy], holders[listed], reports, add)
	delete(holders, heldBy)
	topics := slices.SortedFunc(maps.Keys(holders), func(a, b topic) int {
		return cmp.Or(causeRank(a)-causeRank(b), cmp.Compare(a.code, b.code), cmp.Compare(a.name, b.name))
	})
	var contracted []int
	for _, h := range holders[contractTopic(contract.Provider)] {
		contracted = append(contracted, h.report)
	}
	oddIn := map[int][]int{} // by report, the causes that it has
	for _, t := range topics {
		compared := holders[t]
		if t.code == CodeEnv || t.code == CodeContract && !contract.Field(t.name).Observed() {
			compared = withUnset(compared, contracted)
		}
		compared = slices.DeleteFunc(compared, func(h holder) bool {
			return slices.ContainsFunc(oddIn[h.report], func(cause int) bool { return causes[cause].explains(t) })
		})
		concealAlike(t, compared)
		usual := usualOf(compared, reports)
		for _, h := range compared {
			if h.value != usual.value {
				add(describe(t, h, usual, &reports[h.report]), reports[h.report].Hosts)
				if rank := causeRank(t); rank < len(causes) {
					oddIn[h.report] = append(oddIn[h.report], rank)
				}
			}
		}
	}
}

func causeRank(t topic) int {
	for i, cause := range causes {
		if cause.code == t.code && (cause.field == "" || contractTopic(cause.field) == t) {
			return i
		}
	}
	return len(causes)
}

// maxTraits is far more than a host has. Each topic costs a look at every other host.
const maxTraits = 4096

// refuseTooManyTraits keeps a host from passing although some of its values were not compared.
func refuseTooManyTraits(reports []Report, add func(finding.Finding, []string)) {
	for _, r := range reports {
		if len(r.Traits) > maxTraits {
			f := finding.New(finding.Error, config.CodeLimit,
				"the host has more than the limit of %d values to compare with other hosts", maxTraits)
			add(f.WithFix("remove variables from env_vars"), r.Hosts)
		}
	}
}

func gatherHolders(reports []Report) map[topic][]holder {
	holders := map[topic][]holder{}
	for i, r := range reports {
		for _, trait := range r.Traits[:min(len(r.Traits), maxTraits)] {
			t := trait.topic()
			list := holders[t]
			// This report's holders are at the end of the list.
			at := len(list) - 1
			for at >= 0 && list[at].report == i && list[at].value != trait.Value {
				at--
			}
			if at < 0 || list[at].report != i {
				at = len(list)
				list = append(list, holder{report: i, value: trait.Value})
			}
			if trait.Subject != "" {
				list[at].subjects = append(list[at].subjects, trait.Subject)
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

// norm is the value that most hosts have for a topic.
type norm struct {
	value    string
	hosts    int              // that have no other value
	subjects map[int][]string // by report, the interfaces or devices that have the value
}

// usualOf breaks a tie for the default, and else for the larger or newer value.
func usualOf(holders []holder, reports []Report) norm {
	votes, values := map[string]int{}, map[int]int{}
	for _, h := range holders {
		votes[h.value] += len(reports[h.report].Hosts)
		values[h.report]++
	}
	usual, most := norm{subjects: map[int][]string{}}, 0
	for value, n := range votes {
		winsTie := usual.value != unset && (value == unset || text.CompareNames(value, usual.value) > 0)
		if n > most || n == most && winsTie {
			usual.value, most = value, n
		}
	}
	for _, h := range holders {
		if h.value != usual.value {
			continue
		}
		usual.subjects[h.report] = h.subjects
		if values[h.report] == 1 {
			usual.hosts += len(reports[h.report].Hosts)
		}
	}
	return usual
}
