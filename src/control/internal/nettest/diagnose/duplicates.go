package diagnose

import (
	"net/netip"
	"slices"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// judgeSharedAddresses gives one finding for the ports of a rail that have one address.
func (d *diagnosis) judgeSharedAddresses() {
	for _, rail := range d.rails {
		addressed := filter(rail, func(p *port) bool { return p.IP().IsValid() && !p.broken && p.LinkLayer != host.Loopback })
		for _, group := range groupBy(addressed, func(p *port) netip.Addr { return p.IP() }) {
			if !slices.ContainsFunc(group, func(p *port) bool { return !d.Local([2]nettest.End{group[0].end, p.end}) }) {
				continue
			}
			var names []string
			for _, p := range group {
				p.broken, names = true, append(names, p.String())
			}
			d.add(fault(nettest.CodeUnreachable, "%s have a duplicate address: each has %v", listed(names), group[0].IP()).
				WithFix("give each of them an address of its own"), group...)
		}
	}
}

// explainRival names the machine that answers for p's address, by its host's name if that is in the test.
func (d *diagnosis) explainRival(p *port, mac string) {
	for owner := range d.eachPort {
		if owner.MAC == mac && !p.broken {
			d.condemn(p, d.add, fault(nettest.CodeUnreachable,
				"%s has a duplicate address: %v, with the MAC address %s, answers for %v too", p.Name(), owner, mac, p.IP()).
				WithFix("take the address from one of the two; on %s, ip address show to %v says which interface has it",
					owner.host.Name, p.IP()))
		}
	}
	d.condemn(p, d.add, fault(nettest.CodeUnreachable,
		"%s has a duplicate address: another machine, with the MAC address %s, answers for %v too", p.Name(), mac, p.IP()).
		WithFix("find %s in the switch's table of addresses, and give that machine or %s another address", mac, p.Name()))
}
