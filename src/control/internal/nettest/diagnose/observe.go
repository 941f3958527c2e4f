package diagnose

import (
	"slices"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
)

// direction is seen from a port.
type direction int

const (
	sending direction = iota
	receiving
)

// devicesOf is what the counters of one end saw during a transfer.
func devicesOf(t *nettest.Transfer, dir direction) []nettest.Device {
	if dir == sending {
		return t.Sender
	}
	return t.Receiver
}

func bytesOf(device nettest.Device, dir direction) uint64 {
	if dir == sending {
		return device.Sent
	}
	return device.Received
}

// countersOf is the zero value for a device that carried nothing.
func countersOf(devices []nettest.Device, name string) nettest.Device {
	for _, device := range devices {
		if device.Name == name {
			return device
		}
	}
	return nettest.Device{}
}

// carrier is the interface or RDMA port that a port's traffic was seen on, or nothing if that was not seen.
// Other programs can only add to a counter, so counters rule devices out. The endpoint's own socket, or the arrival of
// the probes, chooses among the rest.
func carrier(m *nettest.Measurement, sender int, p *port, dir direction) string {
	flow, path := &m.Flows[sender], &m.Paths[sender]
	transfer := flow.Best()
	if transfer == nil {
		return ""
	}
	devices, planned := devicesOf(transfer, dir), p.counted
	moved := func(name string) bool { return bytesOf(countersOf(devices, name), dir) > transfer.Bytes/8 }
	hint := flow.Sockets.Interface
	switch {
	case !p.IsRDMA() && !moved(planned) && hint == planned && flow.Sockets.Packets*uint64(p.MTU) < transfer.Bytes/8:
		hint = "" // the socket is there, but the payloads went another way, such as through shared memory
	case p.IsRDMA():
		hint = "" // a library keeps RDMA to its device, and some counters lag
		if !moved(planned) && usesDevice(flow.Lanes, p) || dir == receiving && !moved(planned) {
			return ""
		}
	case dir == receiving && (hint == "" || hint == path.Interface):
		hint = path.Arrival
	case dir == receiving:
		hint = "" // the probes took another way than the traffic
	}
	switch {
	case hint == planned || hint != "" && (moved(hint) || !moved(planned)):
		return hint
	case moved(planned):
		return planned
	}
	for _, device := range devices { // the busiest comes first
		if bytesOf(device, dir) > transfer.Bytes/2 {
			return device.Name
		}
	}
	return ""
}

// usesDevice tells whether the library has a lane on the port, or names no lanes at all.
func usesDevice(lanes []string, p *port) bool {
	return len(lanes) == 0 || slices.ContainsFunc(lanes, func(lane string) bool { return laneDevice(lane) == p.Device })
}

func laneDevice(lane string) string {
	_, device, _ := strings.Cut(lane, "/")
	return device
}

// carriers is carrier for any end. Of a multirail engine it lists the rails that took a real share.
func (d *diagnosis) carriers(m *nettest.Measurement, sender int, dir direction) []string {
	end := m.Ends[(sender+int(dir))%2]
	if !end.Multirail {
		if name := carrier(m, sender, d.port(end), dir); name != "" {
			return []string{name}
		}
		return nil
	}
	var names []string
	for _, index := range d.Engine(end).Ports {
		p := &d.ports[end.Host][index]
		if slices.ContainsFunc(m.Flows[sender].Transfers, func(t nettest.Transfer) bool { return carriedShare(&t, p, dir) }) {
			names = append(names, p.counted)
		}
	}
	return names
}

// carriedShare tells whether a rail took more of a transfer than acknowledgements and keep-alives would.
func carriedShare(t *nettest.Transfer, p *port, dir direction) bool {
	return bytesOf(countersOf(devicesOf(t, dir), p.counted), dir) > t.Bytes/64
}

// otherTraffic is the MB/s that other programs moved through the busier of the two ports during a transfer.
// Both directions count, because a full queue on the way back delays the acknowledgements.
func otherTraffic(t *nettest.Transfer, sender, receiver *port) float64 {
	const overhead, commands = 1.15, 128 << 10 // headers and acknowledgements, and the test's small messages
	own, most := float64(t.Bytes)*overhead+commands, 0.0
	for dir, p := range [2]*port{sender, receiver} {
		device := countersOf(devicesOf(t, direction(dir)), p.counted)
		if all := float64(device.Sent + device.Received); all > own && t.Seconds > 0 && !p.Emulated {
			most = max(most, (all-float64(t.Bytes))/t.Seconds/1e6)
		}
	}
	return most
}

// congested tells whether other traffic was heavy enough to fill a queue, and so to explain lost packets.
func (d *diagnosis) congested(m *nettest.Measurement) bool {
	const leastMBs = 5
	for sender := range m.Flows {
		for i := range m.Flows[sender].Transfers {
			t := &m.Flows[sender].Transfers[i]
			if otherTraffic(t, d.port(m.Ends[sender]), d.port(m.Ends[1-sender])) > max(t.MBs/2, leastMBs) {
				return true
			}
		}
	}
	return false
}

// retransmits counts the packets that one end sent, and how often it had to send again.
func (d *diagnosis) retransmits(m *nettest.Measurement, sender int) (packets, again uint64) {
	flow, p := &m.Flows[sender], d.port(m.Ends[sender])
	if !p.IsRDMA() {
		return flow.Sockets.Packets, flow.Sockets.Retransmits
	}
	for _, t := range flow.Transfers {
		device := countersOf(t.Sender, p.counted)
		packets, again = packets+device.Packets, again+device.Retransmits
	}
	return packets, again
}
