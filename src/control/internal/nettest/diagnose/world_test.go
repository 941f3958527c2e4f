package diagnose

import (
	"fmt"
	"net/netip"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/counters"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/schedule"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// world is a made-up InfiniBand fabric, for sizes and hardware that namespaces cannot give.
type world struct {
	nettest.Record
	faults []func(*nettest.Measurement) // each may spoil a healthy measurement
	rounds int
}

const healthyMBs = 24000

// newWorld has an engine for each port or, with multirail, one for each host that uses all.
func newWorld(hosts, rails int, multirail bool) *world {
	w := &world{Record: nettest.Record{Options: nettest.Defaults}}
	rank := state.Rank(0)
	for h := range hosts {
		made := nettest.Host{Name: fmt.Sprint("node", h)}
		for rail := range rails {
			id := host.PortID{Device: fmt.Sprint("mlx5_", rail), Number: 1}
			address := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(rail), byte(h >> 8), byte(h)}), 16)
			made.Ports = append(made.Ports, nettest.Port{
				Port:   topology.Port{Interface: fmt.Sprint("ib", rail), RDMA: id, Address: address},
				Device: id.String(), Provider: "ucx+all", LinkLayer: host.InfiniBand, RateMBs: 25000, Rail: rail,
			})
			if rail == 0 || !multirail {
				made.Engines = append(made.Engines, nettest.Engine{Index: rail, Rank: rank, Selected: true, Spreads: multirail})
				made.Engines[rail].ListenPort = 31416
				rank++
			}
			last := &made.Engines[len(made.Engines)-1]
			last.Ports = append(last.Ports, rail)
		}
		w.Hosts = append(w.Hosts, made)
	}
	return w
}

func (w *world) devices(end nettest.End, bytes uint64) (devices []nettest.Device) {
	ports := []int{end.Port}
	if end.Multirail {
		ports = w.Engine(end).Ports
	}
	for _, p := range ports {
		share := counters.Traffic{Sent: bytes / uint64(len(ports))}
		devices = append(devices, nettest.Device{Name: w.Hosts[end.Host].Ports[p].Device, Traffic: share})
	}
	return devices
}

func (w *world) healthy(pair nettest.Pair) nettest.Measurement {
	m := nettest.Measurement{Pair: pair}
	if pair.Purpose == nettest.TestListener {
		m.Listener, m.ListenPort = nettest.ByEngine, 31416
		return m
	}
	const bytes = 1 << 30
	for sender, end := range pair.Ends {
		received := w.devices(pair.Ends[1-sender], bytes)
		for i := range received {
			received[i].Sent, received[i].Received = 0, received[i].Sent
		}
		m.Flows[sender].LatencyUS = 1.5
		for _, operation := range []nettest.Operation{nettest.Put, nettest.Get} {
			m.Flows[sender].Transfers = append(m.Flows[sender].Transfers, nettest.Transfer{
				Operation: operation, Sender: w.devices(end, bytes), Receiver: append([]nettest.Device{}, received...),
				Speed: nettest.Speed{Bytes: bytes, Seconds: 0.05, MBs: healthyMBs, UnhinderedMBs: healthyMBs},
			})
		}
	}
	return m
}

// run measures all that the diagnosis asks for.
func (w *world) run() *nettest.Record {
	Investigate(&w.Record, func(_ string, pairs []nettest.Pair) bool {
		w.rounds += len(schedule.Rounds(pairs))
		for _, pair := range pairs {
			m := w.healthy(pair)
			for _, spoil := range w.faults {
				spoil(&m)
			}
			w.Measurements = append(w.Measurements, m)
		}
		return true
	})
	return &w.Record
}

func (w *world) eachPort(alter func(*nettest.Port)) {
	for _, h := range w.Hosts {
		for i := range h.Ports {
			alter(&h.Ports[i])
		}
	}
}

// useEthernet makes the fabric RoCE, and lets all probes through.
func (w *world) useEthernet() {
	w.eachPort(func(p *nettest.Port) { p.LinkLayer = host.Ethernet })
	w.add(func(m *nettest.Measurement) {
		for side := range m.Paths {
			m.Paths[side] = nettest.Path{Sent: 256, Received: 256, MTU: 9000, Largest: 9000}
		}
	})
}

// where picks ends. A negative index stands for any.
type where struct{ host, port int }

func (at where) has(end nettest.End) bool {
	return (at.host < 0 || at.host == end.Host) && (at.port < 0 || at.port == end.Port || end.Multirail)
}

func fail(m *nettest.Measurement, kind nettest.FailureKind, side int) {
	m.Flows, m.Failure = [2]nettest.Flow{}, nettest.Failure{Kind: kind, Side: side, Message: "it went wrong"}
}

func (w *world) add(fault func(*nettest.Measurement)) { w.faults = append(w.faults, fault) }

func (w *world) cut(at where) {
	w.add(func(m *nettest.Measurement) {
		if (at.has(m.Ends[0]) || at.has(m.Ends[1])) && m.Ends[0].Host != m.Ends[1].Host {
			fail(m, nettest.NoAnswer, 0)
		}
	})
}

// change alters the transfers that a port sends or receives.
func (w *world) change(at where, dir direction, alter func(*nettest.Measurement, *nettest.Transfer)) {
	w.add(func(m *nettest.Measurement) {
		for sender := range m.Flows {
			for i := 0; i < len(m.Flows[sender].Transfers) && at.has(m.Ends[(sender+int(dir))%2]); i++ {
				alter(m, &m.Flows[sender].Transfers[i])
			}
		}
	})
}

func (w *world) limit(at where, dir direction, mbs float64) {
	w.change(at, dir, func(_ *nettest.Measurement, t *nettest.Transfer) {
		t.MBs, t.UnhinderedMBs = min(t.MBs, mbs), min(t.UnhinderedMBs, mbs)
	})
}
