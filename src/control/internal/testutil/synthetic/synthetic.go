// Package synthetic writes the sysfs of made-up hosts, for tests of hardware
// that no test bed has. Only tests import it.
package synthetic

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/netip"
	"path"
	"path/filepath"
	"strings"
	"testing/fstest"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
)

// Host is a tree in the making. It starts healthy, with two NUMA nodes and loopback.
type Host struct {
	Files     fstest.MapFS
	cards     int
	nextSlot  string
	nextCard  string
	dirs      map[string]string // of each interface, RDMA device and port, by name
	addresses map[string][]netip.Prefix
}

// New starts a host.
func New() *Host {
	h := &Host{Files: fstest.MapFS{}, dirs: map[string]string{}, addresses: map[string][]netip.Prefix{}}
	h.Write("sys/devices/system/node", "node0/cpulist=0-3", "node1/cpulist=4-7")
	h.Write("proc/sys", "net/core/rmem_max=1048576", "net/core/rmem_default=1048576", "vm/max_map_count=1000000")
	h.Write("proc/sys/net/ipv4/conf/all", "accept_local=1", "arp_ignore=1", "rp_filter=0")
	return h.link("lo", "sys/devices/virtual", "127.0.0.1/8", "type=772")
}

// Write writes files, each given as name=content, under dir.
func (h *Host) Write(dir string, files ...string) *Host {
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		h.Files[path.Join(dir, name)] = &fstest.MapFile{Data: []byte(content + "\n"), Mode: 0o644}
	}
	return h
}

// Set writes files of an interface, an RDMA device or a "device:port". A name may start with "../..", for the card's.
func (h *Host) Set(owner string, files ...string) *Host { return h.Write(h.dirs[owner], files...) }

// Unreadable makes reading those files of an owner fail.
func (h *Host) Unreadable(owner string, names ...string) *Host {
	for _, name := range names {
		h.Files[path.Join(h.dirs[owner], name)] = &fstest.MapFile{Mode: fs.ModeDir | 0o755}
	}
	return h
}

func (h *Host) symlink(name, target string) {
	relative, _ := filepath.Rel(path.Dir(name), target)
	h.Files[name] = &fstest.MapFile{Data: []byte(relative), Mode: fs.ModeSymlink | 0o777}
}

func (h *Host) pcie(dirs ...string) {
	for _, dir := range dirs {
		h.Write(dir, "max_link_width=16", "current_link_width=16",
			"max_link_speed=16.0 GT/s PCIe", "current_link_speed=16.0 GT/s PCIe")
	}
}

func (h *Host) card(driver string, node int) string {
	h.cards++
	slot := cmp.Or(h.nextSlot, fmt.Sprintf("sys/devices/pci0000:00/0000:00:%02x.0", h.cards))
	card := fmt.Sprintf("%s/0000:%02x:00.0", slot, 0x10+h.cards)
	if h.nextCard != "" {
		card = h.nextCard
		slot = path.Dir(card)
	}
	h.nextSlot, h.nextCard = "", ""
	h.pcie(slot, card)
	h.Write(card, fmt.Sprint("numa_node=", node), "vendor=0x15b3", "device=0x101b")
	h.symlink(card+"/driver", "sys/bus/pci/drivers/"+driver)
	return card
}

// BehindSwitch adds an InfiniBand card under a PCIe switch, and writes files of the switch's uplink.
func (h *Host) BehindSwitch(device, iface string, uplink ...string) *Host {
	const root = "sys/devices/pci0000:40/0000:40:01.0"
	h.pcie(root, root+"/0000:41:00.0")
	h.nextSlot = root + "/0000:41:00.0/0000:42:00.0"
	return h.Write(root+"/0000:41:00.0", uplink...).IB(device, iface, 0, "10.0.9.1/24")
}

// link adds an interface with addresses, which are separated by spaces.
func (h *Host) link(name, parent, addresses string, files ...string) *Host {
	h.dirs[name] = path.Join(parent, "net", name)
	h.symlink("sys/class/net/"+name, h.dirs[name])
	if parent != "sys/devices/virtual" {
		h.symlink(h.dirs[name]+"/device", parent)
	}
	h.addresses[name] = []netip.Prefix{}
	for address := range strings.FieldsSeq(addresses) {
		h.addresses[name] = append(h.addresses[name], netip.MustParsePrefix(address))
	}
	h.Write("proc/sys/net/ipv4/conf/"+name, "accept_local=0", "arp_ignore=0", "rp_filter=0")
	return h.Set(name, "type=1", "flags=0x1003", "operstate=up", "mtu=1500", "dev_port=0").Set(name, files...)
}

// NIC adds an Ethernet card without RDMA.
func (h *Host) NIC(name string, node int, addresses string) *Host {
	return h.link(name, h.card("ixgbe", node), addresses, "speed=10000")
}

// Card adds an RDMA device without ports.
func (h *Host) Card(device, driver string, node int) *Host {
	card := h.card(driver, node)
	h.dirs[device] = card + "/infiniband/" + device
	h.symlink("sys/class/infiniband/"+device, h.dirs[device])
	h.symlink(h.dirs[device]+"/device", card)
	return h.Set(device, "node_type=1: CA", "fw_ver=20.39.1002")
}

// Port adds a port to a card, and an interface on it unless iface is empty.
func (h *Host) Port(device string, number int, layer host.LinkLayer, iface, addresses string) *Host {
	port, card := fmt.Sprint(device, ":", number), path.Join(h.dirs[device], "../..")
	h.dirs[port] = fmt.Sprint(h.dirs[device], "/ports/", number)
	h.Set(port, "state=4: ACTIVE", "phys_state=5: LinkUp", "rate=200 Gb/sec (4X HDR)", "link_layer="+string(layer))
	id := crc32.ChecksumIEEE([]byte(port))
	if layer == host.InfiniBand {
		gid := fmt.Sprintf("fe80:0000:0000:0000:0c42:a103:%04x:%04x", id>>16, id&0xffff)
		h.Set(port, "sm_lid=0x1", "pkeys/0=0xffff", "pkeys/1=0x0000", "gids/0="+gid)
	}
	if iface == "" {
		return h
	}
	h.link(iface, card, addresses, fmt.Sprint("dev_port=", number-1), "speed=200000")
	if layer == host.InfiniBand {
		mac := fmt.Sprintf("00 00 10 49 fe 80 00 00 00 00 00 00 0c 42 a1 03 % x", binary.BigEndian.AppendUint32(nil, id))
		return h.Set(iface, "type=32", "mtu=4092", "pkey=0xffff", "address="+strings.ReplaceAll(mac, " ", ":"))
	}
	return h.GIDs(port, iface)
}

// GIDs fills the next slots of a RoCE port as the kernel does: v1 and v2 for each address, link-local first.
func (h *Host) GIDs(port, iface string) *Host {
	slot := 0
	for h.Files[fmt.Sprint(h.dirs[port], "/gids/", slot)] != nil {
		slot++
	}
	for _, address := range append([]netip.Prefix{netip.MustParsePrefix("fe80::1/64")}, h.addresses[iface]...) {
		for _, kind := range []string{"IB/RoCE v1", "RoCE v2"} {
			gid := netip.AddrFrom16(address.Addr().As16()).StringExpanded()
			h.Set(port, fmt.Sprint("gids/", slot, "=", gid), fmt.Sprint("gid_attrs/types/", slot, "=", kind),
				fmt.Sprint("gid_attrs/ndevs/", slot, "=", iface))
			slot++
		}
	}
	return h
}

// IB adds a one-port mlx5 InfiniBand card with its IPoIB interface.
func (h *Host) IB(device, iface string, node int, addresses string) *Host {
	return h.Card(device, "mlx5_core", node).Port(device, 1, host.InfiniBand, iface, addresses)
}

// RoCE adds a one-port mlx5 Ethernet card.
func (h *Host) RoCE(device, iface string, node int, addresses string) *Host {
	return h.Card(device, "mlx5_core", node).Port(device, 1, host.Ethernet, iface, addresses)
}

// EFA adds an EFA device, which has no interface.
func (h *Host) EFA(device string, node int) *Host {
	return h.Card(device, "efa", node).Port(device, 1, "Unknown", "", "").
		Set(device, "node_type=7: unspecified", "../../vendor=0x1d0f", "../../device=0xefa1")
}

// Virtual adds an interface of a kind such as "vlan" or "bond" over others.
func (h *Host) Virtual(name, kind, addresses string, lower ...string) *Host {
	h.link(name, "sys/devices/virtual", addresses, "uevent=DEVTYPE="+kind)
	for _, under := range lower {
		h.symlink(h.dirs[name]+"/lower_"+under, h.dirs[under])
	}
	return h
}

// ManagementTwin adds the SMI device that a multi-plane card has beside its one-port InfiniBand device.
func (h *Host) ManagementTwin(name, of string) *Host {
	h.dirs[name] = path.Join(h.dirs[of], "..", name)
	h.symlink("sys/class/infiniband/"+name, h.dirs[name])
	h.symlink(h.dirs[name]+"/device", path.Join(h.dirs[of], "../.."))
	for plane := 1; plane <= 4; plane++ {
		h.Port(name, plane, host.InfiniBand, "", "")
		h.Files[fmt.Sprint(h.dirs[name], "/ports/", plane, "/gids/0")] = h.Files[h.dirs[of+":1"]+"/gids/0"]
	}
	return h.Set(of+":1", "cap_mask=0xa751ec48")
}

// VirtualFunction makes one card a virtual function of another.
func (h *Host) VirtualFunction(device, of string) *Host {
	h.symlink(path.Join(h.dirs[device], "../../physfn"), path.Join(h.dirs[of], "../.."))
	return h
}

// Tree completes the files with ip-addr.json.
func (h *Host) Tree() fstest.MapFS {
	var links []string
	for name, prefixes := range h.addresses {
		var addresses []string
		for _, p := range prefixes {
			addresses = append(addresses, fmt.Sprintf(`{"local": "%s", "prefixlen": %d}`, p.Addr(), p.Bits()))
		}
		quoted, _ := json.Marshal(name)
		links = append(links, fmt.Sprintf(`{"ifname": %s, "addr_info": [%s]}`, quoted, strings.Join(addresses, ",")))
	}
	return h.Write(".", "ip-addr.json=["+strings.Join(links, ",")+"]").Files
}

// Facts reads the host as --sysroot does.
func (h *Host) Facts() *host.Facts {
	facts, err := host.ReadTree(h.Tree())
	if err != nil {
		panic(err)
	}
	return facts
}

// WithLibraries is Facts with the answers that complete libraries of these versions would give.
func (h *Host) WithLibraries(ucx, libfabric string) *host.Facts {
	facts := h.Facts()
	answer := provider.NewHost(facts, nil).Answer
	answer.UCX.Version, answer.Libfabric.Version = ucx, libfabric
	facts.Answers = []host.Answer{answer}
	return facts
}
