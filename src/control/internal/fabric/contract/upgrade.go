package contract

import (
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// Upgrade turns a contract of release 0.1.0 into the one that the same hosts and configs give today, as far as the old
// one tells. Where it does not, as for traffic_class: none on a host without a global class, the settings really
// change, and the system adopts the new contract like any other change.
func Upgrade(released Contract) Contract {
	p, bad := provider.Parse(released[Provider])
	if bad != nil { // a server without engines has no contract
		return released
	}
	c := released.For(p)
	c[Provider] = ProviderName(p)
	if p.Library() != provider.UCX {
		return c
	}
	if c[UCXClass] == "" && c[HostClass] != "" { // traffic_class: none on a host with a global class
		c[UCXClass] = "0"
	}
	if c[HostClass] == c[UCXClass] {
		delete(c, HostClass)
	}
	roceV2 := c.usesUCXVerbs() && c[LinkLayer] == string(host.Ethernet) && c[RoCEVersion] != "v1"
	switch {
	case roceV2 && c[UCXClass] == "":
		c[UCXClass] = UCXDefaultClass
	case !roceV2 && c[UCXClass] == "0":
		delete(c, UCXClass)
	}
	return c
}
