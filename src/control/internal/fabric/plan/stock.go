package plan

import (
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// setByStock are the variables that stock DAOS works out from its own keys and its own scan.
var setByStock = []string{
	providerVariable, "D_INTERFACE", "D_PORT", domainVariable, timeoutVariable, string(contract.SRX),
	AuthKeyVariable, "D_LOG_MASK", "D_LOG_FILE",
}

// stockRDMA is what DAOS's guide asks for with UCX on RDMA.
var stockRDMA = []Variable{
	{Name: "UCX_SOCKADDR_TLS_PRIORITY", Value: "rdmacm", Origin: FromDefault, Reason: "DAOS connects through RDMA-CM"},
	{Name: "UCX_IB_FORK_INIT", Value: "n", Origin: FromDefault, Reason: "DAOS asks for this with UCX"},
}

// StockEnv lists the env_vars that give the engine its plan under stock DAOS, less those that the config has already.
// Without multirail the engine gets only its own port, which is what DAOS tests.
func (e Engine) StockEnv(multirail bool) []Variable {
	var env []Variable
	if multirail && e.SpreadsRMA {
		// Stock sets the variable unless env_vars names it, and drops an entry without a value.
		env = append(env, Variable{Name: domainVariable, Origin: FromHost, Reason: "empty, or DAOS would use only one rail"})
	}
	for _, v := range e.Env {
		planned := v.Origin == FromHost || v.Origin == FromKey
		if !planned || slices.Contains(setByStock, v.Name) || settingFor(v.Name).multirail && !multirail {
			continue
		}
		if v.Name == netDevices && !multirail {
			v.Value, v.Reason = e.Fabric.Devices[0], "the device behind the interface"
		}
		env = append(env, v)
	}
	for _, v := range stockRDMA {
		if e.Fabric.Multirail() && e.Lookup(v.Name) == "" {
			env = append(env, v)
		}
	}
	return env
}

// StockFindings is the plan's findings as they hold under stock DAOS, which refuses some of what Railyard takes.
func (p Plan) StockFindings(multirail bool) finding.List {
	findings := slices.DeleteFunc(slices.Clone(p.Findings), func(f finding.Finding) bool {
		return !multirail && (f.Code == CodeRailsUnused || f.Code == CodeRailPlanes)
	})
	for _, e := range p.Engines {
		f := e.Fabric
		if !StockAccepts(f.Provider) {
			findings.Add(finding.New(finding.Error, provider.CodeUnsupported,
				"stock DAOS does not start with provider %s", f.Provider.Name).
				At(e.Config.Provider.At).WithFix("write the provider that `daos_server config generate --stock` chooses"))
		}
		if f.Link.Kind == provider.BarePort {
			findings.Add(finding.New(finding.Error, provider.CodeNoAddress,
				"stock DAOS needs an IP interface, and %s is an RDMA port without one", f.Link.Name).
				At(e.Config.Iface.At).WithFix("name an interface with an IP address in fabric_iface"))
		}
		if multirail && len(f.Devices) == 1 {
			findings.Add(finding.New(finding.Warning, CodeNoEffect,
				"--multirail has no effect on %s, where %s has one device", f.Link.Name, f.Provider.Name).
				WithFix("use UCX on RDMA ports, with no %s in env_vars; `daos_server network scan -v` shows the rails", netDevices))
		}
		if key := e.Config.AuthKey; key.Written() && f.Provider.Library() == provider.Libfabric {
			findings.Add(finding.New(finding.Error, CodeBadValue,
				"stock DAOS's engine does not start with fabric_auth_key and %s", f.Provider.Name).
				At(key.At).WithFix("remove it"))
		}
	}
	return findings
}

// StockAccepts reports whether stock DAOS starts with the provider. It reads a comma as the start of a second
// provider, and its scan at start-up finds nothing for a name that does not stand for one kind of transport.
func StockAccepts(p provider.Provider) bool {
	return !p.NotInStock && !p.AnyTransport() && p.Name == contract.ProviderName(p)
}
