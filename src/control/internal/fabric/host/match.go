package host

import (
	"math"
	"net"
	"slices"
	"strings"
)

// detached are the kinds of interface whose packets never reach a NIC as they
// are, so that no RDMA port or bus device is theirs.
var detached = append([]string{"veth", "dummy", "ifb"}, overlays...)

var overlays = []string{"tun", "vxlan", "geneve", "gre", "gretap", "ipip", "sit", "wireguard"}

// Overlay reports a tunnel, or a bridge with no card under it such as a container engine's. Neither is a fabric.
func (i Interface) Overlay() bool {
	return slices.Contains(overlays, i.Kind) || i.Kind == "bridge" && !i.Physical()
}

// Physical reports whether a card carries the interface's packets.
func (i Interface) Physical() bool { return i.Hardware != Hardware{} || i.Port != PortID{} }

// tier finds the hardware and the RDMA port behind each interface, from kernel data alone.
type tier struct {
	class   dir
	links   map[string]*Interface
	done    map[string]bool
	ports   map[PortID]*sysfsPort
	byGID   map[string]*sysfsPort // by the interface that a RoCE GID or a software device names
	byGUID  map[[8]byte]*sysfsPort
	byBoard map[string][]*sysfsPort // by Hardware.Path
}

func tie(class dir, links []Interface, ports []*sysfsPort) {
	t := tier{
		class: class, links: map[string]*Interface{}, done: map[string]bool{}, ports: map[PortID]*sysfsPort{},
		byGID: map[string]*sysfsPort{}, byGUID: map[[8]byte]*sysfsPort{}, byBoard: map[string][]*sysfsPort{},
	}
	for i := range links {
		t.links[links[i].Name] = &links[i]
	}
	for _, p := range ports {
		t.index(p)
	}
	for i := range links {
		t.complete(&links[i])
	}
	for _, p := range ports {
		if under := t.links[p.parent]; under != nil {
			p.Hardware.NUMANode = under.Hardware.NUMANode
		}
	}
}

func (t *tier) index(p *sysfsPort) {
	t.ports[p.ID] = p
	t.byBoard[p.Hardware.Path] = append(t.byBoard[p.Hardware.Path], p)
	if p.parent != "" {
		t.byGID[p.parent] = better(t.byGID[p.parent], p)
	}
	for _, gid := range p.GIDs {
		if p.LinkLayer == Ethernet {
			t.byGID[gid.Interface] = better(t.byGID[gid.Interface], p)
		} else {
			t.byGUID[guid(gid.Addr)] = p
		}
	}
}

// better picks among the ports of a bond's members: the first, unless only the other is active.
func better(first, other *sysfsPort) *sysfsPort {
	if first == nil || other != nil && first.State != PortActive && other.State == PortActive {
		return other
	}
	return first
}

func (t *tier) complete(link *Interface) {
	if t.done[link.Name] {
		return
	}
	t.done[link.Name] = true
	d := t.class.follow(link.Name)
	// A member of a VRF keeps its own addresses and its own traffic.
	if master := t.links[d.linkName("master")]; master != nil && master.Kind != "vrf" {
		link.Master = master.Name
	}
	if link.Class == ClassLoopback || slices.Contains(detached, link.Kind) {
		link.Lower = nil
		// Soft-RoCE can sit on anything, and then says so itself.
		if p := t.byGID[link.Name]; p != nil && p.parent == link.Name {
			link.Port = p.ID
		}
		return
	}
	link.Hardware = readHardware(d)
	if link.Hardware.Path != "" && link.Class == ClassEthernet {
		link.SwitchPort = d.switchPort()
	}
	link.SpeedMbps, link.PKey = d.speed(), PKey(d.count("pkey"))
	var activeMember string
	if link.Kind == "bond" {
		link.BondMode, _, _ = strings.Cut(d.text("bonding/mode"), " ")
		activeMember = d.text("bonding/active_slave")
	}
	inherited := t.inherit(link, activeMember)
	port := t.ownPort(link, d)
	if port == nil {
		port = inherited
	}
	if port != nil {
		link.Port = port.ID
		port.findGIDsOf(link)
	}
}

// inherit gives link what its lower interfaces have, and returns their port.
func (t *tier) inherit(link *Interface, activeMember string) (port *sysfsPort) {
	own, seen := link.Hardware.Path != "", false
	for _, name := range link.Lower {
		lower := t.links[name]
		if lower == nil || slices.Contains(detached, lower.Kind) && lower.Port == (PortID{}) {
			continue
		}
		t.complete(lower)
		if !own && seen {
			link.Hardware = link.Hardware.common(lower.Hardware)
		} else if !own {
			link.Hardware, seen = lower.Hardware, true
		}
		if link.PKey == 0 {
			link.PKey = lower.PKey
		}
		if name == activeMember {
			port = better(t.ports[lower.Port], port)
		} else {
			port = better(port, t.ports[lower.Port])
		}
	}
	return port
}

func (t *tier) ownPort(link *Interface, d dir) *sysfsPort {
	if p := t.byGID[link.Name]; p != nil {
		return p
	}
	// An IPoIB hardware address ends in its port's GUID. A bond's may be a former member's.
	if mac, err := net.ParseMAC(d.text("address")); err == nil && len(mac) == 20 && link.Kind != "bond" {
		if p := t.byGUID[[8]byte(mac[12:])]; p != nil {
			return p
		}
	}
	if link.Hardware.Path == "" || link.Lower != nil {
		return nil
	}
	ports := t.byBoard[link.Hardware.Path]
	number := 1 + max(d.count("dev_port"), d.count("dev_id")) // dev_id before Linux 3.15, and for IPoIB before 4.20
	for _, p := range ports {
		sameLayer := p.LinkLayer == "" || (p.LinkLayer == InfiniBand) == (link.Class == ClassInfiniBand)
		if sameLayer && p.LinkLayer != EFA && (p.ID.Number == number || len(ports) == 1) {
			return p
		}
	}
	return nil
}

// findGIDsOf reads the whole table if an address of link lies past a gap in it.
func (p *sysfsPort) findGIDsOf(link *Interface) {
	for _, a := range link.Routable() {
		found := slices.ContainsFunc(p.GIDs, func(g GID) bool { return g.Addr == a.Prefix.Addr() })
		if p.LinkLayer == Ethernet && !p.wholeTable && !found {
			p.readAllGIDs()
		}
	}
}

func (d dir) switchPort() string {
	id, name := d.text("phys_switch_id"), d.text("phys_port_name")
	if id == "" || name == "" {
		return ""
	}
	return id + "/" + name
}

func (d dir) speed() int {
	if speed := d.count("speed"); speed < math.MaxInt32 && speed != math.MaxUint16 { // -1 in older kernels' widths
		return speed
	}
	return 0
}
