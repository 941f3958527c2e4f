package plan

import (
	"cmp"
	"fmt"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

// trait is a part of the contract that is not simply the value of a variable. An empty value leaves it out.
type trait struct {
	field contract.Field
	value func(*draft) string
}

var traits = []trait{
	{contract.Component, func(e *draft) string { return string(e.Fabric.Component) }},
	{contract.LinkLayer, func(e *draft) string { return string(e.Fabric.LinkLayer()) }},
	{contract.AddressFamily, addressFamily},
	{contract.RoCEVersion, roceVersion},
	{contract.PKey, interfacePartition},
	{contract.UCXClass, effectiveUCXClass},
	{contract.HostClass, hostClass},
	{"efa_unsolicited_write_recv", efaState},
	{contract.AuthKey, authKeyDigest},
}

func addressFamily(e *draft) string {
	addr := e.Fabric.Address.Addr()
	if e.Fabric.GID != nil {
		addr = e.Fabric.GID.Addr
	}
	switch {
	case addr.Is4():
		return "ipv4"
	case addr.Is6():
		return "ipv6"
	}
	return ""
}

func roceVersion(e *draft) string {
	if e.Fabric.GID == nil || e.Fabric.GID.RoCE == 0 {
		return ""
	}
	return fmt.Sprint("v", e.Fabric.GID.RoCE)
}

// interfacePartition serves libfabric, and tcp over IPoIB. UCX's partition is the variable UCX_IB_PKEY.
func interfacePartition(e *draft) string {
	pkey := e.Fabric.Link.PKey.Partition()
	if usesUCXVerbs(e) || pkey == 0 {
		return ""
	}
	return pkey.String()
}

func authKeyDigest(e *draft) string {
	key := cmp.Or(e.env[AuthKeyVariable].Value, e.Config.AuthKey.V)
	if key == "" {
		return ""
	}
	return contract.Digest(e.cfg.Name, key)
}
