package synthetic

import (
	"fmt"
	"net/netip"
	"path"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// TwoRails is the usual storage server: a management NIC, and an InfiniBand card on each NUMA node.
func TwoRails() *Host {
	return New().NIC("eth0", 0, "192.0.2.10/24").
		IB("mlx5_0", "ib0", 0, "10.0.0.1/24").IB("mlx5_1", "ib1", 1, "10.0.1.1/24")
}

// TwoRoCERails is the same on Ethernet.
func TwoRoCERails() *Host {
	return New().RoCE("mlx5_0", "eth0", 0, "10.0.0.1/24").RoCE("mlx5_1", "eth1", 1, "10.0.1.1/24")
}

// GPUServer has eight routed RoCE rails, rail0 to rail7, a slower management card that can also do RoCE, and the
// card that manages its NVSwitches.
func GPUServer() *Host {
	h := New().RoCE("mlx5_8", "mgmt0", 0, "192.0.2.10/24").Set("mlx5_8:1", "rate=100 Gb/sec (4X EDR)").
		Set("mgmt0", "speed=100000").NVSwitchBridge("mlx5_9", "mlx5_10")
	for i := range 8 {
		name := fmt.Sprint("rail", i)
		h.RoCE(fmt.Sprint("mlx5_", i), name, i/4, fmt.Sprintf("10.%d.0.1/31", i)).Set(name, "mtu=9000")
	}
	return h.TunedForSeveralInterfaces()
}

// AzureVM has a hypervisor's NIC, eth0, whose traffic a virtual function speeds up.
func AzureVM() *Host {
	h := New().RoCE("mlx5_an0", "enP1s1", 0, "").EmptyGIDTable("mlx5_an0:1")
	const vmbus = "sys/devices/LNXSYSTM:00/VMBUS:00/f8615163"
	h.Write(vmbus, "uevent=DRIVER=hv_netvsc", "numa_node=0")
	return h.link("eth0", vmbus, "10.0.0.4/24", "speed=200000").Enslave("enP1s1", "eth0")
}

// Pod has a veth to its node and a virtual function, net1. Its sysfs also shows the node's own RoCE ports.
func Pod() *Host {
	h := New().Virtual("eth0", "veth", "192.0.2.7/32")
	h.RoCE("mlx5_0", "", 0, "").EmptyGIDTable("mlx5_0:1").RoCE("mlx5_1", "", 1, "").EmptyGIDTable("mlx5_1:1")
	return h.RoCE("mlx5_4", "net1", 0, "10.0.0.7/24").VirtualFunction("mlx5_4", "mlx5_0").
		Set("mlx5_4", "node_guid=0c42:a103:0000:0004")
}

// OmniPath has a management NIC, and an Omni-Path card of a vendor such as "0x8086" on each NUMA node.
func OmniPath(vendor string) *Host {
	h := New().NIC("eth0", 0, "192.0.2.10/24")
	for i := range 2 {
		device, iface := fmt.Sprint("hfi1_", i), fmt.Sprint("ib", i)
		h.Card(device, "hfi1", i).Port(device, 1, host.InfiniBand, iface, fmt.Sprintf("10.0.%d.1/24", i)).
			Set(device, "../../vendor="+vendor).Set(device+":1", "pkeys/0=0x8001", "pkeys/1=0x7fff").Set(iface, "pkey=0x8001")
	}
	return h.TunedForSeveralInterfaces()
}

// TunedForSeveralInterfaces sets the sysctls that DAOS asks for on a host with several fabric interfaces.
func (h *Host) TunedForSeveralInterfaces() *Host {
	return h.Write("proc/sys/net/ipv4/conf/all", "accept_local=1", "arp_ignore=2", "rp_filter=2")
}

// NVSwitchBridge adds the functions of one ConnectX-7 card that leads to a board's NVSwitches. Only the last says so.
func (h *Host) NVSwitchBridge(devices ...string) *Host {
	for i, device := range devices {
		if i > 0 {
			h.NextFunctionOf(devices[0], i)
		}
		h.IB(device, "", 0, "").Set(device, "../../device=0x1021", "../../vpd=\x82\x10\x00PN\x03MCX").
			Set(device+":1", "rate=100 Gb/sec (2X HDR)")
	}
	return h.Set(devices[len(devices)-1], "../../vpd=\x90\x20\x00VA\x18MLX:MN=MLNX:SMDL=SW_MNG")
}

// NextFunctionOf makes the next card that is added another PCI function of a device's card.
func (h *Host) NextFunctionOf(device string, function int) *Host {
	h.nextCard = fmt.Sprint(strings.TrimSuffix(path.Join(h.dirs[device], "../.."), "0"), function)
	return h
}

// NextSubfunctionOf makes the next card that is added a subfunction of a device's card.
func (h *Host) NextSubfunctionOf(device string) *Host {
	h.nextCard = path.Join(h.dirs[device], "../..", fmt.Sprint("mlx5_core.sf.", h.cards))
	return h
}

// Enslave makes one interface a member of another.
func (h *Host) Enslave(member, master string) *Host {
	h.symlink(h.dirs[member]+"/master", h.dirs[master])
	h.symlink(h.dirs[master]+"/lower_"+member, h.dirs[member])
	return h
}

// EmptyGIDTable clears a port's table, as the kernel shows it when the port's interface is in another namespace.
func (h *Host) EmptyGIDTable(port string) *Host {
	for slot := range 8 {
		h.Set(port, fmt.Sprint("gids/", slot, "=", netip.IPv6Unspecified().StringExpanded()))
	}
	return h
}

// DefaultRouteBy returns an edit of a host's facts that gives it a default route by an interface.
func DefaultRouteBy(iface string) func(*host.Facts) {
	return func(facts *host.Facts) {
		everywhere := netip.MustParsePrefix("0.0.0.0/0")
		route := host.Route{Table: host.MainTable, To: everywhere, Hops: []host.Hop{{Interface: iface}}}
		facts.Routing = &host.Routing{Routes: []host.Route{route}}
	}
}
