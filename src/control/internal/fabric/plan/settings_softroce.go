package plan

import "github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"

const reachabilityMode = "UCX_IB_ROCE_REACHABILITY_MODE"

// softRoCESettings are what the kernel's software RDMA device needs in order to work at all, or on every rail.
var softRoCESettings = []setting{
	forSoftRoCE("UCX_UD_ETH_DGID_CHECK", "n", "on Soft-RoCE, UCX would drop its own datagrams and hang"),
	forSoftRoCE("UCX_IB_RX_QUEUE_LEN", "128", "on Soft-RoCE, long queues slow the start"),
	forSoftRoCE("UCX_IB_TX_BUFS_GROW", "64", "on Soft-RoCE, large pools slow the start"),
	{
		name: reachabilityMode, multirail: true,
		applies: func(e *draft) bool { return hasRails(e) && readOnSoftRoCE(e, reachabilityMode) },
		derive:  constant("local_subnet", "on Soft-RoCE, UCX would pair the wrong rails and use one"),
	},
	{
		name: "FI_UNIVERSE_SIZE", derive: constant("16", "Soft-RoCE's completion queues hold no more"),
		applies: func(e *draft) bool { return usesLibfabricVerbs(e) && usesSoftRoCE(e) },
	},
}

// forSoftRoCE declares a variable of UCX with a fixed value.
func forSoftRoCE(name, value, reason string) setting {
	applies := func(e *draft) bool { return readOnSoftRoCE(e, name) }
	return setting{name: name, applies: applies, derive: constant(value, reason)}
}

// readOnSoftRoCE reports whether the engine runs UCX on Soft-RoCE, in a release that reads the variable.
func readOnSoftRoCE(e *draft, name string) bool {
	return usesUCXVerbs(e) && usesSoftRoCE(e) && e.Host.Library(provider.UCX).Reads(name)
}
