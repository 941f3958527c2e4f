package check

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// serversOnly are about a storage engine's own needs, or about choices that only the servers' config makes.
var serversOnly = []finding.Code{codeRDMAUnused, codeUnsuited, codeRailWithoutEngine, codeSocketBuffers}

// clientFixes replace those that would change daos_server.yml.
var clientFixes = map[finding.Code]string{
	codeRailManagement: "list that interface in exclude_fabric_ifaces",
	codeOverlay:        "run the client where it has the fabric's own interface",
}

// Client judges a client's host. It takes a plan for each interface that a process there may get, and the engines'
// addresses in order.
func Client(plans []plan.Plan, engines []netip.Prefix) finding.List {
	var findings finding.List
	for _, p := range plans {
		cfg := &config.Server{Engines: []config.Engine{p.Engines[0].Config}}
		cfg.Fabric.Multirail.V = true
		for _, f := range Run(cfg, p).Findings {
			f.Fix = cmp.Or(clientFixes[f.Code], f.Fix)
			if !slices.Contains(serversOnly, f.Code) {
				findings.Add(f)
			}
		}
	}
	findings.Add(ClientRoutes(plans, engines)...)
	return findings
}

// ClientLibrary refuses a client whose UCX cannot connect to that of some engine.
func ClientLibrary(client plan.Engine, engineVersions []string) finding.List {
	own := client.Host.Library(provider.UCX)
	if client.Fabric.Provider.Library() != provider.UCX || own.Version == "" {
		return nil
	}
	i := slices.IndexFunc(engineVersions, func(version string) bool { return ucxCannotConnect(own.Version, version) })
	if i < 0 {
		return nil
	}
	return finding.List{finding.New(finding.Error, codeLibrary,
		"UCX is %s here, but %.40s on engines; these two cannot connect through a listener, as DAOS does",
		own.Version, engineVersions[i]).
		WithFix("install the engines' release of UCX on this host, or name its folder in LD_LIBRARY_PATH")}
}

// ClientRoutes is the part of Client that judges the routes to the engines.
func ClientRoutes(plans []plan.Plan, engines []netip.Prefix) finding.List {
	if len(plans) == 0 {
		return nil
	}
	report := Report{Routing: plans[0].Engines[0].Host.Routing}
	for _, p := range plans {
		for _, port := range topology.Ports(p) {
			if port.Binding != topology.NoRoute && port.Address.IsValid() && !slices.Contains(report.Ports, port) {
				report.Ports = append(report.Ports, port)
			}
		}
	}
	isOwn := func(engine netip.Prefix) bool {
		return slices.ContainsFunc(plans[0].Engines[0].Host.Interfaces, func(link host.Interface) bool {
			return link.HasAddress(engine.Addr())
		})
	}
	return routesToEngines(&report, slices.DeleteFunc(slices.Clone(engines), isOwn))
}

// routesToEngines expects each port to reach the engines in its subnet, and some port to reach each other engine.
func routesToEngines(client *Report, engines []netip.Prefix) (findings finding.List) {
	if len(client.Ports) == 0 || len(engines) == 0 {
		return nil
	}
	router := topology.NewRouter(client.Routing)
	if router == nil {
		return finding.List{finding.New(finding.Warning, CodeRoutesUnjudged,
			"the host has too many routes to judge those to the engines").
			WithFix("ip route get %s  # shows the way to one of them", engines[0].Addr())}
	}
	system := &Report{}
	for i, port := range client.Ports {
		var peers rail
		for _, engine := range engines {
			serves := func(p topology.Port) bool {
				return p.Address.Contains(engine.Addr()) || router.Lookup(p, engine.Addr()).Route.Uses(p.Interface)
			}
			if port.Address.Contains(engine.Addr()) || i == 0 && !slices.ContainsFunc(client.Ports, serves) {
				peers.ports = append(peers.ports, railPort{topology.Port{Address: engine}, system})
				peers.addresses = append(peers.addresses, engine.Addr())
			}
		}
		from := railPort{port, client}
		if detours := peers.detours(from, router, maxDetours); detours != nil {
			findings.Add(describeDetour(from, detours[0]).WithFix("%s", routeFix(from, detours)))
		}
	}
	return findings
}
