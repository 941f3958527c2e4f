// Package generate writes a daos_server.yml that works on a set of hosts.
package generate

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// CodeNoFabric is hosts that have no provider and interface in common.
const CodeNoFabric finding.Code = "no-common-fabric"

// Options are what the hosts cannot tell.
type Options struct {
	Stock bool // write only what stock DAOS accepts
	// Multirail gives stock DAOS's engines all rails. Railyard's own have them anyway.
	Multirail bool
	Provider  string // instead of the best
	Port      uint16
	Replicas  []string // host:port

	Interfaces []string     // each gets an engine, and no other interface is used
	Subnet     netip.Prefix // only interfaces with an address in it are used

	// The control network, which is passed over where another interface is as fast.
	ControlInterface string
	ControlAddresses []netip.Addr
}

// File is a generated config.
type File struct {
	Text string
	// PassedOver has, for each host, why its better fabric could not be used.
	PassedOver []finding.List
	// Unused names the interfaces that got no engine, although they are as good as those that did.
	Unused finding.List
}

// choice is a config in the making.
type choice struct {
	Options
	facts []*host.Facts
	hosts []*provider.Host
	// omniPathGbps is the rate of the fastest usable Omni-Path interface, or 0.
	omniPathGbps float64

	provider provider.Provider
	engines  []candidate
	// rails is set if the plan's own choice of rails must be narrowed. With one entry, each engine keeps its own port.
	rails []string
	plans []plan.Plan // of engines, on each host
	// sharedSubnet is set if an interface got no engine because UCX's tcp cannot tell it from another.
	sharedSubnet bool
	// refusal is the latest reason why an interface or a set of engines would not do.
	refusal    *finding.Finding
	passedOver []finding.List
	unused     finding.List
}

// Config writes the file. It has been planned on every host, without an error and with one contract.
func Config(hosts []*host.Facts, options Options) (File, error) {
	c, err := choose(hosts, options)
	if err != nil {
		return File{}, err
	}
	c.unused = c.describeEquals()
	return File{Text: c.text(), PassedOver: c.passedOver, Unused: c.unused}, nil
}

func choose(hosts []*host.Facts, options Options) (choice, error) {
	if bad := config.ReplicaProblem(options.Replicas); bad != nil {
		return choice{}, *bad
	}
	if bad := options.stockReplicaProblem(); bad != nil {
		return choice{}, *bad
	}
	providers, bad := options.providers()
	if bad != nil {
		return choice{}, *bad
	}
	start := choice{Options: options, facts: hosts}
	for _, facts := range hosts {
		start.hosts = append(start.hosts, provider.NewHost(facts, nil))
	}
	start.omniPathGbps = start.fastestOmniPath()

	c := start.chooseProvider(providers)
	if c.engines == nil {
		return choice{}, c.whyNone()
	}
	for _, h := range c.hosts {
		c.passedOver = append(c.passedOver, c.betterFabric(h))
	}
	return c, nil
}

func (c *choice) text() string {
	if c.Stock { // there the rails are in the engines' env_vars
		return c.write(true)
	}
	return c.write(false) + c.fabricSection()
}

// describeEquals tells how to use the interfaces that are as good as the engines'.
func (c *choice) describeEquals() finding.List {
	const maxNamed = 16
	equals := c.equals()
	if equals == nil {
		return nil
	}
	named := equals[:min(len(equals), maxNamed)]
	names := strings.Join(namesOf(named), ", ")
	if len(named) < len(equals) {
		names += " and more"
	}
	all := slices.Concat(c.engines, named)
	flags := "--interfaces " + text.Shell(strings.Join(namesOf(all), ","))
	if c.Provider != "" && c.anySharedSubnet(all) {
		flags += " -p ofi+tcp"
	}
	return finding.List{finding.New(finding.Info, provider.CodeUnused,
		"no engine uses %s, which could serve as well as %s", names, c.engines[0].Link.Name).
		WithFix("for an engine on each, run `config generate` with %s", flags)}
}

// providers lists those to try, best first.
func (o Options) providers() ([]provider.Provider, *finding.Finding) {
	if o.Provider == "" {
		return provider.Preferred(o.Stock), nil
	}
	p, bad := provider.Parse(o.Provider)
	if bad == nil && o.Stock {
		return stockProviders(p)
	}
	return []provider.Provider{p}, bad
}

// chooseProvider takes the first provider that gets an engine. If that is UCX's tcp, and it had to leave an interface
// out, a later library that can use them all wins. The result has no engines if no provider works.
func (c choice) chooseProvider(providers []provider.Provider) choice {
	var best choice
	for _, p := range providers {
		trial := c
		trial.provider = p
		trial.pickEngines()
		if best.engines == nil || len(trial.engines) > len(best.engines) && p.Library() != provider.Builtin {
			best = trial
		}
		if best.engines != nil && !best.sharedSubnet {
			break
		}
	}
	return best
}

// whyNone explains the last provider that was tried, which asks the least of the hosts.
func (c *choice) whyNone() finding.Finding {
	first := c.hosts[0]
	switch {
	case c.refusal != nil && (c.Interfaces != nil || len(c.hosts) == 1):
		return *c.refusal
	case len(first.Scan([]provider.Provider{c.provider}, provider.Options{SingleRail: true})) == 0:
		bad := *first.WhyNone(c.provider, provider.Options{})
		if c.Provider == "" { // then the user has not heard of it
			bad.Message = strings.Replace(bad.Message, "offers "+c.provider.Name, "can be used", 1)
		}
		return bad
	case c.Subnet.IsValid():
		return finding.New(finding.Error, CodeNoFabric,
			"no usable interface has one name, and its first address in %s, on every host", c.Subnet).
			WithFix("`network scan -p all -v` shows each interface with its addresses")
	case c.omniPathGbps > 0 && first.LibraryProblem(provider.Libfabric) != nil:
		return *first.LibraryProblem(provider.Libfabric)
	case len(c.hosts) == 1:
		return finding.New(finding.Error, CodeNoFabric, "this host has only bridges and tunnels, which make no fabric").
			WithFix("bring up a card and give it an address; `daos_server network scan -v` shows them")
	}
	return finding.New(finding.Error, CodeNoFabric,
		"no interface has one name, one provider and one kind of address on all %d hosts", len(c.hosts)).
		WithFix("compare them with `dmg network scan -p all -v`, or run `daos_server config generate` on each")
}

// libraryPaths carries over what picked the libraries that answered: an engine inherits nothing.
func (c *choice) libraryPaths() []string {
	if c.provider.Library() == provider.Builtin {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.hosts[0].Answer.Env), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return value == "" || !strings.HasSuffix(name, "_PATH") && !strings.HasSuffix(name, "_DIR")
	})
}
