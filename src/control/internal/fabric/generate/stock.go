package generate

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// stockProviders lists, best first, the providers that come nearest to the one asked for and that stock DAOS accepts.
func stockProviders(asked provider.Provider) ([]provider.Provider, *finding.Finding) {
	switch {
	case asked.NotInStock:
		return nil, new(finding.New(finding.Error, provider.CodeUnsupported, "stock DAOS has no provider %s", asked.Name).
			WithFix("drop --stock or -p"))
	case asked.AnyTransport():
		return slices.DeleteFunc(provider.Preferred(true), func(p provider.Provider) bool {
			return p.Library() != asked.Library() || asked.Component != "" && p.Component != asked.Component
		}), nil
	}
	first, bad := provider.Parse(contract.ProviderName(asked))
	return []provider.Provider{first}, bad
}

// replacesProvider reports whether the file has another provider than the one that was asked for.
func (c *choice) replacesProvider() bool {
	asked, bad := provider.Parse(c.Provider)
	return bad == nil && asked.Name != c.provider.Name
}

// stockReplicaProblem finds a list of replicas that Railyard takes and stock DAOS refuses.
func (o Options) stockReplicaProblem() *finding.Finding {
	isIPv6 := func(replica string) bool {
		address, err := netip.ParseAddrPort(replica)
		return err == nil && address.Addr().Is6()
	}
	switch {
	case !o.Stock || len(o.Replicas) == 0:
	case len(o.Replicas)%2 == 0:
		return new(finding.New(finding.Error, config.CodeValue, "stock DAOS refuses an even number of replicas").
			WithFix("name one, three or five with -r"))
	case slices.ContainsFunc(o.Replicas, isIPv6):
		return new(finding.New(finding.Error, config.CodeValue, "stock DAOS does not take IPv6 addresses for replicas").
			WithFix("name them by host name or IPv4 address with -r"))
	}
	return nil
}

// stockSettings are an engine's env_vars that hold on every host, and notes on what the file cannot say.
func (c *choice) stockSettings(engine int) (env []plan.Variable, notes []string) {
	env, differing := c.commonStockEnv(engine, c.Multirail)
	first := c.plans[0].Engines[engine]
	switch {
	case !c.Multirail:
	case differing != nil: // half of the settings would let UCX take any device
		env, differing = c.commonStockEnv(engine, false)
		notes = append(notes, "One rail only: the hosts differ. `network plan --format stock --multirail` has each one's.")
	case !first.SpreadsRMA:
		notes = append(notes, "DAOS will use one rail: it needs several, and UCX 1.16 or later with RC or DC.")
	}
	if differing != nil {
		notes = append(notes,
			"The hosts differ in "+strings.Join(differing, ", ")+". `network plan --format stock` has each one's.")
	}
	return env, notes
}

// commonStockEnv splits an engine's env_vars into those that all hosts have alike, and the names of the others.
func (c *choice) commonStockEnv(engine int, multirail bool) (common []plan.Variable, differing []string) {
	hosts := map[[2]string]int{} // by name and value
	for _, p := range c.plans {
		for _, v := range p.Engines[engine].StockEnv(multirail) {
			hosts[[2]string{v.Name, v.Value}]++
		}
	}
	for variable, count := range hosts {
		if count < len(c.plans) {
			differing = append(differing, variable[0])
		}
	}
	slices.Sort(differing)
	common = slices.DeleteFunc(c.plans[0].Engines[engine].StockEnv(multirail), func(v plan.Variable) bool {
		return slices.Contains(differing, v.Name)
	})
	return common, slices.Compact(differing)
}
