package hostlist

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// maxDigits is the longest number that folds: it fits in 63 bits.
const maxDigits = 18

// stem is a name with one of its numbers cut out.
type stem struct{ prefix, suffix string }

// Fold is the inverse of Expand, for names with or without ports. The same
// names in any order give the same text.
func Fold(names []string) string {
	// Names of one shape, such as r#n#, fold on the number that leaves the fewest entries.
	shapes := map[string][]string{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		shape, rest := "", 0
		for _, run := range digitRuns(name) {
			shape, rest = shape+name[rest:run[0]]+"\x00", run[1]
		}
		shape += name[rest:]
		shapes[shape] = append(shapes[shape], name)
	}
	var entries []string
	for _, alike := range shapes {
		var best map[stem][]string
		for which := range digitRuns(alike[0]) {
			if groups := cut(alike, which); best == nil || len(groups) <= len(best) {
				best = groups
			}
		}
		if best == nil {
			entries = append(entries, alike...)
		}
		for s, numbers := range best {
			entries = append(entries, s.prefix+foldNumbers(numbers)+s.suffix)
		}
	}
	slices.SortFunc(entries, text.CompareNames)
	return strings.Join(entries, ",")
}

// FoldHosts is Fold for people: it leaves out the port if all addresses have the same.
func FoldHosts(addresses []string) string {
	hosts, ports := make([]string, len(addresses)), map[string]bool{}
	for i, address := range addresses {
		name, port, err := net.SplitHostPort(address)
		if err != nil {
			name = address
		}
		hosts[i], ports[port] = name, true
	}
	if len(ports) > 1 {
		return Fold(addresses)
	}
	return Fold(hosts)
}

// digitRuns finds the numbers that may fold: not the port, and none of an IPv6 address.
func digitRuns(name string) (runs [][2]int) {
	if strings.Count(name, ":") > 1 {
		return nil
	}
	name, _, _ = strings.Cut(name, ":")
	for i := 0; i < len(name); i++ {
		start := i
		for i < len(name) && '0' <= name[i] && name[i] <= '9' {
			i++
		}
		if i > start && i-start <= maxDigits {
			runs = append(runs, [2]int{start, i})
		}
	}
	return runs
}

func cut(names []string, which int) map[stem][]string {
	groups := map[stem][]string{}
	for _, name := range names {
		runs := digitRuns(name)
		if which >= len(runs) {
			groups[stem{prefix: name}] = []string{""}
			continue
		}
		s := stem{name[:runs[which][0]], name[runs[which][1]:]}
		groups[s] = append(groups[s], name[runs[which][0]:runs[which][1]])
	}
	return groups
}

func foldNumbers(numbers []string) string {
	if len(numbers) == 1 {
		return numbers[0]
	}
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	var spans []string
	for i := 0; i < len(numbers); i++ {
		first := numbers[i]
		for i+1 < len(numbers) && numbers[i+1] == successor(numbers[i], len(first)) {
			i++
		}
		if numbers[i] != first {
			first += "-" + numbers[i]
		}
		spans = append(spans, first)
	}
	return "[" + strings.Join(spans, ",") + "]"
}

func successor(number string, width int) string {
	n, _ := strconv.ParseUint(number, 10, 64)
	next := strconv.FormatUint(n+1, 10)
	return strings.Repeat("0", max(width-len(next), 0)) + next
}
