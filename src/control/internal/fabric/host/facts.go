// Package host describes a machine's network as plain values. What could not
// be learned stays unknown (nil, empty or zero) and is never made up.
package host

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Facts is everything that a scan, plan or check may know of a host.
type Facts struct {
	Hostname     string      `json:"hostname,omitempty"`
	Nodes        []Node      `json:"numa_nodes,omitempty"`
	CoresPerNode int         `json:"cores_per_node,omitempty"` // physical cores of the first node that has any
	Interfaces   []Interface `json:"interfaces,omitempty"`     // in natural name order
	Ports        []Port      `json:"rdma_ports,omitempty"`     // in natural name order
	Portless     []string    `json:"portless,omitempty"`       // RDMA devices with no port for data
	// AddressesKnown tells an interface without an address from a capture without addresses.
	AddressesKnown bool     `json:"addresses_known"`
	Tuning         Tuning   `json:"tuning,omitzero"`
	Routing        *Routing `json:"routing,omitempty"` // nil if unknown; read along with Tuning
	// RDMACMProblem says why this user cannot open /dev/infiniband/rdma_cm. It is empty if that works or is unknown.
	RDMACMProblem string `json:"rdma_cm_problem,omitempty"`
	// DeniedRDMACM is the path of that file, or of its folder, if its mode is the problem.
	DeniedRDMACM string   `json:"denied_rdma_cm,omitempty"`
	Answers      []Answer `json:"libraries,omitempty"`

	Login  *Login   `json:"login,omitempty"`  // set if `dmg --ssh` gathered the facts
	Config string   `json:"config,omitempty"` // in a snapshot: the fabric settings of daos_server.yml, without secrets
	Passed []Passed `json:"passed,omitempty"` // in a snapshot
}

// Passed stands in for a value from env_pass_through, which may be a secret.
type Passed struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	Shared bool   `json:"shared,omitempty"` // it is part of the contract
}

// Node is a NUMA node: /sys/devices/system/node/nodeN.
type Node struct {
	ID   int   `json:"id"`
	CPUs []int `json:"cpus,omitempty"` // cpulist
}

// Class is an interface's ARP hardware type, which DAOS calls its device class.
type Class uint32

// The classes that a fabric can have.
const (
	ClassEthernet   Class = 1
	ClassInfiniBand Class = 32
	ClassLoopback   Class = 772
)

// LinkState says whether an interface can carry packets.
type LinkState string

// An empty LinkState is unknown.
const (
	LinkUp        LinkState = "up"
	LinkDown      LinkState = "down" // switched off on this host
	LinkNoCarrier LinkState = "no carrier"
)

// Interface is a network interface: /sys/class/net/NAME.
type Interface struct {
	Name      string    `json:"name"`
	Class     Class     `json:"class"`
	Kind      string    `json:"kind,omitempty"` // "vlan", "bond", "bridge", "veth" and so on; empty for a NIC
	State     LinkState `json:"state,omitempty"`
	MTU       int       `json:"mtu,omitempty"`
	SpeedMbps int       `json:"speed_mbps,omitempty"`
	Addresses []Address `json:"addresses,omitempty"`
	Lower     []string  `json:"lower,omitempty"`  // a VLAN's parent, a bond's or bridge's members
	Master    string    `json:"master,omitempty"` // the bond, bridge, team or other interface that it is a member of
	// SwitchPort names the card's physical port, as "phys_switch_id/phys_port_name".
	SwitchPort string `json:"switch_port,omitempty"`
	BondMode   string `json:"bond_mode,omitempty"`
	PKey       PKey   `json:"pkey,omitempty"`
	// Hardware is the interface's own or, for a stacked one, what its lower interfaces have in common.
	Hardware Hardware `json:"hardware,omitzero"`
	Port     PortID   `json:"rdma_port,omitzero"`
}

// Routable lists the addresses that a peer can name without knowing our link.
func (i Interface) Routable() []Address {
	return slices.DeleteFunc(slices.Clone(i.Addresses), func(a Address) bool { return !Routable(a.Prefix.Addr()) })
}

// Enslaved reports a member of a bond, bridge or other master that has no address of its own.
func (i Interface) Enslaved() bool { return i.Master != "" && len(i.Routable()) == 0 }

// HasAddress reports whether addr is one of the interface's, whatever its zone.
func (i Interface) HasAddress(addr netip.Addr) bool {
	addr = addr.WithZone("").Unmap()
	return slices.ContainsFunc(i.Addresses, func(a Address) bool { return a.Prefix.Addr() == addr })
}

// Routable is false for fe80::/10, which every link has of its own accord.
func Routable(addr netip.Addr) bool { return addr.Is4() || addr.Is6() && !addr.IsLinkLocalUnicast() }

// Address is an IP address of an interface.
type Address struct {
	Prefix netip.Prefix `json:"prefix"`
	Label  string       `json:"label,omitempty"` // an alias such as "eth0:0"
}

// Hardware is the bus device behind an interface or RDMA port.
type Hardware struct {
	Path             string `json:"path,omitempty"` // under /sys/devices
	Driver           string `json:"driver,omitempty"`
	Vendor           uint16 `json:"vendor,omitempty"`
	Model            uint16 `json:"model,omitempty"`
	NUMANode         *int   `json:"numa_node,omitempty"`
	PhysicalFunction string `json:"physfn,omitempty"` // of an SR-IOV virtual function, the Path of its card
}

// PortID names a port of an RDMA device.
type PortID struct {
	Device string `json:"device"`
	Number int    `json:"number"`
}

// String gives UCX's name for the port, or nothing for the zero PortID.
func (id PortID) String() string {
	if id.Device == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", id.Device, id.Number)
}

// LinkLayer is the kind of wire. An empty one is unknown.
type LinkLayer string

// Omni-Path reports itself as InfiniBand.
const (
	InfiniBand LinkLayer = "InfiniBand"
	Ethernet   LinkLayer = "Ethernet"
	EFA        LinkLayer = "EFA"
	Loopback   LinkLayer = "Loopback"
)

// SoftRoCE is the Hardware.Driver of an RDMA port that the kernel emulates.
const SoftRoCE = "rxe"

// PortActive is the only state in which a port carries traffic.
const PortActive = "ACTIVE"

// Port is a port of an RDMA device: /sys/class/infiniband/DEVICE/ports/NUMBER.
type Port struct {
	ID            PortID    `json:"id"`
	Hardware      Hardware  `json:"hardware,omitzero"`
	Firmware      string    `json:"firmware,omitempty"`  // ../../fw_ver
	NodeType      string    `json:"node_type,omitempty"` // "CA", or "RNIC" for iWARP: ../../node_type
	LinkLayer     LinkLayer `json:"link_layer,omitempty"`
	State         string    `json:"state,omitempty"`      // "ACTIVE", "INIT", "DOWN"
	PhysicalState string    `json:"phys_state,omitempty"` // "LinkUp", "Polling", "Disabled"
	RateGbps      float64   `json:"rate_gbps,omitempty"`
	LaneSpeed     string    `json:"lane_speed,omitempty"` // the "NDR" of a rate such as "200 Gb/sec (2X NDR)"
	SubnetManager uint32    `json:"sm_lid,omitempty"`
	GIDs          []GID     `json:"gids,omitempty"`
	PKeys         []PKey    `json:"pkeys,omitempty"`
	// NoGIDs and NoPKeys are set if the table was read and is empty. Without them, an empty list is unknown.
	NoGIDs     bool `json:"no_gids,omitempty"`
	NoPKeys    bool `json:"no_pkeys,omitempty"`
	NodeGUID   GUID `json:"node_guid,omitempty"`      // ../../node_guid
	SystemGUID GUID `json:"sys_image_guid,omitempty"` // ../../sys_image_guid, which the functions of a card share
	// NVSwitchBridge is set if the port leads only to the NVSwitches of a GPU board.
	NVSwitchBridge bool `json:"nvswitch_bridge,omitempty"`
	// VPDUnreadable is set if the card has product data that this user may not read, so NVSwitchBridge is unknown.
	VPDUnreadable bool `json:"vpd_unreadable,omitempty"`
	// TrafficClass is the "Global tclass" of ../../tc/NUMBER/traffic_class.
	TrafficClass *uint8 `json:"traffic_class,omitempty"`
	// DefaultToS is rdma_cm's default_roce_tos in configfs.
	DefaultToS *uint8 `json:"default_roce_tos,omitempty"`
	// NodeProblem says why this user cannot open the device's /dev/infiniband/uverbsN.
	NodeProblem string `json:"node_problem,omitempty"`
	// DeniedNode is the path of that file, or of its folder, if its mode is the problem.
	DeniedNode string `json:"denied_node,omitempty"`
}

// RDMANodes is the folder of the RDMA devices' files.
const RDMANodes = "/dev/infiniband"

// GUID is an RDMA device's identifier, such as "0c42:a103:0000:0001". An empty one is unknown.
type GUID string

// ZeroGUID is what a virtual function has until it is given one.
const ZeroGUID GUID = "0000:0000:0000:0000"

// OmniPath reports whether the port is an Omni-Path one. A capture without drivers still has the driver's name for it.
func (p *Port) OmniPath() bool {
	return p.Hardware.Driver == "hfi1" || strings.HasPrefix(p.ID.Device, "hfi1_")
}

// Subnet tells InfiniBand fabrics apart, as far as a host can. It is the zero value where that is unknown.
type Subnet struct {
	Prefix  netip.Prefix
	Manager uint32
}

// Subnet is the InfiniBand fabric that the port is on.
func (p *Port) Subnet() Subnet {
	if p.LinkLayer != InfiniBand || len(p.GIDs) == 0 {
		return Subnet{}
	}
	return Subnet{netip.PrefixFrom(p.GIDs[0].Addr, 64).Masked(), p.SubnetManager}
}

// GID is a used slot of a port's address table.
type GID struct {
	Index     int        `json:"index"`
	Addr      netip.Addr `json:"addr"`                   // IPv4 for an IPv4-mapped GID
	RoCE      int        `json:"roce_version,omitempty"` // 1 or 2, on Ethernet
	Interface string     `json:"interface,omitempty"`
}

// PKey is an InfiniBand partition key.
type PKey uint16

// DefaultPartition is the partition that every port is in unless the subnet manager says otherwise.
const DefaultPartition PKey = 0x7fff

// Partition drops the membership bit.
func (k PKey) Partition() PKey { return k & DefaultPartition }

// Full reports full membership. Two limited members cannot talk to each other.
func (k PKey) Full() bool { return k > DefaultPartition }

func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }
