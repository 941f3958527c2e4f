package provider

import (
	"cmp"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// infer predicts what complete, current libraries would offer on a captured host.
func infer(facts *host.Facts) host.Answer {
	ucx := &host.Library{Components: []string{"ib", "tcp"}}
	ofi := &host.Library{Components: []string{"efa", "tcp", "verbs"}}
	offer := func(library *host.Library, device string, transports ...string) {
		for _, transport := range transports {
			library.Offers = append(library.Offers, host.Offer{Transport: transport, Device: device})
		}
	}
	for _, link := range facts.Interfaces {
		offer(ucx, link.Name, "tcp")
		offer(ofi, link.Name, "tcp", "tcp;ofi_rxm")
	}
	for _, port := range facts.Ports {
		if port.LinkLayer == host.EFA {
			offer(ucx, port.ID.String(), "srd", "ud_verbs")
			offer(ofi, efaDomain(port.ID), "efa")
			continue
		}
		offer(ofi, port.ID.Device, "verbs;ofi_rxm")
		if ucxSupports(&port) {
			offer(ucx, port.ID.String(), "rc_verbs", "ud_verbs")
		}
		// A capture without driver links still has the name that the driver gave.
		if strings.HasPrefix(cmp.Or(port.Hardware.Driver, port.ID.Device), "mlx5_") {
			offer(ucx, port.ID.String(), "dc_mlx5", "rc_mlx5", "ud_mlx5")
		}
	}
	return host.Answer{UCX: ucx, Libfabric: ofi}
}

// ucxSupports is false for iWARP and usNIC, where tcp is the best that UCX has.
func ucxSupports(port *host.Port) bool {
	return port.NodeType != "RNIC" && !strings.HasPrefix(port.NodeType, "usNIC")
}

func efaDomain(port host.PortID) string { return port.Device + "-rdm" }
