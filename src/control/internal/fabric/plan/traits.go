package plan

import (
	"fmt"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

// trait is a part of the contract that no variable carries. An empty value leaves it out.
type trait struct {
	field contract.Field
	value func(*draft) string
}

var traits = []trait{
	{"component", func(e *draft) string { return string(e.Fabric.Component) }},
	{contract.LinkLayer, func(e *draft) string { return string(e.Fabric.LinkLayer()) }},
	{contract.AddressFamily, addressFamily},
	{contract.RoCEVersion, func(e *draft) string {
		if e.Fabric.GID == nil || e.Fabric.GID.RoCE == 0 {
			return ""
		}
		return fmt.Sprint("v", e.Fabric.GID.RoCE)
	}},
	{contract.PKey, func(e *draft) string { // UCX's is a variable, and IPoIB's tcp is in a partition too
		pkey := e.Fabric.Link.PKey.Partition()
		return either(!usesUCXVerbs(e) && pkey != 0, pkey.String(), "")
	}},
	{"traffic_class", imposedClass},
	{"efa_unsolicited_write_recv", efaState},
	{contract.AuthKey, func(e *draft) string {
		key := e.Lookup(AuthKeyVariable)
		return either(key != "", contract.Digest(e.cfg.Name, key), "")
	}},
}

func addressFamily(e *draft) string {
	addr := e.Fabric.Address.Addr()
	if e.Fabric.GID != nil {
		addr = e.Fabric.GID.Addr
	}
	if !addr.IsValid() {
		return ""
	}
	return either(addr.Is4(), "ipv4", "ipv6")
}
