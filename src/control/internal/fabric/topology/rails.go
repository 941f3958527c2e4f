package topology

import (
	"net/netip"
	"slices"
)

// Rails numbers the rails from 0, and returns the rail of each port of each host, given as Ports lists them.
// Ports that share a subnet are on one rail, unless one of their hosts has another port in it.
// Otherwise the ports' order decides. No host has two ports on one rail.
func Rails(hosts [][]Port) [][]int {
	rails := make([][]int, len(hosts))
	for h, ports := range hosts {
		rails[h] = slices.Repeat([]int{-1}, len(ports))
	}
	groups := groupBySubnet(hosts)
	// The largest groups choose first, so that one odd host cannot renumber the others.
	slices.SortStableFunc(groups, func(a, b []position) int { return len(b) - len(a) })
	for _, group := range groups {
		rail := chooseRail(group, rails)
		for _, at := range group {
			rails[at.host][at.port] = rail
		}
	}
	return rails
}

// position is an index into the hosts, and one into that host's ports.
type position struct{ host, port int }

// groupBySubnet puts each port in one group. A port whose subnet does not tell its rail is alone in its group.
func groupBySubnet(hosts [][]Port) [][]position {
	var groups [][]position
	groupOf := map[netip.Prefix]int{}
	for h, ports := range hosts {
		onHost := map[netip.Prefix]int{}
		for _, port := range ports {
			onHost[port.Address.Masked()]++
		}
		for i, port := range ports {
			subnet := port.Address.Masked()
			tellsRail := subnet.IsValid() && onHost[subnet] == 1
			if g, ok := groupOf[subnet]; ok && tellsRail {
				groups[g] = append(groups[g], position{h, i})
				continue
			}
			if tellsRail {
				groupOf[subnet] = len(groups)
			}
			groups = append(groups, []position{{h, i}})
		}
	}
	return groups
}

// chooseRail takes the place that most of the group's ports have on their hosts, or else the first free rail.
func chooseRail(group []position, rails [][]int) int {
	free := func(rail int) bool {
		return !slices.ContainsFunc(group, func(at position) bool { return slices.Contains(rails[at.host], rail) })
	}
	votes, best := map[int]int{}, group[0].port
	for _, at := range group {
		votes[at.port]++
		if votes[at.port] > votes[best] {
			best = at.port
		}
	}
	if free(best) {
		return best
	}
	rail := 0
	for !free(rail) {
		rail++
	}
	return rail
}
