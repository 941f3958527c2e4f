package host

import (
	"io/fs"
	"net/netip"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Tuning is the kernel's settings and limits, which only the checks judge.
type Tuning struct {
	// Sysctl has the values under /proc/sys by path, such as "vm/max_map_count".
	Sysctl map[string]int64 `json:"sysctl,omitempty"`
	// PCIe has, by Hardware.Path, the links from a card up to its root port.
	PCIe map[string][]PCIeHop `json:"pcie,omitempty"`
	// Memlock is the RLIMIT_MEMLOCK in bytes that an engine inherits, or -1 for no limit.
	Memlock *int64 `json:"memlock,omitempty"`
	// MemlockExempt is set if engines get CAP_IPC_LOCK, with which the kernel ignores that limit.
	MemlockExempt bool `json:"memlock_exempt,omitempty"`
	// Egress tells, for an address that shares its subnet with another
	// interface, by which interface the kernel sends what comes from it.
	Egress map[netip.Addr]string `json:"egress,omitempty"`
}

// PCIeHop is the link between a PCI device and the port above it.
type PCIeHop struct {
	Device string    `json:"device"` // such as "0000:12:00.0"
	Now    PCIeSpeed `json:"now"`
	Best   PCIeSpeed `json:"best"` // what both ends can do
}

// PCIeSpeed is a link's lanes and the gigatransfers a second of each.
type PCIeSpeed struct {
	Lanes int     `json:"lanes"`
	GTs   float64 `json:"gt_s"`
}

// hostSysctls and interfaceSysctls are the settings that Tuning holds.
var (
	hostSysctls      = []string{"net/core/rmem_max", "net/core/rmem_default", "vm/max_map_count"}
	interfaceSysctls = []string{"accept_local", "arp_ignore", "rp_filter"}
)

// IPv4Sysctl is the path of one of an interface's settings, or of "all".
func IPv4Sysctl(iface, name string) string { return "net/ipv4/conf/" + iface + "/" + name }

// ReadTuning reads the part of Tuning that is in proc/sys and sysfs.
func ReadTuning(fsys fs.FS, facts *Facts) Tuning {
	t := Tuning{Sysctl: map[string]int64{}, PCIe: map[string][]PCIeHop{}}
	sysctl := func(path string) {
		if value, ok := (dir{fsys, "proc/sys"}).number(path); ok {
			t.Sysctl[path] = int64(value)
		}
	}
	pcie := func(hw Hardware) {
		if _, done := t.PCIe[hw.Card()]; !done && hw.Card() != "" {
			t.PCIe[hw.Card()] = readPCIe(dir{fsys, "sys/devices"}.sub(hw.Card()))
		}
	}
	for _, path := range hostSysctls {
		sysctl(path)
	}
	for _, name := range interfaceSysctls {
		sysctl(IPv4Sysctl("all", name))
	}
	for _, link := range facts.Interfaces {
		pcie(link.Hardware)
	}
	for _, port := range facts.Ports {
		pcie(port.Hardware)
	}
	for _, link := range facts.Interfaces {
		if len(link.Routable()) > 0 {
			for _, name := range interfaceSysctls {
				sysctl(IPv4Sysctl(link.Name, name))
			}
		}
	}
	return t
}

// readPCIe climbs from a card to the root. A link joins a device and its parent;
// the step from there to the grandparent is inside a switch, and is no link.
func readPCIe(device dir) []PCIeHop {
	var hops []PCIeHop
	for strings.Count(device.path, "/") > 3 {
		now, own := device.pcieSpeed("current"), device.pcieSpeed("max")
		if now.Lanes == 0 || now.GTs == 0 {
			device = device.sub("..") // virtio and auxiliary devices lie below the PCI function
			continue
		}
		if above := device.sub("..").pcieSpeed("max"); above.Lanes > 0 && above.GTs > 0 {
			own = PCIeSpeed{min(own.Lanes, above.Lanes), min(own.GTs, above.GTs)}
		} else {
			own = PCIeSpeed{} // as in a virtual machine: the slot is unknown
		}
		hops = append(hops, PCIeHop{text.Valid(device.path[strings.LastIndex(device.path, "/")+1:]), now, own})
		device = device.sub("../..")
	}
	return hops
}

func (d dir) pcieSpeed(which string) PCIeSpeed {
	speed := PCIeSpeed{Lanes: d.numberOrZero(which + "_link_width"), GTs: d.leadingNumber(which + "_link_speed")}
	if speed.Lanes > 32 { // 255 stands for unknown
		return PCIeSpeed{}
	}
	return speed
}

// leadingNumber reads the 200 of "200 Gb/sec (4X HDR)", or 0.
func (d dir) leadingNumber(name string) float64 {
	first, _, _ := strings.Cut(d.text(name), " ")
	if n, err := strconv.ParseFloat(first, 64); err == nil && n > 0 && n < 1e6 {
		return n
	}
	return 0
}
