package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// Options are the config's choices of rails, for a scan that must agree with the plan.
func Options(fabric config.Fabric) provider.Options {
	options := provider.Options{SingleRail: !fabric.Multirail.V}
	for _, rail := range fabric.Rails {
		options.Rails = append(options.Rails, rail.V)
	}
	return options
}

// resolve finds the engine's devices and NUMA node, or reports why it has none.
func (e *draft) resolve(facts *host.Facts, hosts map[string]*provider.Host) bool {
	key := strings.Join(e.asked, "\x00")
	if hosts[key] == nil {
		hosts[key] = provider.NewHost(facts, e.asked)
	}
	e.Host = hosts[key]
	e.checkNames()
	e.adoptUCXConf()
	usable := e.provider.Name != "" && e.Config.Iface.Written()
	if bad := e.Host.LibraryProblem(e.provider.Library()); e.provider.Name != "" && bad != nil {
		e.blame(bad)
		usable = false
	}
	link, bad := e.Host.FindInterface(e.Config.Iface.V)
	if bad == nil && usable {
		e.Fabric, bad = e.Host.Resolve(e.provider, link, e.options())
	}
	if bad != nil && e.Config.Iface.Written() {
		e.blame(bad)
	}
	e.bind()
	if !usable || bad != nil {
		return false
	}
	e.checkRails()
	e.narrowDevices()
	return true
}

// options let an override choose devices and addresses, so that it is checked like the value it replaces.
func (e *draft) options() provider.Options {
	options := Options(e.cfg.Fabric)
	options.IPv6 = e.given[addressFormat].Value == "ipv6"
	if e.provider.Library() != provider.UCX {
		return options
	}
	if options.Rails == nil {
		options.Rails = e.givenDevices()
	}
	if index, err := strconv.Atoi(e.given[gidIndex].Value); err == nil {
		options.GIDIndex = &index
	}
	if pkey, err := strconv.ParseUint(e.given[partitionKey].Value, 0, 16); err == nil {
		options.PKey = new(host.PKey(pkey))
	}
	return options
}

func (e *draft) givenDevices() []string {
	return strings.FieldsFunc(e.given[netDevices].Value, func(r rune) bool { return r == ',' })
}

// checkRails lets no rail go missing in silence: it would cost half the bandwidth.
// One that another engine sits on is that engine's error.
func (e *draft) checkRails() {
	f, named := e.Fabric, e.cfg.Fabric.Rails
	if len(named) > 0 && !f.Multirail() {
		e.fail(CodeUnhonoured, named[0].At, "fabric.rails needs UCX on RDMA ports, and %s on %s has one device", f.Provider.Name, f.Link.Name).
			fix("remove fabric.rails, or use provider: ucx+all on an RDMA interface")
		return
	}
	misfits := map[*host.Port]provider.Misfit{}
	e.Host.JudgeRails(f, e.options(), func(port *host.Port, misfit provider.Misfit) {
		misfits[port] = misfit
		planned := slices.ContainsFunc(e.cfg.Engines, func(other config.Engine) bool { return e.Host.Interface(other.Iface.V).Port == port.ID })
		if len(named) == 0 && !planned && (misfit == provider.MisfitWaiting || misfit == provider.MisfitDown && e.isCabled(port)) {
			bad := e.Host.PortProblem(port)
			e.warn(CodeRailNotReady, e.Config.Iface.At, "%s lacks a rail: %s", f.Link.Name, bad.Message).fix("%s", bad.Fix)
		}
	})
	for _, rail := range named {
		switch port := e.Host.NamedPort(rail.V); {
		case port == nil:
			e.fail(CodeRail, rail.At, "fabric.rails names %q, which is no RDMA port of this host, nor an interface on one", rail.V).
				fix("use names from `daos_server network scan -v`")
		case e.Host.PortProblem(port) != nil:
			e.findings.Add(e.Host.PortProblem(port).At(rail.At))
		case misfits[port] != "":
			e.fail(CodeRail, rail.At, "%s cannot be a rail of %s: %s", port.ID, f.Link.Name, misfits[port]).fix("mend that, or remove %s from fabric.rails", rail.V)
		}
	}
}

// isCabled tells a port that should be up from a spare one: its interface is switched on and has an address.
func (e *draft) isCabled(port *host.Port) bool {
	return port.State != "" && slices.ContainsFunc(e.Host.Interfaces, func(link host.Interface) bool {
		return link.Port == port.ID && link.State != host.LinkDown && len(link.Routable()) > 0
	})
}

// narrowDevices applies an override of UCX_NET_DEVICES, which UCX itself would only warn about.
func (e *draft) narrowDevices() {
	f, given, devices := &e.Fabric, e.given[netDevices], e.givenDevices()
	if f.Provider.Library() != provider.UCX || len(devices) == 0 {
		return
	}
	var ports []*host.Port
	for _, device := range devices {
		i := slices.Index(f.Devices, device)
		switch {
		case i < 0 && !e.cfg.Fabric.Multirail.V && len(devices) > 1:
			e.fail(CodeContradiction, given.At, "%s names several devices, which contradicts fabric.multirail at %s", netDevices, e.cfg.Fabric.Multirail.At).fix("remove one of the two")
			return
		case i < 0:
			e.fail(CodeBadValue, given.At, "%s names %.40q, which %s on %s (%s) cannot use", netDevices, device, f.Provider.Name, f.Link.Name, e.Config.Iface.At).
				fix("remove it, and the plan names the devices; `daos_server network scan -v` says why one is left out")
			return
		case f.Multirail():
			ports = append(ports, f.Ports[i])
		}
	}
	if rails := e.cfg.Fabric.Rails; len(rails) > 0 && len(devices) != len(f.Devices) {
		e.fail(CodeContradiction, given.At, "%s=%s contradicts fabric.rails at %s", netDevices, given.Value, rails[0].At).fix("remove one of the two")
	}
	// UCX does not mind their order, and D_DOMAIN takes the first.
	if own := slices.Index(devices, f.Devices[0]); own > 0 {
		devices[0], devices[own], ports[0], ports[own] = devices[own], devices[0], ports[own], ports[0]
	} else if own < 0 {
		e.warn(CodeBadValue, given.At, "%s leaves out %s, the port behind %s; DAOS connects through that", netDevices, f.Devices[0], f.Link.Name).fix("remove it, or change fabric_iface")
	}
	f.Devices, f.Ports = devices, ports
}

// bind picks the NUMA node: the pinned one, or else the fabric's.
func (e *draft) bind() {
	pinned := e.Config.NUMANode
	if e.NUMANode = e.Fabric.NUMANode(); pinned.Written() {
		e.NUMANode = new(int(pinned.V))
	}
	var withCPUs []string
	for _, node := range e.Host.Nodes {
		if len(node.CPUs) > 0 {
			withCPUs = append(withCPUs, fmt.Sprint(node.ID))
		}
		if host.SameNode(&node.ID, e.NUMANode) {
			e.CPUs = node.CPUs
		}
	}
	if withCPUs == nil && !e.Host.Inferred { // a kernel without NUMA is one node
		withCPUs, e.NUMANode = []string{"0"}, nil
	}
	if pinned.Written() && withCPUs != nil && !slices.Contains(withCPUs, fmt.Sprint(pinned.V)) {
		e.fail(CodeNUMANode, pinned.At, "this host has no NUMA node %d with CPUs; it has %s", pinned.V, strings.Join(withCPUs, ", ")).
			fix("remove pinned_numa_node, and the engine runs on its interface's node")
	}
}
