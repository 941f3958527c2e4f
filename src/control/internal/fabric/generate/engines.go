package generate

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// maxMisses bounds the interfaces that are tried in vain for one provider.
const maxMisses = 16

// pickEngines takes the best candidate that plans, and then one as good for each other NUMA node.
func (c *choice) pickEngines() {
	if c.Interfaces != nil {
		c.pickNamedEngines()
		return
	}
	candidates, misses := c.candidates(), 0
	for _, e := range candidates {
		if misses == maxMisses || len(c.engines) == config.MaxEngines {
			break
		}
		if len(c.engines) > 0 && (!c.complements(e) || c.hasNearerPlane(e, candidates)) {
			continue
		}
		if c.sharesSubnet(e) {
			c.sharedSubnet = true
			continue
		}
		engines := append(slices.Clone(c.engines), e)
		if len(engines) > 1 { // then all have a node
			slices.SortStableFunc(engines, func(a, b candidate) int { return *a.node - *b.node })
		}
		if !c.try(engines) {
			misses++
		}
	}
}

// pickNamedEngines gives an engine to each interface that the user named, or to none.
func (c *choice) pickNamedEngines() {
	named := *c
	for _, name := range c.Interfaces {
		e, bad := c.candidate(name)
		if bad == nil && named.sharesSubnet(e) {
			bad = new(finding.New(finding.Error, CodeNoFabric,
				"%s shares its subnet with another of the interfaces, and UCX's tcp would send by only one of them", name).
				WithFix("use -p ofi+tcp, name only one of them, or give each its own subnet"))
		}
		if bad != nil {
			c.refusal = bad
			return
		}
		named.engines = append(named.engines, e)
	}
	c.try(named.engines)
}

// complements reports whether e is as good as the engines so far, and serves another NUMA node.
func (c *choice) complements(e candidate) bool {
	first := c.engines[0]
	served := slices.ContainsFunc(c.engines, func(other candidate) bool {
		return other.node == nil || host.SameNode(other.node, e.node)
	})
	sameFabric := e.Component != provider.IB || first.Component == provider.IB &&
		e.Ports[0].Subnet() == first.Ports[0].Subnet()
	return e.node != nil && !served && e.asGoodAs(first) && sameFabric
}

func (e candidate) asGoodAs(first candidate) bool {
	return e.Component == first.Component && e.gbps == first.gbps && e.makeshift == first.makeshift &&
		(first.management || !e.management)
}

// equals lists the candidates that are as good as the engines, and are neither theirs nor among their rails.
func (c *choice) equals() (found []candidate) {
	if c.Interfaces != nil {
		return nil
	}
	for _, e := range c.candidates() {
		uses := func(engine plan.Engine) bool {
			isPort := func(port *host.Port) bool { return port.ID == e.Link.Port }
			return engine.Fabric.Link.Name == e.Link.Name || slices.ContainsFunc(engine.Fabric.Ports, isPort)
		}
		if e.asGoodAs(c.engines[0]) && !slices.ContainsFunc(c.plans[0].Engines, uses) {
			found = append(found, e)
		}
	}
	return found
}

// hasNearerPlane reports whether another RoCE port of e's node is in the first engine's subnet, and e is not. Equal
// rates do not make one fabric: ports in different subnets may be on planes that do not reach each other.
func (c *choice) hasNearerPlane(e candidate, candidates []candidate) bool {
	subnet := c.engines[0].Address.Masked()
	return e.RoCE() && e.Address.Masked() != subnet && slices.ContainsFunc(candidates, func(other candidate) bool {
		return other.Address.Masked() == subnet && host.SameNode(other.node, e.node) && c.complements(other)
	})
}

// sharesSubnet reports whether e would be a second engine of UCX's tcp in one subnet of some host. UCX 1.13 then sends
// both engines' traffic by one interface, and with 1.22 the engines of a host cannot reach each other.
func (c *choice) sharesSubnet(e candidate) bool {
	if c.provider.Library() != provider.UCX || e.Component != provider.TCP {
		return false
	}
	for _, other := range c.engines {
		for i, subnet := range e.subnets {
			if subnet.Overlaps(other.subnets[i]) {
				return true
			}
		}
	}
	return false
}

// try adopts the engines if they plan on every host.
func (c *choice) try(engines []candidate) bool {
	trial := *c
	trial.engines = engines
	trial.rails = nil
	bad := trial.plan()
	if bad == nil {
		trial.rails = trial.narrowRails()
	}
	if trial.rails != nil {
		bad = trial.plan()
	}
	if bad != nil {
		c.refusal = new(bad.At(finding.Position{})) // the user has not seen the file
		return false
	}
	*c = trial
	return true
}

// plan plans the file, as it would be written, on every host. It returns the first error.
func (c *choice) plan() *finding.Finding {
	cfg, findings := config.ParseServer(config.Source{Data: []byte(c.write(false) + c.fabricSection())})
	c.plans = nil
	for _, facts := range c.facts {
		p := plan.Build(cfg, facts, nil)
		c.plans = append(c.plans, p)
		for _, f := range slices.Concat(findings, p.Findings) {
			if f.Severity == finding.Error {
				return &f
			}
		}
		if field := firstDifference(p.Contract, c.plans[0].Contract); field != "" {
			return new(finding.New(finding.Error, CodeNoFabric, "%s would differ from %s in %s, which all must share",
				cmp.Or(facts.Hostname, "one host"), cmp.Or(c.facts[0].Hostname, "the first"), field).
				WithFix("compare them with `dmg network scan -p all -v`"))
		}
	}
	return nil
}

// firstDifference passes over a fact that is unknown on one of the hosts.
func firstDifference(a, b contract.Contract) contract.Field {
	for _, d := range a.Diff(b) {
		if !d.Field.Observed() || a[d.Field] != "" && b[d.Field] != "" {
			return d.Field
		}
	}
	return ""
}
