package host

import (
	"slices"
	"strconv"
	"strings"
)

// maxCPUs is the kernel's largest NR_CPUS.
const maxCPUs = 8192

func readNodes(system dir) (nodes []Node, coresPerNode int) {
	for _, name := range system.sub("node").names() {
		digits, isNode := strings.CutPrefix(name, "node")
		id, err := strconv.Atoi(digits)
		if !isNode || err != nil {
			continue
		}
		cpus := parseCPUList(system.sub("node", name).text("cpulist"))
		nodes = append(nodes, Node{ID: id, CPUs: cpus})
		if coresPerNode == 0 {
			coresPerNode = countCores(system, cpus)
		}
	}
	if len(nodes) == 0 { // a kernel without NUMA
		coresPerNode = countCores(system, parseCPUList(system.text("cpu/online")))
	}
	return nodes, coresPerNode
}

// countCores counts the hyperthreads of one core once.
func countCores(system dir, cpus []int) int {
	cores, seen := 0, map[int]bool{}
	for _, cpu := range cpus {
		if seen[cpu] {
			continue
		}
		cores++
		for _, sibling := range parseCPUList(system.text("cpu/cpu" + strconv.Itoa(cpu) + "/topology/thread_siblings_list")) {
			seen[sibling] = true
		}
	}
	return cores
}

// parseCPUList reads "0-3,8". A list that makes no sense is unknown.
func parseCPUList(list string) []int {
	var cpus []int
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || last >= maxCPUs || len(cpus)+last-first >= maxCPUs {
			return nil
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// HasCPUs reports whether an engine can run on a node: some hold only memory.
func (f *Facts) HasCPUs(node *int) bool {
	return slices.ContainsFunc(f.Nodes, func(n Node) bool { return SameNode(&n.ID, node) && len(n.CPUs) > 0 })
}
