package plan

import (
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// softRoCESettings are what the kernel's software RDMA device needs in order to work at all, or on every rail.
var softRoCESettings = []setting{
	softUCX("UCX_UD_ETH_DGID_CHECK", "n", "on Soft-RoCE, UCX would drop its own datagrams and hang", nil),
	softUCX("UCX_IB_RX_QUEUE_LEN", "128", "on Soft-RoCE, long queues slow the start", nil),
	softUCX("UCX_IB_TX_BUFS_GROW", "64", "on Soft-RoCE, large pools slow the start", nil),
	softUCX("UCX_IB_ROCE_REACHABILITY_MODE", "local_subnet", "on Soft-RoCE, UCX would pair the wrong rails and use one",
		func(e *draft) bool { return len(e.Fabric.Devices) > 1 }),
	softUCX("UCX_MAX_EAGER_RAILS", "2", "datagram transports would use one rail",
		func(e *draft) bool { return len(e.Fabric.Devices) > 1 && strings.HasPrefix(e.provider.Name, "ucx+ud") }),
	{
		name: "FI_UNIVERSE_SIZE", derive: constant("16", "Soft-RoCE's completion queues hold no more"),
		applies: func(e *draft) bool { return usesLibfabricVerbs(e) && usesSoftRoCE(e) },
	},
}

// softUCX declares a variable for the releases of UCX that read it.
func softUCX(name, value, reason string, also func(*draft) bool) setting {
	return setting{name: name, derive: constant(value, reason), applies: func(e *draft) bool {
		return usesUCXVerbs(e) && usesSoftRoCE(e) && e.Host.Library(provider.UCX).Reads(name) && (also == nil || also(e))
	}}
}
