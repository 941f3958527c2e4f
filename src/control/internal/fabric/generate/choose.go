// Package generate writes a daos_server.yml that works on a set of hosts.
package generate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeNoFabric is hosts that have no provider and interface in common.
const CodeNoFabric finding.Code = "no-common-fabric"

// Options are what the hosts cannot tell.
type Options struct {
	Stock    bool   // write only what stock DAOS accepts
	Provider string // instead of the best
	Port     uint16
	Replicas []string // host:port
}

// The providers to try, best first. ucx+all counts only on RDMA, so that tcp is never chosen under its name.
var (
	preferred = []string{"ofi+efa", "ucx+all", "ofi+verbs", "ucx+tcp", "ofi+tcp", "ofi+tcp;ofi_rxm", "builtin+tcp"}
	// Stock DAOS has no EFA and no built-in engine, and its scan finds nothing for ucx+all.
	preferredByStock = []string{"ucx+dc_x", "ucx+rc", "ucx+ud", "ofi+verbs", "ofi+tcp", "ofi+tcp;ofi_rxm", "ucx+tcp"}
)

// maxMisses bounds the interfaces that are tried in vain for one provider.
const maxMisses = 16

// choice is a config in the making.
type choice struct {
	Options
	hosts      []*provider.Host
	provider   provider.Provider
	engines    []candidate
	plans      []plan.Plan // of engines, on each host
	passedOver []finding.List
}

// candidate is an interface that has the provider on every host.
type candidate struct {
	provider.Fabric      // on the first host
	node            *int // nil unless known and equal everywhere
	gbps            float64
	makeshift       int // 0 for a card with an address; more for what will only do if there is nothing else
}

// File is a generated config.
type File struct {
	Text string
	// PassedOver has, for each host, why its better fabric could not be used.
	PassedOver []finding.List
}

// Config writes the file. It has been planned on every host, without an error and with one contract.
func Config(hosts []*host.Facts, options Options) (File, error) {
	if bad := config.ReplicaProblem(options.Replicas); bad != nil {
		return File{}, *bad
	}
	c := choice{Options: options}
	for _, facts := range hosts {
		c.hosts = append(c.hosts, provider.On(facts, nil))
	}
	names := preferred
	if options.Provider != "" {
		names = []string{options.Provider}
	} else if options.Stock {
		names = preferredByStock
	}
	for _, name := range names {
		var bad *finding.Finding
		if c.provider, bad = provider.Parse(name); bad != nil {
			return File{}, *bad
		}
		if c.Stock && (c.provider.Library() == provider.Builtin || c.provider.Name == "ofi+efa") {
			return File{}, finding.New(finding.Error, provider.CodeUnsupported, "stock DAOS has no provider %s", c.provider.Name).WithFix("drop --stock or -p")
		}
		if c.pickEngines(c.candidates()); c.engines != nil {
			for _, h := range c.hosts {
				c.passedOver = append(c.passedOver, c.betterFabric(h))
			}
			return File{c.write(c.Stock), c.passedOver}, nil
		}
	}
	return File{}, c.whyNone()
}

func (c *choice) candidates() []candidate {
	var found []candidate
	for _, f := range c.hosts[0].Scan([]provider.Provider{c.provider}, provider.Options{SingleRail: true}) {
		bare := f.Link.Kind == provider.BarePort
		if f.Link.Overlay() || c.Stock && bare || c.provider.Component == "" && f.Component == provider.TCP && c.Provider == "" {
			continue
		}
		e := candidate{Fabric: f, node: f.NUMANode(), gbps: f.RateGbps()}
		if !f.Link.Physical() || f.Link.Kind == "bridge" || bare && f.LinkLayer() != host.EFA || f.Address.Addr().IsLinkLocalUnicast() {
			e.makeshift = 1
		}
		if !slices.ContainsFunc(c.hosts[1:], func(h *provider.Host) bool { return !c.narrow(&e, h) }) {
			found = append(found, e)
		}
	}
	// Of equals, one that an engine can be pinned beside comes first, and a card before its VLANs and virtual functions.
	drawbacks := func(e candidate) (n int) {
		if e.node == nil {
			n += 2
		}
		if e.Link.Lower != nil && e.Link.Kind != "bond" || e.Link.Hardware.PhysicalFunction != "" {
			n++
		}
		return n
	}
	slices.SortStableFunc(found, func(a, b candidate) int {
		return cmp.Or(a.makeshift-b.makeshift, cmp.Compare(b.gbps, a.gbps), drawbacks(a)-drawbacks(b))
	})
	return found
}

// narrow keeps of e what also holds on h, and reports whether h has it at all.
func (c *choice) narrow(e *candidate, h *provider.Host) bool {
	link := h.Interface(e.Link.Name)
	f, bad := h.Resolve(c.provider, link, provider.Options{SingleRail: true})
	if link.Name == "" || bad != nil || link.Overlay() {
		return false
	}
	if e.gbps = min(e.gbps, f.RateGbps()); !host.SameNode(e.node, f.NUMANode()) {
		e.node = nil
	}
	return true
}

// pickEngines takes the best candidate that plans, and then one as good for each other NUMA node.
func (c *choice) pickEngines(candidates []candidate) {
	misses := 0
	for _, e := range candidates {
		if misses == maxMisses || len(c.engines) == config.MaxEngines {
			break
		}
		if len(c.engines) > 0 {
			first := c.engines[0]
			served := slices.ContainsFunc(c.engines, func(other candidate) bool { return other.node == nil || host.SameNode(other.node, e.node) })
			otherFabric := e.Component == provider.IB && e.Ports[0].Subnet() != first.Ports[0].Subnet()
			if e.node == nil || served || otherFabric || e.gbps != first.gbps || e.makeshift != first.makeshift {
				continue
			}
		}
		trial := *c
		trial.engines = append(slices.Clone(c.engines), e)
		slices.SortStableFunc(trial.engines, func(a, b candidate) int { return *cmp.Or(a.node, new(0)) - *cmp.Or(b.node, new(0)) })
		if trial.plan() {
			*c = trial
		} else {
			misses++
		}
	}
}

// plan tries the file as it would be written on every host.
func (c *choice) plan() bool {
	cfg, findings := config.ParseServer(config.Source{Data: []byte(c.write(false)), FileOnly: true})
	c.plans = nil
	for _, h := range c.hosts {
		p := plan.Build(cfg, h.Facts, nil)
		if c.plans = append(c.plans, p); findings.Err() != nil || p.Findings.Err() != nil || differ(p.Contract, c.plans[0].Contract) {
			return false
		}
	}
	return true
}

func differ(a, b contract.Contract) bool {
	return slices.ContainsFunc(a.Diff(b), func(d contract.Difference) bool { return !d.Field.Observed() || a[d.Field] != "" && b[d.Field] != "" })
}

func (c *choice) whyNone() error {
	if bad := c.hosts[0].WhyNone(c.provider, provider.Options{}); len(c.hosts[0].Scan([]provider.Provider{c.provider}, provider.Options{})) == 0 {
		return *bad
	}
	if len(c.hosts) == 1 {
		return finding.New(finding.Error, CodeNoFabric, "this host has only bridges and tunnels, which make no fabric").
			WithFix("bring up a card and give it an address; `daos_server network scan -v` shows them")
	}
	return finding.New(finding.Error, CodeNoFabric, "no interface has one name, one provider and one kind of address on all %d hosts", len(c.hosts)).
		WithFix("compare them with `dmg network scan -p all -v`, or run `daos_server config generate` on each")
}

// libraryPaths carries over what picked the libraries that answered: an engine inherits nothing.
func (c *choice) libraryPaths() []string {
	return slices.DeleteFunc(slices.Clone(c.hosts[0].Env), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return c.provider.Library() == provider.Builtin || value == "" || !strings.HasSuffix(name, "_PATH") && !strings.HasSuffix(name, "_DIR")
	})
}
