// Package probe learns the live host's facts: from the kernel, and from UCX
// and libfabric in a child process.
package probe

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Kernel returns the facts that need no library.
func Kernel() (*host.Facts, error) {
	listed, err := listLinks()
	if err != nil {
		return nil, err
	}
	return listed.facts(), nil
}

// facts completes the listing from sysfs.
func (l *listing) facts() *host.Facts {
	root := os.DirFS("/")
	facts := host.Read(root, slices.Clone(l.interfaces))
	name, _ := os.Hostname()
	facts.Hostname = text.Valid(name)
	nodes := host.VerbsNodes(root)
	for i := range facts.Ports {
		port := &facts.Ports[i]
		if node, ok := nodes[port.ID.Device]; ok {
			port.NodeProblem, port.DeniedNode = nodeProblem(node)
		} else {
			port.NodeProblem = "it has no uverbs device"
		}
	}
	if len(facts.Ports) > 0 {
		facts.RDMACMProblem, facts.DeniedRDMACM = nodeProblem("rdma_cm")
	}
	return facts
}

// nodeProblem says why this user cannot open a file of /dev/infiniband, if so. If a mode is why, it gives
// the path of the file or folder that has it.
func nodeProblem(name string) (problem, denied string) {
	path := host.RDMANodes + "/" + name
	err := unix.Access(path, unix.R_OK|unix.W_OK)
	if err == nil {
		return "", ""
	}
	if errors.Is(err, unix.EACCES) {
		denied = path
		if unix.Access(path, unix.F_OK) != nil {
			denied = host.RDMANodes
		}
	}
	return fmt.Sprintf("%s: %v", path, err), denied
}

// dump repeats a netlink listing that a change interrupted. After ten tries it takes what it got.
func dump[T any](list func() ([]T, error)) ([]T, error) {
	for attempt := 1; ; attempt++ {
		items, err := list()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			return items, err
		}
		if attempt == 10 {
			return items, nil
		}
	}
}

func listLinks() (*listing, error) {
	links, linksErr := dump(netlink.LinkList)
	addresses, addressesErr := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err := cmp.Or(linksErr, addressesErr); err != nil {
		return nil, fmt.Errorf("cannot list the network interfaces: %w; a sandbox must allow netlink sockets", err)
	}
	interfaces, byIndex := make([]host.Interface, len(links)), make(map[int]*host.Interface, len(links))
	for i, link := range links {
		interfaces[i] = describe(link)
		byIndex[link.Attrs().Index] = &interfaces[i]
	}
	for i, link := range links {
		attrs, self := link.Attrs(), &interfaces[i]
		// A parent in another namespace has an index that means nothing here.
		if parent := byIndex[attrs.ParentIndex]; parent != nil && parent != self && attrs.NetNsID < 0 && self.Kind != "veth" {
			self.Lower = append(self.Lower, parent.Name)
		}
		if master := byIndex[attrs.MasterIndex]; master != nil && master.Kind != "vrf" {
			self.Master, master.Lower = master.Name, append(master.Lower, self.Name)
		}
	}
	for i := range interfaces {
		slices.SortFunc(interfaces[i].Lower, text.CompareNames)
	}
	for _, a := range addresses {
		if link := byIndex[a.LinkIndex]; link != nil && a.IPNet != nil && a.Flags&unix.IFA_F_DADFAILED == 0 {
			addr, _ := netip.AddrFromSlice(a.IP)
			bits, _ := a.Mask.Size()
			link.AddAddress(netip.PrefixFrom(addr.Unmap(), bits), a.Label)
		}
	}
	return &listing{links: links, interfaces: interfaces}, nil
}

// classes are by netlink's names for them.
var classes = map[string]host.Class{
	"ether": host.ClassEthernet, "infiniband": host.ClassInfiniBand, "loopback": host.ClassLoopback,
}

func describe(link netlink.Link) host.Interface {
	attrs := link.Attrs()
	i := host.Interface{Name: text.Valid(attrs.Name), Class: classes[attrs.EncapType], State: host.LinkUp, MTU: attrs.MTU}
	if kind := link.Type(); kind == "tuntap" {
		i.Kind = "tun"
	} else if kind != "device" && kind != "ipoib" {
		i.Kind = kind
	}
	// IFF_RUNNING is what both libraries look at.
	if attrs.RawFlags&unix.IFF_UP == 0 {
		i.State = host.LinkDown
	} else if attrs.RawFlags&unix.IFF_RUNNING == 0 {
		i.State = host.LinkNoCarrier
	}
	return i
}

// Machine names the network stack that this process is in.
func Machine() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return strings.TrimSpace(string(boot)) + " " + namespace
}
