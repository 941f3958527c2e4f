package host

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// gidGap is the run of unused slots at which reading a GID table stops. The
// kernel fills the lowest free slot, and a table has up to 1,024 of them.
const gidGap = 16

// sysfsPort is a Port with what only matchPorts needs of it.
type sysfsPort struct {
	Port
	dir        dir
	parent     string // the interface under a software RDMA device
	wholeTable bool   // GIDs holds every used slot
}

// readPorts opens only files that it names: on ConnectX-7, reading some others floods the kernel log.
func readPorts(root dir) (ports []*sysfsPort, portless []string) {
	class := root.sub("sys/class/infiniband")
	for _, name := range class.names() {
		device := class.follow(name)
		common := Port{
			Hardware:   readHardware(device),
			Firmware:   device.text("fw_ver"),
			NodeType:   device.word("node_type"),
			NodeGUID:   GUID(device.text("node_guid")),
			SystemGUID: GUID(device.text("sys_image_guid")),
		}
		parent := device.text("parent")
		if parent != "" && common.NodeType != "RNIC" {
			common.Hardware.Driver = SoftRoCE
		}
		before := len(ports)
		for _, number := range device.sub("ports").names() {
			n, err := strconv.Atoi(number)
			if err != nil {
				continue
			}
			p := &sysfsPort{Port: common, dir: device.sub("ports", number), parent: parent}
			p.ID = PortID{text.Valid(name), n}
			p.read()
			p.TrafficClass = parseGlobalClass(device.sub("tc", number).text("traffic_class"))
			rdmaCM := root.sub("sys/kernel/config/rdma_cm", name, "ports", number)
			p.DefaultToS = parseByte(rdmaCM.text("default_roce_tos"))
			ports = append(ports, p)
		}
		if len(ports) == before {
			portless = append(portless, text.Valid(name))
		}
	}
	markNVSwitchBridges(root.sub("sys/devices"), ports)
	return dropManagementTwins(ports, portless)
}

// markNVSwitchBridges finds the ConnectX cards through which a GPU board manages its NVSwitches. Only some functions
// of such a card say so in their vital product data, so the mark spreads to the others.
func markNVSwitchBridges(devices dir, ports []*sysfsPort) {
	slots, cards := map[string]bool{}, map[GUID]bool{}
	for _, p := range ports {
		hw := p.Hardware
		if p.LinkLayer != InfiniBand || hw.Vendor != vendorMellanox || hw.Virtual() || slots[hw.Slot()] {
			continue
		}
		vpd, err := devices.sub(hw.Path).read("vpd")
		p.VPDUnreadable = err != nil && !errors.Is(err, fs.ErrNotExist)
		if strings.Contains(vpd, "SMDL=SW_MNG") {
			slots[hw.Slot()] = true
			cards[p.SystemGUID] = p.SystemGUID != "" && p.SystemGUID != ZeroGUID
		}
	}
	for _, p := range ports {
		// In a virtual machine, each function may have a slot of its own.
		p.NVSwitchBridge = slots[p.Hardware.Slot()] || cards[p.SystemGUID]
	}
}

// smDisabled is IsSMDisabled in a port's cap_mask.
const smDisabled = 1 << 10

// dropManagementTwins leaves out the SMI device of a multi-plane card such as ConnectX-8. It repeats
// the GUID of the port that carries data, and is the one of the two that may run a subnet manager.
func dropManagementTwins(ports []*sysfsPort, portless []string) ([]*sysfsPort, []string) {
	carriers, twins := map[netip.Addr]*sysfsPort{}, map[string]bool{}
	for _, p := range ports {
		if p.LinkLayer != InfiniBand || len(p.GIDs) == 0 {
			continue
		}
		switch first := carriers[p.GIDs[0].Addr]; {
		case first == nil:
			carriers[p.GIDs[0].Addr] = p
		case first.ID.Device == p.ID.Device || first.Hardware.Path != p.Hardware.Path:
		case p.dir.numberOrZero("cap_mask")&smDisabled != 0:
			carriers[p.GIDs[0].Addr], twins[first.ID.Device] = p, true
		case first.dir.numberOrZero("cap_mask")&smDisabled != 0:
			twins[p.ID.Device] = true
		}
	}
	ports = slices.DeleteFunc(ports, func(p *sysfsPort) bool { return twins[p.ID.Device] })
	return ports, append(portless, slices.SortedFunc(maps.Keys(twins), text.CompareNames)...)
}

func (p *sysfsPort) read() {
	p.State = p.dir.word("state")
	p.PhysicalState = p.dir.word("phys_state")
	p.RateGbps = p.dir.leadingNumber("rate")
	if _, speed, ok := strings.Cut(p.dir.text("rate"), "X "); ok {
		p.LaneSpeed = strings.TrimSuffix(speed, ")")
	}
	// The vendor alone would also match Amazon's Ethernet adapter.
	if hw := p.Hardware; hw.Driver == "efa" || hw.Vendor == vendorAmazon && hw.Model&0xfff0 == 0xefa0 {
		p.LinkLayer = EFA
	} else if layer := LinkLayer(p.dir.text("link_layer")); layer == InfiniBand || layer == Ethernet {
		p.LinkLayer = layer
	}
	p.readGIDs(gidGap)
	// A container sees only its own interfaces' GIDs, which may come after many of other containers.
	if len(p.GIDs) == 0 && p.LinkLayer == Ethernet && p.State == PortActive {
		p.readAllGIDs()
	}
	if p.LinkLayer == InfiniBand {
		p.SubnetManager = uint32(p.dir.numberOrZero("sm_lid"))
		p.readPKeys()
	}
}

func (p *sysfsPort) readPKeys() {
	pkeys := p.dir.sub("pkeys")
	slots, unused := pkeys.names(), 0
	for _, slot := range slots {
		key, known := pkeys.number(slot)
		if PKey(key).Partition() != 0 {
			p.PKeys = append(p.PKeys, PKey(key))
		} else if known {
			unused++
		}
	}
	p.NoPKeys = unused > 0 && unused == len(slots)
}

func (p *sysfsPort) readAllGIDs() {
	p.readGIDs(math.MaxInt)
	p.wholeTable = true
}

// readGIDs reads the table until it has passed gap unused slots in a row.
func (p *sysfsPort) readGIDs(gap int) {
	p.GIDs = nil
	gids := p.dir.sub("gids")
	slots := gids.names()
	skipped, unreadable := 0, false
	for _, slot := range slots {
		index, errSlot := strconv.Atoi(slot)
		addr, errAddr := netip.ParseAddr(gids.text(slot))
		bad := errSlot != nil || errAddr != nil
		unreadable = unreadable || bad
		if bad || p.unused(addr) {
			skipped++
			if skipped >= gap {
				break
			}
			continue
		}
		skipped = 0
		gid := GID{Index: index, Addr: addr.Unmap()}
		if p.LinkLayer == Ethernet {
			gid.Interface = p.dir.sub("gid_attrs/ndevs").text(slot)
			gid.RoCE = roceVersions[p.dir.sub("gid_attrs/types").text(slot)]
		}
		p.GIDs = append(p.GIDs, gid)
	}
	p.NoGIDs = len(slots) > 0 && len(p.GIDs) == 0 && !unreadable
}

// unused reports an empty slot of the GID table. Older kernels show one as the subnet prefix with no GUID.
func (p *sysfsPort) unused(gid netip.Addr) bool {
	if guid(gid) != [8]byte{} {
		return false
	}
	return p.LinkLayer != Ethernet || gid.IsUnspecified() || gid.IsLinkLocalUnicast()
}

var roceVersions = map[string]int{"IB/RoCE v1": 1, "RoCE v2": 2}

// guid is the half of a GID that names the port; the other half is the subnet prefix.
func guid(gid netip.Addr) [8]byte {
	bytes := gid.As16()
	return [8]byte(bytes[8:])
}

// parseGlobalClass reads the vendor driver's traffic_class file. Its other
// lines are rules for single addresses, and also hold "tclass=".
func parseGlobalClass(text string) *uint8 {
	first, _, _ := strings.Cut(text, "\n")
	value, ok := strings.CutPrefix(first, "Global tclass=")
	if !ok {
		return nil
	}
	return parseByte(strings.TrimSpace(value))
}

func parseByte(text string) *uint8 {
	n, err := strconv.ParseUint(text, 10, 8)
	if err != nil {
		return nil
	}
	return new(uint8(n))
}

// ReadPortLink reads only a port's state and rate, which is cheap enough to do all the time.
func ReadPortLink(fsys fs.FS, id PortID) (state string, rateGbps float64) {
	d := dir{fsys, "sys/class/infiniband"}.sub(id.Device, "ports", strconv.Itoa(id.Number))
	return d.word("state"), d.leadingNumber("rate")
}

// ReadSpeed reads only an interface's speed in Mb/s, which is 0 if unknown.
func ReadSpeed(fsys fs.FS, iface string) int { return dir{fsys, "sys/class/net"}.sub(iface).speed() }

// VerbsNodes maps each RDMA device to its character device, such as "uverbs0".
func VerbsNodes(fsys fs.FS) map[string]string {
	class, nodes := dir{fsys, "sys/class/infiniband_verbs"}, map[string]string{}
	for _, node := range class.names() {
		if device := class.sub(node).text("ibdev"); device != "" {
			nodes[device] = node
		}
	}
	return nodes
}
