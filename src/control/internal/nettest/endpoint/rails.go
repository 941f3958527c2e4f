package endpoint

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// sentPackets are the counters of RDMA ports, by names such as "mlx5_0:1".
type sentPackets map[string]uint64

// readSentPackets reads the ports of a multirail name from sysfs's infiniband class.
func readSentPackets(class fs.FS, rails string) sentPackets {
	counts := sentPackets{}
	for rail := range strings.SplitSeq(rails, ",") {
		device, port, _ := strings.Cut(rail, ":")
		// Soft-RoCE, EFA, and all others.
		for _, counter := range []string{"hw_counters/sent_pkts", "hw_counters/tx_pkts", "counters/port_xmit_packets"} {
			text, _ := fs.ReadFile(class, path.Join(device, "ports", port, counter))
			if count, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
				counts[rail] = count
				break
			}
		}
	}
	return counts
}

// carriers leaves out the transports whose port sent next to none of at least
// so many packets: UCX connects lanes that it then never uses. Others may send
// on the same port, so a counter can only rule a lane out.
func carriers(transports []string, before, after sentPackets, packets uint64) []string {
	used := slices.DeleteFunc(slices.Clone(transports), func(transport string) bool {
		_, port, _ := strings.Cut(transport, "/")
		first, wasRead := before[port]
		last, isRead := after[port]
		return wasRead && isRead && last-first < packets/16
	})
	if len(used) == 0 { // some counters lag, and some stop at their highest value
		return transports
	}
	return used
}
