package diagnose

import (
	"slices"
	"strings"
	"testing"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// dropSecondPort leaves a host with one port, and with a route to the other rail by iface.
func (w *world) dropSecondPort(h int, iface, gateway string) {
	w.Hosts[h].Ports, w.Hosts[h].Engines = w.Hosts[h].Ports[:1], w.Hosts[h].Engines[:1]
	w.Hosts[h].Ports[0].Binding = "address"
	w.eachPort(func(p *nettest.Port) { p.MAC = p.Address.String() })
	w.add(func(m *nettest.Measurement) {
		if side := slices.IndexFunc(m.Ends[:], where{h, 0}.has); side >= 0 && m.Ends[1-side].Port == 1 {
			m.Paths[side].Route = nettest.Route{Known: true, Interface: iface, Gateway: gateway}
			m.Paths[side].NextMAC, m.Flows[side].Lanes = w.Port(m.Ends[1-side]).MAC, []string{"tcp/" + iface}
			for i := range m.Flows[side].Transfers {
				m.Flows[side].Transfers[i].Sender[0].Name = iface
			}
		}
	})
}

func TestOneCauseIsNamedOnceAndInItsPlace(t *testing.T) {
	unconfigure := func(w *world) {
		w.dropSecondPort(2, "mgmt0", "10.9.9.9")
		w.Hosts[2].Findings.Add(finding.New(finding.Info, check.CodeChosen, "no config"))
	}
	lowerMTU := func(w *world) {
		w.useEthernet()
		w.eachPort(func(p *nettest.Port) { p.MTU = 9000 })
		w.Hosts[1].Ports[0].MTU = 1500
	}
	for name, c := range map[string]struct {
		plant      func(*world)
		want, text string
	}{
		"a missing port": {unconfigure, "engines-chosen node2;path-unreachable node2 ib1", "FAILED"},
		"a missing port on isolated rails": {
			func(w *world) { unconfigure(w); w.Options.IsolatedRails = true },
			"engines-chosen node2;path-unreachable node2 ib1", "no usable port",
		},
		"fewer engines on purpose": {
			func(w *world) { w.dropSecondPort(2, "ib1", "") }, "rail-missing node2 ib1", "Not all hosts are on every rail",
		},
		"fewer engines, and a route by management": {
			func(w *world) { w.dropSecondPort(2, "mgmt0", "10.9.9.9") },
			"path-wrong-interface node2;rail-missing node2 ib1", "no port on the rail of ib1, and their traffic",
		},
		"another provider, whose address crashes a library": {
			func(w *world) {
				w.Hosts[1].Ports[0].Provider = "ofi+verbs"
				w.add(func(m *nettest.Measurement) {
					if side := slices.IndexFunc(m.Ends[:], where{1, 0}.has); side >= 0 {
						fail(m, nettest.Crashed, side)
					}
				})
			},
			"endpoint-failed node1 ib0", "the providers differ",
		},
		"an odd MTU": {lowerMTU, "mtu-differs node1 ib0", "ip link set dev ib0 mtu 9000"},
		"an odd MTU that hangs RDMA": {
			func(w *world) { lowerMTU(w); w.cut(where{1, 0}) }, "mtu-differs node1 ib0", "payloads do not pass",
		},
		"two slow rails, one measured on busy CPUs": {
			func(w *world) {
				w.limit(everywhere, sending, 3000)
				w.change(where{-1, 1}, sending, func(_ *nettest.Measurement, t *nettest.Transfer) {
					t.MBs, t.UnhinderedMBs = 2550, 9000
				})
			},
			"fabric-slow node[0-3]", "all ports are slow",
		},
		"two hosts with one address": {
			func(w *world) { w.Hosts[1].Ports[0].Address = w.Hosts[2].Ports[0].Address },
			"path-unreachable node[1-2] ib0", "node1 ib0 and node2 ib0 have a duplicate address",
		},
		"another host has the address besides its own": {
			func(w *world) { w.Hosts[1].Ports[0].MAC, w.Hosts[2].Ports[0].Rival = "02:01", "02:01" },
			"path-unreachable node2 ib0", "duplicate address: node1 ib0",
		},
		"swapped cables, of which one port is silent": {
			func(w *world) {
				w.eachPort(func(p *nettest.Port) { p.RDMA.Device, p.RDMA.Number, p.Device = "", 0, p.Interface })
				w.change(where{1, 1}, receiving, func(_ *nettest.Measurement, t *nettest.Transfer) { t.Receiver[0].Name = "ib0" })
				w.cut(where{1, 0})
			},
			"path-wrong-interface node1 ib1", "the cables of ib0 and ib1 are swapped",
		},
		"cables swapped between hosts": {
			func(w *world) { w.cut(where{1, 0}); w.cut(where{2, 1}) },
			"path-unreachable node1 ib0;path-unreachable node2 ib1", "node2 ib1 fails too",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(4, 2, false)
			c.plant(w)
			r := Judge(w.run())
			if got := strings.Join(summary(r), ";"); got != c.want || !strings.Contains(r.Headline+r.Findings.Error(), c.text) {
				t.Errorf("got %q, want %q with %q: %s %v", got, c.want, c.text, r.Headline, r.Findings)
			}
		})
	}
}
