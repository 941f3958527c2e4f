package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// subnetRules are about several interfaces on one subnet, where Linux by
// default answers for all on any, and sends by the first.
var subnetRules = []rule{
	{"subnet-sysctl", subnetSysctl},
	{"subnet-route", subnetRoute},
}

// sharers are the interfaces that are up on the engine's subnet, its own among them.
func (s subject) sharers() []string {
	var names []string
	for _, link := range s.Host.Interfaces {
		onSubnet := slices.ContainsFunc(link.Addresses, func(a host.Address) bool { return a.Prefix.Masked() == s.Fabric.Address.Masked() })
		if onSubnet && link.State != host.LinkDown {
			names = append(names, link.Name)
		}
	}
	return names
}

// effective is what the kernel acts on: for these settings, the larger of the interface's value and "all".
func (s subject) effective(iface, name string) (value int64, known bool) {
	all, knownAll := s.Host.Tuning.Sysctl[host.IPv4Sysctl("all", name)]
	own, knownOwn := s.Host.Tuning.Sysctl[host.IPv4Sysctl(iface, name)]
	return max(all, own), knownAll && knownOwn
}

func subnetSysctl(s subject, report reporter) {
	sharers := s.sharers()
	if len(sharers) < 2 || !s.Fabric.Address.Addr().Is4() {
		return
	}
	var faults, settings []string
	add := func(fault, setting string) {
		faults, settings = append(faults, fault), append(settings, text.Shell(setting))
	}
	for _, iface := range sharers {
		planned := slices.ContainsFunc(s.all, func(e plan.Engine) bool { return e.Fabric.Link.Name == iface })
		if value, known := s.effective(iface, "arp_ignore"); known && value == 0 {
			add("arp_ignore is 0, so one answers ARP for another", "net.ipv4.conf.all.arp_ignore=2")
		}
		if value, known := s.effective(iface, "accept_local"); known && planned && value == 0 {
			add("accept_local is 0, so they drop each other's packets", "net.ipv4.conf.all.accept_local=1")
		}
		if value, known := s.effective(iface, "rp_filter"); known && planned && value == 1 {
			// With slashes, a dot in the name stays a dot.
			add("rp_filter is 1, so packets that come in by the second are dropped", host.IPv4Sysctl(iface, "rp_filter")+"=2")
		}
	}
	if faults != nil {
		report(finding.Warning, fmt.Sprintf("%s are on one subnet, and %s", list(sharers), strings.Join(distinct(faults), "; ")),
			"sysctl -w "+strings.Join(distinct(settings), " ")+keepSysctl)
	}
}

// subnetRoute spares InfiniBand, whose RDMA traffic takes no IP route.
func subnetRoute(s subject, report reporter) {
	f := s.Fabric
	by := s.Host.Tuning.Egress[f.Address.Addr()]
	if by == "" || by == f.Link.Name || f.Component == provider.IB && f.LinkLayer() != host.Ethernet || !slices.Contains(s.sharers(), by) {
		return
	}
	ip, table := "ip", 1000+slices.IndexFunc(s.Host.Interfaces, func(l host.Interface) bool { return l.Name == f.Link.Name })
	if f.Address.Addr().Is6() {
		ip = "ip -6"
	}
	report(finding.Warning, fmt.Sprintf("what %s sends leaves by %s, whose route to their common subnet wins", f.Link.Name, by),
		fmt.Sprintf("%[1]s route replace %[2]s dev %[3]s table %[4]d && %[1]s rule add from %[5]s table %[4]d", ip, f.Address.Masked(), text.Shell(f.Link.Name), table, f.Address.Addr()))
}

func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// list names a few, and counts the rest.
func list(names []string) string {
	if len(names) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:4], ", "), len(names)-4)
	}
	return strings.Join(names, ", ")
}
