package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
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
// hosts has one view of the facts for each environment, which engines share.
func (e *draft) resolve(facts *host.Facts, hosts map[string]*provider.Host) bool {
	key := strings.Join(e.asked, "\x00")
	if hosts[key] == nil {
		hosts[key] = provider.NewHost(facts, e.asked)
	}
	e.Host = hosts[key]
	e.checkWithLibraries()
	e.adoptUCXConf()
	usable := e.provider.Name != "" && e.Config.Iface.Written()
	if bad := e.Host.LibraryProblem(e.provider.Library()); e.provider.Name != "" && bad != nil {
		e.reportHostProblem(*bad)
		usable = false
	}
	var taken []string
	for _, other := range e.cfg.Engines {
		taken = append(taken, other.Iface.V)
	}
	link, bad := e.Host.FindInterface(e.Config.Iface.V, taken...)
	if bad == nil && usable {
		e.Fabric, bad = e.Host.Resolve(e.provider, link, e.options())
		if bad != nil {
			e.unusable = &Unusable{Engine: e.Engine, Problem: *bad}
			e.unusable.Fabric = provider.Fabric{Provider: e.provider, Link: link, Devices: []string{link.Name}}
		}
	}
	if bad != nil && e.Config.Iface.Written() {
		e.reportHostProblem(*bad)
	}
	e.chooseNUMANode()
	if !usable || bad != nil {
		return false
	}
	e.checkRails()
	e.narrowDevices()
	return true
}

// reportHostProblem adds a problem of the host, at the config line that chose the device or library.
func (e *draft) reportHostProblem(problem finding.Finding) {
	at := e.Config.Iface.At
	switch problem.Code {
	case provider.CodeLibraryMissing, provider.CodeLibraryFailed:
		at = e.Config.Provider.At
	case provider.CodeLibraryBlind:
		if filters := variablesOf(e.provider.Library(), e.Host.Answer.Env); filters != nil {
			problem = problem.WithFix("see whether it is hidden by %.200s; if not, %s",
				strings.Join(filters, " or "), problem.Fix)
		}
	}
	e.findings.Add(problem.At(cmp.Or(problem.Position, at)))
}

// options let env_vars take part in the choice of devices and addresses, so that they get the same checks as the keys.
func (e *draft) options() provider.Options {
	options := Options(e.cfg.Fabric)
	options.Client = e.client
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

// checkRails reports the rails that the engine should have and does not.
func (e *draft) checkRails() {
	f, named := e.Fabric, e.cfg.Fabric.Rails
	if len(named) > 0 && !f.Multirail() {
		e.findings.Add(finding.New(finding.Error, CodeUnsupported,
			"fabric.rails needs UCX on RDMA ports, and %s on %s has one device", f.Provider.Name, f.Link.Name).
			At(named[0].At).WithFix("remove fabric.rails, or use provider: ucx+all on an RDMA interface"))
		return
	}
	misfits := map[*host.Port]provider.Misfit{}
	e.Host.JudgeRails(f, e.options(), func(port *host.Port, misfit provider.Misfit) {
		misfits[port] = misfit
		notReady := misfit == provider.MisfitWaiting || misfit == provider.MisfitDown && e.isCabled(port)
		if notReady && len(named) == 0 && !e.hasEngine(port) { // an engine's own port is that engine's error
			problem := e.Host.PortProblem(port)
			e.findings.Add(finding.New(finding.Warning, CodeRailNotReady, "%s lacks a rail: %s", f.Link.Name, problem.Message).
				At(e.Config.Iface.At).WithFix("%s", problem.Fix))
		}
	})
	for _, rail := range named {
		port := e.Host.NamedPort(rail.V)
		switch {
		case port == nil:
			e.findings.Add(finding.New(finding.Error, CodeRail,
				"fabric.rails names %q, which is no RDMA port of this host, nor an interface on one", rail.V).
				At(rail.At).WithFix("use names from `daos_server network scan -v`"))
		case e.Host.PortProblem(port) != nil:
			e.findings.Add(e.Host.PortProblem(port).At(rail.At))
		case misfits[port] != "":
			e.findings.Add(finding.New(finding.Error, CodeRail,
				"%s cannot be a rail of %s: %s", port.ID, f.Link.Name, misfits[port]).
				At(rail.At).WithFix("correct that, or remove %s from fabric.rails", rail.V))
		}
	}
}

// hasEngine reports whether the port is behind the fabric_iface of any of the host's engines.
func (e *draft) hasEngine(port *host.Port) bool {
	return slices.ContainsFunc(e.cfg.Engines, func(engine config.Engine) bool {
		return e.Host.Interface(engine.Iface.V).Port == port.ID
	})
}

// isCabled tells a port that should be up from a spare one: its interface is switched on and has an address.
func (e *draft) isCabled(port *host.Port) bool {
	return port.State != "" && slices.ContainsFunc(e.Host.Interfaces, func(link host.Interface) bool {
		return link.Port == port.ID && link.State != host.LinkDown && len(link.Routable()) > 0
	})
}

// narrowDevices applies the user's UCX_NET_DEVICES. It refuses a wrong device, of which UCX itself would only warn.
func (e *draft) narrowDevices() {
	f, given, devices := &e.Fabric, e.given[netDevices], e.givenDevices()
	if !usesUCX(e) || len(devices) == 0 {
		return
	}
	multirail := e.cfg.Fabric.Multirail
	var ports []*host.Port
	for _, device := range devices {
		i := slices.Index(f.Devices, device)
		switch {
		case i < 0 && !multirail.V && len(devices) > 1:
			e.findings.Add(finding.New(finding.Error, CodeContradiction,
				"%s names several devices, which contradicts fabric.multirail at %s", netDevices, multirail.At).
				At(given.At).WithFix("remove one of the two"))
			return
		case i < 0:
			e.findings.Add(finding.New(finding.Error, CodeBadValue, "%s names %.40q, which %s on %s (%s) cannot use",
				netDevices, device, f.Provider.Name, f.Link.Name, e.Config.Iface.At).
				At(given.At).
				WithFix("remove it, and the plan names the devices; `daos_server network scan -v` says why one is left out"))
			return
		case f.Multirail():
			ports = append(ports, f.Ports[i])
		}
	}
	if rails := e.cfg.Fabric.Rails; len(rails) > 0 && len(devices) != len(f.Devices) {
		e.findings.Add(finding.New(finding.Error, CodeContradiction,
			"%s=%s contradicts fabric.rails at %s", netDevices, given.Value, rails[0].At).
			At(given.At).WithFix("remove one of the two"))
	}
	own := slices.Index(devices, f.Devices[0])
	switch {
	case own < 0:
		e.findings.Add(finding.New(finding.Warning, CodeBadValue,
			"%s leaves out %s, the port behind %s; DAOS connects through that", netDevices, f.Devices[0], f.Link.Name).
			At(given.At).WithFix("remove it, or change fabric_iface"))
	case own > 0: // UCX ignores the order, but a Fabric has the engine's own port first
		devices[0], devices[own] = devices[own], devices[0]
		ports[0], ports[own] = ports[own], ports[0]
	}
	f.Devices, f.Ports = devices, ports
}

// chooseNUMANode takes the pinned node, or else the fabric's.
func (e *draft) chooseNUMANode() {
	pinned := e.Config.NUMANode
	e.NUMANode = e.Fabric.NUMANode()
	if pinned.Written() {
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
		e.findings.Add(finding.New(finding.Error, CodeNUMANode,
			"this host has no NUMA node %d with CPUs; it has %s", pinned.V, strings.Join(withCPUs, ", ")).
			At(pinned.At).WithFix("remove pinned_numa_node, and the engine runs on its interface's node"))
	}
}
