package check

import (
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeLoopback is also found across hosts.
const CodeLoopback finding.Code = "loopback-fabric"

// placementRules find an engine on the wrong node, interface or port.
var placementRules = []rule{
	{"numa-mismatch", numaMismatch},
	{"overlay-fabric", overlayFabric},
	{CodeLoopback, loopbackFabric},
	{"port-overlap", portOverlap},
}

const (
	pickInterface   = "daos_server config generate  # and take its fabric_iface"
	loopbackMessage = "engines are on loopback, which no other host of the system can reach"
)

func numaMismatch(s subject, report reporter) {
	near := s.Fabric.NUMANode()
	if s.Host.HasCPUs(near) && len(s.CPUs) > 0 && !host.SameNode(near, s.NUMANode) {
		report(finding.Warning, fmt.Sprintf("engine %d is pinned to NUMA node %d, but %s is on node %d, so its traffic crosses sockets", s.Index, *s.NUMANode, s.Fabric.Link.Name, *near),
			fmt.Sprint("pinned_numa_node: ", *near))
	}
}

func overlayFabric(s subject, report reporter) {
	if link := s.Fabric.Link; link.Overlay() {
		report(finding.Warning, fmt.Sprintf("%s is a %s with no card of its own, as containers and tunnels use; other hosts may not reach it", link.Name, link.Kind), pickInterface)
	}
}

func loopbackFabric(s subject, report reporter) {
	if s.Fabric.Link.Class == host.ClassLoopback && replicaHosts(s.config) > 1 {
		report(finding.Error, loopbackMessage, pickInterface)
	}
}

// portRange is what a DAOS engine listens on: a port for each thread and two more, and four at the least.
func portRange(e plan.Engine) (first, last int) {
	_, _ = fmt.Sscan(e.Lookup("D_PORT"), &first)
	return first, first + max(e.Config.Threads+2, 4) - 1
}

func portOverlap(s subject, report reporter) {
	first, last := portRange(s.Engine)
	if first == 0 {
		return
	}
	free := 31416
	for _, e := range s.all {
		if taken, _ := portRange(e); taken < 65000 {
			free = max(free, taken+100*(1+s.Index))
		}
	}
	fix := fmt.Sprint("fabric_iface_port: ", min(free, 65000))
	own := fmt.Sprintf("engine %d needs ports %d to %d of %s", s.Index, first, last, s.Fabric.Link.Name)
	for _, other := range s.all[:slices.IndexFunc(s.all, func(e plan.Engine) bool { return e.Index == s.Index })] {
		if from, to := portRange(other); from != 0 && other.Fabric.Link.Name == s.Fabric.Link.Name && from <= last && first <= to {
			report(finding.Error, fmt.Sprintf("%s, and engine %d needs %d to %d", own, other.Index, from, to), fix)
			return
		}
	}
	for _, port := range []uint16{s.config.Port, s.config.TelemetryPort.V} {
		if first <= int(port) && int(port) <= last {
			report(finding.Error, fmt.Sprintf("%s, and the server itself listens on %d", own, port), fix)
		}
	}
}
