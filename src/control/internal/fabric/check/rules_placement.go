package check

import (
	"fmt"
	"strconv"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// An engine on the wrong node, interface or port. CodeLoopback is also found across hosts.
const (
	codeNUMAMismatch finding.Code = "numa-mismatch"
	codeOverlay      finding.Code = "overlay-fabric"
	CodeLoopback     finding.Code = "loopback-fabric"
	codePortOverlap  finding.Code = "port-overlap"
)

var placementRules = []rule{numaMismatch, overlayFabric, loopbackFabric, portOverlap}

const (
	pickInterface   = "daos_server config generate  # and take its fabric_iface"
	loopbackMessage = "engines are on loopback, which no other host of the system can reach"
)

func numaMismatch(s subject) finding.List {
	near := s.Fabric.NUMANode()
	if !s.Host.HasCPUs(near) || len(s.CPUs) == 0 || host.SameNode(near, s.NUMANode) {
		return nil
	}
	return finding.List{finding.New(finding.Warning, codeNUMAMismatch,
		"engine %d is pinned to NUMA node %d, but %s is on node %d, so its traffic crosses sockets",
		s.Index, *s.NUMANode, s.Fabric.Link.Name, *near).
		WithFix("pinned_numa_node: %d", *near)}
}

func overlayFabric(s subject) finding.List {
	link := s.Fabric.Link
	if !link.Overlay() {
		return nil
	}
	return finding.List{finding.New(finding.Warning, codeOverlay,
		"%s is a %s with no card of its own, as containers and tunnels use; other hosts may not reach it",
		link.Name, link.Kind).
		WithFix(pickInterface)}
}

func loopbackFabric(s subject) finding.List {
	if s.Fabric.Link.Class != host.ClassLoopback || replicaHosts(s.config) < 2 {
		return nil
	}
	return finding.List{finding.New(finding.Error, CodeLoopback, loopbackMessage).WithFix(pickInterface)}
}

// portRange is what a DAOS engine listens on: a port for each thread and two more, and four at the least.
func portRange(e plan.Engine) (first, last int) {
	first, _ = strconv.Atoi(e.Lookup("D_PORT")) // 0 if the engine has none
	return first, first + max(e.Config.Threads+2, 4) - 1
}

// freePort is a first port for the engine that lies past the ranges of all the others.
func (s subject) freePort() int {
	const customary, highest, step = 31416, 65000, 100
	free := customary
	for _, e := range s.all {
		if first, last := portRange(e); first < highest {
			free = max(free, first+max(step, last-first+1)*(1+s.Index))
		}
	}
	return min(free, highest)
}

func portOverlap(s subject) finding.List {
	first, last := portRange(s.Engine)
	if first == 0 {
		return nil
	}
	var clashes []string
	for _, other := range s.all {
		from, to := portRange(other)
		if other.Index < s.Index && other.Fabric.Link.Name == s.Fabric.Link.Name && from != 0 && from <= last && first <= to {
			clashes = append(clashes, fmt.Sprintf("engine %d needs %d to %d", other.Index, from, to))
		}
	}
	for _, port := range []uint16{s.config.Port, s.config.TelemetryPort.V} {
		if first <= int(port) && int(port) <= last {
			clashes = append(clashes, fmt.Sprint("the server itself listens on ", port))
		}
	}
	if clashes == nil {
		return nil
	}
	return finding.List{finding.New(finding.Error, codePortOverlap,
		"engine %d needs ports %d to %d of %s, and %s", s.Index, first, last, s.Fabric.Link.Name, clashes[0]).
		WithFix("fabric_iface_port: %d", s.freePort())}
}
