package synthetic

import (
	"fmt"

	"pgregory.net/rapid"
)

// Any draws a host with up to four cards, called net0 to net3, of any kind and in any health.
func Any(t *rapid.T) *Host {
	h := New()
	pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	for i := range rapid.IntRange(1, 4).Draw(t, "cards") {
		device, iface, node := fmt.Sprint("mlx5_", i), fmt.Sprint("net", i), rapid.IntRange(-1, 1).Draw(t, "node")
		ownSubnet, sharedSubnet := fmt.Sprintf("10.0.%d.1/24", i), fmt.Sprintf("10.0.0.%d/24", i+1)
		address := pick("address", ownSubnet, sharedSubnet, fmt.Sprintf("fd00:%d::1/64", i), "")
		switch pick("kind", "ib", "roce", "nic", "efa") {
		case "ib":
			h.IB(device, iface, node, address).Set(device+":1", "pkeys/1=0x8001").
				Set(iface, pick("pkey", "pkey=0xffff", "pkey=0x8001"))
		case "roce":
			h.RoCE(device, iface, node, address).Set(device, "tc/1/traffic_class="+pick("class", "", "Global tclass=106"))
		case "nic":
			h.NIC(iface, node, address)
			continue
		case "efa":
			device = iface
			h.EFA(device, node)
		}
		h.Set(device+":1", pick("fault", "healthy=", "healthy=", "healthy=",
			"state=1: DOWN", "state=2: INIT", "rate=100 Gb/sec (4X EDR)", "sm_lid=0x9", "pkeys/0=0x7fff"))
	}
	return h
}
