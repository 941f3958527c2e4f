package counters

import (
	"io/fs"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// Traffic is what an interface or an RDMA port has carried.
type Traffic struct {
	Sent, Received uint64 // bytes
	// Packets are those sent, and Retransmits the events that made the port send some again. Only RDMA ports have them.
	Packets, Retransmits uint64
}

// Since is the traffic between an earlier reading and t.
func (t Traffic) Since(earlier Traffic) Traffic {
	return Traffic{
		Sent: rise(earlier.Sent, t.Sent), Received: rise(earlier.Received, t.Received),
		Packets: rise(earlier.Packets, t.Packets), Retransmits: rise(earlier.Retransmits, t.Retransmits),
	}
}

// rise counts from zero after a reset, since the traffic that follows one has still passed.
func rise(first, last uint64) uint64 {
	if last < first {
		return last
	}
	return last - first
}

// InterfaceTraffic reads an interface. RDMA hardware passes these counters by.
func InterfaceTraffic(root fs.FS, name string) Traffic {
	var t Traffic
	t.Sent, _ = readCount(root, interfaceDir(name), "statistics/tx_bytes")
	t.Received, _ = readCount(root, interfaceDir(name), "statistics/rx_bytes")
	return t
}

// volumeFiles is where one kind of driver counts a port's traffic, and how many bytes one count stands for.
type volumeFiles struct {
	sent, received, packets string
	unit                    uint64
}

var volumes = []volumeFiles{
	// Soft-RoCE counts only packets, which have 1,024 bytes on a link with the usual MTU.
	{"hw_counters/sent_pkts", "hw_counters/rcvd_pkts", "hw_counters/sent_pkts", 1024},
	{"counters/port_xmit_data", "counters/port_rcv_data", "counters/port_xmit_packets", 4},
	{"hw_counters/tx_bytes", "hw_counters/rx_bytes", "hw_counters/tx_pkts", 1}, // EFA
}

// retransmitFiles are those of mlx5, Soft-RoCE and EFA.
var retransmitFiles = []string{
	"hw_counters/packet_seq_err", "hw_counters/implied_nak_seq_err", "hw_counters/local_ack_timeout_err",
	"hw_counters/rcvd_seq_err", "hw_counters/retrans_pkts",
}

// PortTraffic reads an RDMA port.
func PortTraffic(root fs.FS, port host.PortID) Traffic {
	var t Traffic
	dir := portDir(port)
	for _, files := range volumes {
		if sent, ok := readCount(root, dir, files.sent); ok {
			received, _ := readCount(root, dir, files.received)
			t.Sent, t.Received = sent*files.unit, received*files.unit
			t.Packets, _ = readCount(root, dir, files.packets)
			break
		}
	}
	for _, file := range retransmitFiles {
		count, _ := readCount(root, dir, file)
		t.Retransmits += count
	}
	return t
}
