package agent

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// What can go wrong with the choice of an interface, besides the routes.
const (
	CodeNetworkUnknown finding.Code = "network-unknown"
	CodePassedOver     finding.Code = "interface-passed-over"
)

// Choice is a client's plan on the interface that was chosen for it. It may be used only if Findings has no error.
type Choice struct {
	plan.Plan
	// usable has a plan for each interface that some process of this host might get, the chosen one too.
	usable []plan.Plan
}

// Fabric is the chosen interface with its devices, or the zero value if there is none.
func (c Choice) Fabric() provider.Fabric {
	if len(c.Engines) == 0 {
		return provider.Fabric{}
	}
	return c.Engines[0].Fabric
}

// chooser finds the interface for a client. It only computes.
type chooser struct {
	cfg     *config.Agent
	info    attach.Info
	planner *plan.Client
	host    *provider.Host
	engines []netip.Prefix
}

func newChooser(cfg *config.Agent, info attach.Info, planner *plan.Client, facts *host.Facts) chooser {
	return chooser{cfg, info, planner, provider.NewHost(facts, planner.Question().Env), info.Engines()}
}

// choose takes, of the interfaces on the engines' network that meet the contract, the one nearest the caller.
func (c chooser) choose(from caller) Choice {
	choice := Choice{Plan: plan.Plan{Findings: slices.Clone(c.planner.Findings)}}
	links, bad := c.candidates()
	if bad != nil {
		choice.Findings.Add(*bad)
		return choice
	}
	var usable []plan.Plan
	var causes finding.List
	for _, link := range links {
		if p := c.planOn(link); p.Findings.Err() == nil {
			usable = append(usable, p)
		} else {
			causes.Add(p.Findings.Errors()...)
		}
	}
	if len(usable) == 0 {
		choice.Findings.Add(causes[:min(len(causes), maxListed)]...)
		return choice
	}
	if bad := c.ambiguity(usable); bad != nil {
		choice.Findings.Add(*bad)
		return choice
	}
	best := c.nearest(usable, from)
	choice.Engines, choice.Contract, choice.usable = best.Engines, best.Contract, usable
	choice.Findings.Add(best.Findings...)
	choice.Findings.Add(check.ClientLibrary(best.Engines[0], c.info.LibraryVersions)...)
	choice.Findings.Add(check.ClientRoutes(usable, c.engines).Errors()...)
	if len(c.engines) > 0 { // otherwise most were never meant
		for _, cause := range causes[:min(len(causes), maxListed)] {
			choice.Findings.Add(finding.New(finding.Warning, CodePassedOver,
				"an interface on the engines' network is not used: %s", cause.Message).WithFix("%s", cause.Fix))
		}
	}
	return choice
}

// maxListed is how many interfaces, or faults of them, the output names.
const maxListed = 8

// candidates lists the allowed interfaces that are surest to be on the engines' network.
func (c chooser) candidates() ([]host.Interface, *finding.Finding) {
	links, bad := c.allowed()
	if bad != nil {
		return nil, bad
	}
	if len(c.engines) == 0 {
		return links, nil
	}
	if c.engines[0].Addr().IsLoopback() && !c.isOwn(c.info.From) {
		return nil, new(finding.New(finding.Error, check.CodeLoopback,
			"the engines are on the loopback of %s, which no other host can reach", c.info.From).
			WithFix("give them a fabric_iface that this host reaches"))
	}
	reached := reaches(c.host, c.engines)
	best := unreached
	for _, link := range links {
		best = max(best, reached[link.Name])
	}
	surest := slices.DeleteFunc(slices.Clone(links), func(link host.Interface) bool { return reached[link.Name] != best })
	// A default route mostly leads to the management network. It will do if the answer has just come by it from an
	// engine's address, or if somebody has named the interface.
	fromEngine := slices.ContainsFunc(c.engines, func(e netip.Prefix) bool { return e.Addr() == c.info.From })
	switch {
	case best >= byRoute, best == byDefaultRoute && (fromEngine || c.named()):
		return surest, nil
	case best == byDefaultRoute:
		return nil, new(finding.New(finding.Error, check.CodeRouteOutside,
			"only the default route, by %s, leads to the engines at %s, and that may be the management network",
			surest[0].Name, c.engines[0].Addr()).
			WithFix("give the fabric's interface an address or a route; or, if %s is the way, "+
				"list it in include_fabric_ifaces", surest[0].Name))
	}
	// An RDMA port without IP cannot be judged by routes, so it serves only where somebody has named it.
	hasIP := func(link host.Interface) bool { return link.Kind != provider.BarePort }
	bare := slices.DeleteFunc(slices.Clone(links), hasIP)
	if len(bare) > 0 && c.named() {
		return bare, nil
	}
	return nil, new(finding.New(finding.Error, check.CodeRouteMissing,
		"no interface leads to the engines at %s; the client may use %s", c.engines[0].Addr(), describe(links)).
		WithFix("give the fabric's interface an address in the engines' subnet, or a route to it"))
}

func (c chooser) isOwn(addr netip.Addr) bool {
	has := func(link host.Interface) bool { return link.HasAddress(addr) }
	return !addr.IsValid() || addr.IsLoopback() || slices.ContainsFunc(c.host.Interfaces, has)
}

// named reports whether the config or the environment lists the interfaces to use.
func (c chooser) named() bool {
	return c.planner.Interface().Written() || c.cfg.Include != nil || c.cfg.Devices != nil
}

// allowed lists the interfaces that the config and D_INTERFACE leave.
func (c chooser) allowed() ([]host.Interface, *finding.Finding) {
	if wanted := c.planner.Interface(); wanted.Written() {
		link, bad := c.host.FindInterface(wanted.V)
		if bad != nil {
			return nil, new(bad.At(wanted.At).WithFix("unset D_INTERFACE, and the interface is chosen for each host"))
		}
		return []host.Interface{link}, nil
	}
	onLoopback := c.info.Hint.Class == host.ClassLoopback
	all := slices.DeleteFunc(slices.Clone(c.host.Candidates), func(link host.Interface) bool {
		return (link.Class == host.ClassLoopback) != onLoopback
	})
	links := slices.DeleteFunc(slices.Clone(all), func(link host.Interface) bool { return !c.cfg.Allows(link.Name) })
	switch {
	case len(all) == 0:
		return nil, new(finding.New(finding.Error, provider.CodeNoInterface, "this host has no interface but loopback").
			WithFix("run the client where it has the host's network"))
	case len(links) == 0:
		return nil, new(finding.New(finding.Error, provider.CodeNoInterface,
			"the config allows none of this host's interfaces, which are %s", describe(all)).
			WithFix("correct include_fabric_ifaces, exclude_fabric_ifaces or fabric_ifaces"))
	}
	return links, nil
}

// describe names interfaces with their addresses.
func describe(links []host.Interface) string {
	var words []string
	for _, link := range links[:min(len(links), maxListed)] {
		address := "no address"
		if first := provider.ChooseAddress(link, false); first.IsValid() {
			address = first.String()
		}
		words = append(words, link.Name+" ("+address+")")
	}
	if more := len(links) - maxListed; more > 0 {
		words = append(words, text.Count(more, "other"))
	}
	return strings.Join(words, ", ")
}

// planOn plans the client on one interface, with those of its rails that the config allows.
// A stock engine has one rail, and so has its client.
func (c chooser) planOn(link host.Interface) plan.Plan {
	_, railyard := c.info.Known()
	p := c.planner.Plan(c.host.Facts, link.Name, provider.Options{SingleRail: !railyard})
	ports := topology.Ports(p)
	var rails []string
	for i, port := range ports {
		if i == 0 || c.cfg.Allows(cmp.Or(port.Interface, port.RDMA.Device)) {
			rails = append(rails, port.RDMA.String())
		}
	}
	switch len(rails) {
	case len(ports):
		return p
	case 1:
		return c.planner.Plan(c.host.Facts, link.Name, provider.Options{SingleRail: true})
	}
	return c.planner.Plan(c.host.Facts, link.Name, provider.Options{Rails: rails})
}

// ambiguity refuses to guess between IP networks where the system tells no engine's address.
func (c chooser) ambiguity(usable []plan.Plan) *finding.Finding {
	first := usable[0].Engines[0]
	if len(c.engines) > 0 || len(usable) == 1 || c.named() || topology.BindingOf(first) == topology.NoRoute {
		return nil
	}
	return new(finding.New(finding.Error, CodeNetworkUnknown,
		"the system tells no engine's address, and both %s and %s could be on its network",
		first.Fabric.Link.Name, usable[1].Engines[0].Fabric.Link.Name).
		WithFix("start the engines, or list the fabric's interfaces in include_fabric_ifaces"))
}

// nearest takes the interface nearest the caller, and of those the fastest. A job's processes share out equal ones.
func (c chooser) nearest(usable []plan.Plan, from caller) plan.Plan {
	compare := func(a, b plan.Plan) int {
		x, y := a.Engines[0].Fabric, b.Engines[0].Fabric
		return cmp.Or(
			cmp.Compare(offOwnPort(x), offOwnPort(y)),
			cmp.Compare(from.distanceTo(c.nodeOf(x, from)), from.distanceTo(c.nodeOf(y, from))),
			cmp.Compare(y.RateGbps(), x.RateGbps()),
		)
	}
	best := slices.MinFunc(usable, compare)
	equals := slices.DeleteFunc(slices.Clone(usable), func(p plan.Plan) bool { return compare(p, best) != 0 })
	return equals[from.localRank%len(equals)]
}

// offOwnPort is 1 if the caller's UCX_NET_DEVICES leaves out the port behind the interface, and otherwise 0.
func offOwnPort(f provider.Fabric) int {
	if len(f.Ports) > 0 && f.Ports[0].ID != f.Link.Port {
		return 1
	}
	return 0
}

// nodeOf is the interface's NUMA node. fabric_ifaces beats the hardware, and may list an interface under several.
func (c chooser) nodeOf(f provider.Fabric, from caller) *int {
	var node *int
	for _, device := range c.cfg.Devices {
		nearer := node == nil || from.distanceTo(&device.NUMANode) < from.distanceTo(node)
		if device.Iface.V == f.Link.Name && nearer {
			node = &device.NUMANode
		}
	}
	return cmp.Or(node, f.NUMANode())
}
