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

// matcher finds the hardware and the RDMA port behind each interface, from kernel data alone.
type matcher struct {
	class    dir
	links    map[string]*Interface
	done     map[string]bool
	ports    map[PortID]*sysfsPort
	byGID    map[string]*sysfsPort // by the interface that a RoCE GID or a software device names
	byGUID   map[[8]byte]*sysfsPort
	byDevice map[string][]*sysfsPort // by Hardware.Path
}

func matchPorts(class dir, links []Interface, ports []*sysfsPort) {
	m := matcher{
		class: class, links: map[string]*Interface{}, done: map[string]bool{}, ports: map[PortID]*sysfsPort{},
		byGID: map[string]*sysfsPort{}, byGUID: map[[8]byte]*sysfsPort{}, byDevice: map[string][]*sysfsPort{},
	}
	for i := range links {
		m.links[links[i].Name] = &links[i]
	}
	for _, p := range ports {
		m.index(p)
	}
	for i := range links {
		m.complete(&links[i])
	}
	for _, p := range ports {
		if under := m.links[p.parent]; under != nil {
			p.Hardware.NUMANode = under.Hardware.NUMANode
		}
	}
}

func (m *matcher) index(p *sysfsPort) {
	m.ports[p.ID] = p
	m.byDevice[p.Hardware.Path] = append(m.byDevice[p.Hardware.Path], p)
	if p.parent != "" {
		m.byGID[p.parent] = better(m.byGID[p.parent], p)
	}
	for _, gid := range p.GIDs {
		if p.LinkLayer == Ethernet {
			m.byGID[gid.Interface] = better(m.byGID[gid.Interface], p)
		} else {
			m.byGUID[guid(gid.Addr)] = p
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

func (m *matcher) complete(link *Interface) {
	if m.done[link.Name] {
		return
	}
	m.done[link.Name] = true
	// A member of a VRF keeps its own addresses and its own traffic.
	if master := m.links[link.Master]; master == nil || master.Kind == "vrf" {
		link.Master = ""
	}
	if link.Class == ClassLoopback || slices.Contains(detached, link.Kind) {
		link.Lower = nil
		// Soft-RoCE can sit on anything, and then says so itself.
		if p := m.byGID[link.Name]; p != nil && p.parent == link.Name {
			link.Port = p.ID
		}
		return
	}
	d := m.class.follow(link.Name)
	link.Hardware = readHardware(d)
	if link.Hardware.Path != "" && link.Class == ClassEthernet {
		link.SwitchPort = d.switchPort()
	}
	link.SpeedMbps = d.speed()
	link.PKey = PKey(d.numberOrZero("pkey"))
	var activeMember string
	if link.Kind == "bond" {
		link.BondMode, _, _ = strings.Cut(d.text("bonding/mode"), " ")
		activeMember = d.text("bonding/active_slave")
	}
	inherited := m.inherit(link, activeMember)
	port := m.ownPort(link, d)
	if port == nil {
		port = inherited
	}
	if port != nil {
		link.Port = port.ID
		port.findGIDsOf(link)
	}
}

// inherit gives link what its lower interfaces have, and returns their port.
func (m *matcher) inherit(link *Interface, activeMember string) (port *sysfsPort) {
	own, seen := link.Hardware.Path != "", false
	for _, name := range link.Lower {
		lower := m.links[name]
		if lower == nil || slices.Contains(detached, lower.Kind) && lower.Port == (PortID{}) {
			continue
		}
		m.complete(lower)
		if !own && seen {
			link.Hardware = link.Hardware.common(lower.Hardware)
		} else if !own {
			link.Hardware, seen = lower.Hardware, true
		}
		if link.PKey == 0 {
			link.PKey = lower.PKey
		}
		if name == activeMember {
			port = better(m.ports[lower.Port], port)
		} else {
			port = better(port, m.ports[lower.Port])
		}
	}
	return port
}

func (m *matcher) ownPort(link *Interface, d dir) *sysfsPort {
	if p := m.byGID[link.Name]; p != nil {
		return p
	}
	// An IPoIB hardware address ends in its port's GUID. A bond's may be a former member's.
	if mac, err := net.ParseMAC(d.text("address")); err == nil && len(mac) == 20 && link.Kind != "bond" {
		if p := m.byGUID[[8]byte(mac[12:])]; p != nil {
			return p
		}
	}
	if link.Hardware.Path == "" || link.Lower != nil {
		return nil
	}
	ports := m.byDevice[link.Hardware.Path]
	// The port is in dev_id before Linux 3.15, and for IPoIB before 4.20.
	number := 1 + max(d.numberOrZero("dev_port"), d.numberOrZero("dev_id"))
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
	// Older kernels write the -1 for unknown as an unsigned number of 16 or 32 bits.
	if speed := d.numberOrZero("speed"); speed < math.MaxInt32 && speed != math.MaxUint16 {
		return speed
	}
	return 0
}
