package host

import (
	"cmp"
	"path"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// readHardware describes the bus device behind a class entry's "device" link.
func readHardware(entry dir) Hardware {
	device := entry.follow("device")
	if !device.exists() {
		return Hardware{}
	}
	hw := Hardware{Path: device.devicePath()}
	hw.Driver = device.linkName("driver")
	if hw.Driver == "" {
		hw.Driver = device.uevent("DRIVER")
	}
	function := device
	if hw.subfunction() {
		function = device.sub("..")
	}
	hw.Vendor = uint16(function.numberOrZero("vendor"))
	hw.Model = uint16(function.numberOrZero("device"))
	if card := device.follow("physfn"); card.path != device.sub("physfn").path {
		hw.PhysicalFunction = card.devicePath()
	}
	// virtio and auxiliary devices have no numa_node; the PCI function above them has.
	for d := device; strings.Count(d.path, "/") > 1; d = d.sub("..") {
		if d.text("numa_node") != "" {
			if node, ok := d.number("numa_node"); ok {
				hw.NUMANode = &node
			}
			break
		}
	}
	return hw
}

func (d dir) devicePath() string { return text.Valid(strings.TrimPrefix(d.path, "sys/devices/")) }

// common is what two members of a bond or bridge share.
func (hw Hardware) common(other Hardware) Hardware {
	if hw.Path == other.Path {
		return hw
	}
	var shared Hardware
	if hw.Driver == other.Driver {
		shared.Driver = hw.Driver
	}
	if SameNode(hw.NUMANode, other.NUMANode) {
		shared.NUMANode = hw.NUMANode
	}
	return shared
}

// The PCI vendors that need their own treatment.
const (
	vendorAmazon   = 0x1d0f
	VendorIntel    = 0x8086
	vendorMellanox = 0x15b3
)

// subfunction reports a device such as mlx5_core.sf.2. It lies below its PCI function, and has no physfn link.
func (hw Hardware) subfunction() bool { return strings.Contains(path.Base(hw.Path), ".sf.") }

// Virtual reports a virtual function or a subfunction. Both share the wire of their physical function.
func (hw Hardware) Virtual() bool { return hw.PhysicalFunction != "" || hw.subfunction() }

// Card is the Path of the physical function.
func (hw Hardware) Card() string {
	if hw.subfunction() {
		return path.Dir(hw.Path)
	}
	return cmp.Or(hw.PhysicalFunction, hw.Path)
}

// Slot is Card without the number of the PCI function, and so is equal for all functions behind one PCIe link.
func (hw Hardware) Slot() string { return strings.TrimSuffix(hw.Card(), path.Ext(hw.Card())) }

// SameNode reports whether two NUMA nodes are known and equal.
func SameNode(a, b *int) bool { return a != nil && b != nil && *a == *b }
