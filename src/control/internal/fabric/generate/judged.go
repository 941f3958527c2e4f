package generate

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Judged is a config that stands in for a missing one in a check or a test. Unlike a File, it may fail the plan.
type Judged struct {
	Text       string
	PassedOver finding.List // why a better fabric could not be used
	// Best is the fabric of the first engine that works.
	Best provider.Fabric
	// Refusal is why the interfaces that are as good as the engines' got none.
	Refusal *finding.Finding
}

// ToJudge gives what Config would write, and an engine for each likely rail whose cable is out, so that the plan names
// that fault. With everyPort, each interface that is as good as the chosen ones gets an engine too.
func ToJudge(facts *host.Facts, options Options, everyPort bool) (Judged, error) {
	c, err := choose([]*host.Facts{facts}, options)
	if err != nil {
		return Judged{}, err
	}
	judged := Judged{PassedOver: c.passedOver[0], Best: c.engines[0].Fabric}
	if c.selected() {
		judged.Text = c.text()
		return judged, nil
	}
	unplugged := c.unplugged()
	onManagement := c.engines[0].management
	if everyPort {
		judged.Refusal = c.widen(unplugged)
		judged.Best = c.engines[0].Fabric
	}
	if unplugged != nil {
		if onManagement { // it was chosen only for want of those
			c.engines = nil
		}
		c.engines = append(c.engines, unplugged...)
		c.engines = c.engines[:min(len(c.engines), config.MaxEngines)]
		sortAsOnPeers(c.engines)
	}
	judged.Text = c.text()
	return judged, nil
}

// unplugged lists the likely rails that are switched on and have an address, but no carrier.
func (c *choice) unplugged() (found []candidate) {
	best := c.engines[0].Fabric
	for _, link := range c.hosts[0].Alike(best) {
		address := provider.ChooseAddress(link, false)
		// RDMA on InfiniBand works without the carrier of IPoIB.
		works := slices.ContainsFunc(c.engines, func(e candidate) bool { return e.Link.Name == link.Name })
		if link.State == host.LinkNoCarrier && address.IsValid() && !works && !best.Outclasses(link) &&
			!c.isManagement(c.hosts[0], link) {
			e := candidate{Fabric: provider.Fabric{Link: link, Address: address}, node: link.Hardware.NUMANode}
			e.subnets = append(e.subnets, address.Masked())
			found = append(found, e)
		}
	}
	return found
}

// widen gives an engine to each interface that is as good as the chosen ones, or says why it cannot.
func (c *choice) widen(unplugged []candidate) *finding.Finding {
	equals := c.equals()
	all := slices.Concat(c.engines, equals)
	// The unplugged count too, so that this host takes the provider that its healthy peers take.
	changesProvider := c.Provider == "" && c.anySharedSubnet(slices.Concat(all, unplugged))
	if equals == nil && !changesProvider {
		return nil
	}
	sortAsOnPeers(all)
	providers := []provider.Provider{c.provider}
	if changesProvider {
		providers = slices.DeleteFunc(provider.Preferred(false), func(p provider.Provider) bool {
			return p.Component != provider.TCP || p.Library() == provider.UCX
		})
	}
	options := c.Options
	options.Interfaces = namesOf(all)
	var refusal finding.List
	for _, p := range providers {
		options.Provider = p.Name
		wider, err := choose(c.facts, options)
		if err == nil {
			*c = wider
			return nil
		}
		refusal.AddError(err)
	}
	return &refusal[0]
}

// anySharedSubnet reports whether the provider could not keep these engines apart.
func (c choice) anySharedSubnet(engines []candidate) bool {
	for i, e := range engines[:min(len(engines), config.MaxEngines)] {
		c.engines = engines[:i]
		e.Component = engines[0].Component // an unplugged one has none
		if c.sharesSubnet(e) {
			return true
		}
	}
	return false
}

// sortAsOnPeers gives an order that does not depend on which links work. Where subnets do not tell the rails, it does.
func sortAsOnPeers(engines []candidate) {
	node := func(e candidate) int { return *cmp.Or(e.node, new(-1)) }
	slices.SortFunc(engines, func(a, b candidate) int {
		return cmp.Or(node(a)-node(b), text.CompareNames(a.Link.Name, b.Link.Name))
	})
}

func namesOf(engines []candidate) (names []string) {
	for _, e := range engines {
		names = append(names, e.Link.Name)
	}
	return names
}
