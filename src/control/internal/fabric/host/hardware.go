package host

import (
	"cmp"
	"io/fs"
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
	if driver, err := fs.ReadLink(device.fsys, device.sub("driver").path); err == nil {
		hw.Driver = text.Valid(path.Base(driver))
	} else {
		hw.Driver = device.uevent("DRIVER")
	}
	hw.Vendor, hw.Model = uint16(device.count("vendor")), uint16(device.count("device"))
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

// Card is the Path of the physical function: virtual functions share their card's wire.
func (hw Hardware) Card() string { return cmp.Or(hw.PhysicalFunction, hw.Path) }

// SameNode reports whether two NUMA nodes are known and equal.
func SameNode(a, b *int) bool { return a != nil && b != nil && *a == *b }
