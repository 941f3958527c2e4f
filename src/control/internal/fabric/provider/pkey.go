package provider

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

const joinPartition = "make %s a full member of partition %s in the subnet manager (partitions.conf for OpenSM)"

// choosePKey finds the partition of the interface on InfiniBand.
func (h *Host) choosePKey(f *Fabric) *finding.Finding {
	port := f.Ports[0]
	if port.LinkLayer != host.InfiniBand {
		return nil
	}
	key := f.Link.PKey
	if f.options.PKey != nil {
		key = *f.options.PKey
	}
	f.PKey = cmp.Or(key, UCXPKey(port)).Partition()
	return h.partitionProblem(*f, port, f.PKey)
}

// partitionProblem says why engines on port could not reach each other in a partition, which is 0 if unknown.
func (h *Host) partitionProblem(f Fabric, port *host.Port, partition host.PKey) *finding.Finding {
	link := f.Link
	switch {
	case port.NoPKeys:
		return new(finding.New(finding.Error, CodePKey, "%s has an empty pkey table, so it is in no partition", port.ID).
			WithFix(joinPartition, port.ID, cmp.Or(partition, host.DefaultPartition)))
	case len(port.PKeys) == 0 || partition == 0 || fullMember(port, partition):
		return nil
	case !InPartition(port, partition):
		return new(finding.New(finding.Error, CodePKey,
			"%s is not a member of partition %s, which %s uses", port.ID, partition, link.Name).
			WithFix(joinPartition, port.ID, partition))
	case f.options.Client:
		return nil
	}
	return new(finding.New(finding.Error, CodePKeyLimited,
		"%s is only a limited member of partition %s, which %s uses, and two limited members cannot talk to each other",
		port.ID, partition, link.Name).
		WithFix("%s", h.fullPartitionFix(link, port, partition)))
}

// maxInterfaceName is the kernel's IFNAMSIZ, less the final zero.
const maxInterfaceName = 15

// fullPartitionFix moves an engine to a partition of which its port is a full member, if there is one.
func (h *Host) fullPartitionFix(link host.Interface, port *host.Port, limited host.PKey) string {
	full := UCXPKey(port)
	switch {
	case !full.Full():
		return fmt.Sprintf(joinPartition, port.ID, limited)
	case link.Kind == BarePort || fullMember(port, link.PKey.Partition()):
		return "remove UCX_IB_PKEY; the plan finds the interface's own partition"
	}
	for _, child := range h.onPort[port.ID] {
		if fullMember(port, child.PKey.Partition()) {
			return h.moveFix(*child)
		}
	}
	parent := link.Name
	if len(link.Lower) == 1 {
		parent = link.Lower[0]
	}
	suffix := fmt.Sprintf(".%04x", uint16(full))
	child := host.Interface{Name: parent[:min(len(parent), maxInterfaceName-len(suffix))] + suffix}
	return fmt.Sprintf("ip link add link %s name %s up type ipoib pkey %s && %s  # %s, then set fabric_iface: %s",
		text.Shell(parent), text.Shell(child.Name), full, h.addTrialAddress(child), trialNote, text.YAML(child.Name))
}

// UCXPKey is the key that UCX takes by default: the first with full membership, or else the first.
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

func fullMember(port *host.Port, partition host.PKey) bool {
	return slices.ContainsFunc(port.PKeys, func(key host.PKey) bool { return key.Partition() == partition && key.Full() })
}
