package provider

import (
	"cmp"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// chooseGID finds the GID that carries the interface's address on RoCE.
func (f *Fabric) chooseGID(options Options) *finding.Finding {
	port := f.Ports[0]
	if !f.RoCE() || len(port.GIDs) == 0 {
		return nil
	}
	mine := func(gid host.GID) bool {
		return host.Routable(gid.Addr) && (f.Link.Kind == BarePort || gid.Interface == f.Link.Name || gid.Interface == "")
	}
	if options.GIDIndex != nil {
		if f.GID, f.PinGID = gidAt(port, *options.GIDIndex), true; f.GID == nil || !mine(*f.GID) {
			return problem(CodeGID, "%s has no routable GID of %s at index %d", port.ID, f.Link.Name, *options.GIDIndex).fix("remove UCX_IB_GID_INDEX; the plan finds the interface's own")
		}
		return nil
	}
	f.GID = bestGID(port, func(gid host.GID) bool { return mine(gid) && (!f.Address.IsValid() || gid.Addr == f.Address.Addr()) })
	if f.GID == nil {
		dev := text.Shell(f.Link.Name)
		bad := problem(CodeGID, "%s has no routable GID for %s", port.ID, f.Link.Name)
		if f.Link.Kind == BarePort {
			return bad.fix("give the port's Ethernet interface an IP address")
		}
		return bad.fix("ip link set dev %s down && ip link set dev %s up", dev, dev)
	}
	f.PinGID = f.GID.Index != ucxGID(port).Index
	return nil
}

// ucxGID is the GID that UCX takes unasked. Only its latest releases pass over
// a link-local one; assuming that it does not pins an index too many at worst.
func ucxGID(port *host.Port) *host.GID { return bestGID(port, func(host.GID) bool { return true }) }

// bestGID prefers RoCE v2 to v1, then IPv4 to IPv6, then the lower index.
func bestGID(port *host.Port, fits func(host.GID) bool) *host.GID {
	var best *host.GID
	for i, gid := range port.GIDs {
		if fits(gid) && (best == nil || cmp.Or(best.RoCE-gid.RoCE, gid.Addr.BitLen()-best.Addr.BitLen()) < 0) {
			best = &port.GIDs[i]
		}
	}
	return best
}

func gidAt(port *host.Port, index int) *host.GID {
	return bestGID(port, func(gid host.GID) bool { return gid.Index == index })
}

// choosePKey finds the partition of the interface on InfiniBand.
func (f *Fabric) choosePKey(options Options) *finding.Finding {
	port := f.Ports[0]
	if port.LinkLayer != host.InfiniBand {
		return nil
	}
	f.PKey = cmp.Or(*cmp.Or(options.PKey, &f.Link.PKey), UCXPKey(port)).Partition()
	if len(port.PKeys) > 0 && !InPartition(port, f.PKey) {
		return problem(CodePKey, "%s is not a member of partition %s, which %s uses", port.ID, f.PKey, f.Link.Name).
			fix("add the port to that partition in the subnet manager (partitions.conf for OpenSM)")
	}
	return nil
}

// UCXPKey is the key that UCX takes unasked: the first with full membership, or else the first.
func UCXPKey(port *host.Port) host.PKey {
	if len(port.PKeys) == 0 {
		return 0
	}
	return port.PKeys[max(slices.IndexFunc(port.PKeys, host.PKey.Full), 0)]
}

// InPartition reports whether the port is a member, full or limited.
func InPartition(port *host.Port, partition host.PKey) bool {
	return slices.ContainsFunc(port.PKeys, func(key host.PKey) bool { return key.Partition() == partition })
}
