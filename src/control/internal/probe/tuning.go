package probe

import (
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

func readTuning(facts *host.Facts, only []string) host.Tuning {
	if only != nil {
		facts = narrowed(facts, only)
	}
	tuning := host.ReadTuning(os.DirFS("/"), facts)
	tuning.Memlock, tuning.Egress = memlock(), egress(facts.Interfaces)
	keepsCapability, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_IPC_LOCK, 0, 0, 0)
	tuning.MemlockExempt = os.Geteuid() == 0 && keepsCapability == 1
	return tuning
}

// narrowed keeps only the addresses in the subnets of the named interfaces.
// With hundreds of veths, reading the settings of all is half the cost of a check.
func narrowed(facts *host.Facts, names []string) *host.Facts {
	subnets := map[netip.Prefix]bool{}
	for _, link := range facts.Interfaces {
		for _, a := range link.Addresses {
			if slices.Contains(names, link.Name) {
				subnets[a.Prefix.Masked()] = true
			}
		}
	}
	narrow := *facts
	narrow.Interfaces = slices.Clone(facts.Interfaces)
	for i, link := range narrow.Interfaces {
		elsewhere := func(a host.Address) bool { return !subnets[a.Prefix.Masked()] }
		narrow.Interfaces[i].Addresses = slices.DeleteFunc(slices.Clone(link.Addresses), elsewhere)
	}
	return &narrow
}

// memlock is this process's real limit, which limits.conf does not tell under systemd.
func memlock() *int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return nil
	}
	return new(int64(limit.Cur)) // RLIM_INFINITY becomes -1
}

// egress asks the kernel itself for its routes, so that policy rules count.
func egress(links []host.Interface) map[netip.Addr]string {
	sharers := map[netip.Prefix][]netip.Addr{}
	for _, link := range links {
		for _, a := range link.Routable() {
			sharers[a.Prefix.Masked()] = append(sharers[a.Prefix.Masked()], a.Prefix.Addr())
		}
	}
	leaves, names := map[netip.Addr]string{}, map[int]string{}
	for subnet, own := range sharers {
		peer := unusedAddress(subnet, own)
		if len(own) < 2 || !peer.IsValid() {
			continue
		}
		for _, addr := range own {
			routes, err := netlink.RouteGetWithOptions(peer.AsSlice(), &netlink.RouteGetOptions{SrcAddr: addr.AsSlice()})
			if err != nil || len(routes) == 0 {
				continue
			}
			index := routes[0].LinkIndex
			if _, known := names[index]; !known {
				if link, err := netlink.LinkByIndex(index); err == nil {
					names[index] = text.Valid(link.Attrs().Name)
				}
			}
			leaves[addr] = names[index]
		}
	}
	return leaves
}

// unusedAddress is an address of subnet that is not ours. Nothing is sent to it.
func unusedAddress(subnet netip.Prefix, own []netip.Addr) netip.Addr {
	taken := map[netip.Addr]bool{}
	for _, addr := range own {
		taken[addr] = true
	}
	for addr := subnet.Addr().Next(); subnet.Contains(addr.Next()); addr = addr.Next() {
		if !taken[addr] {
			return addr
		}
	}
	return netip.Addr{}
}
