package monitor

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// watchLinks logs and signals each change of a planned interface or port, until ctx ends. An engine that is started
// again may gain a rail; one that it has lost stays watched, so that its return shows.
func (m *Monitor) watchLinks(ctx context.Context, changed chan<- struct{}) {
	if len(m.Plan().Engines) == 0 {
		return
	}
	var watched probe.Watched
	update := func() probe.Watched {
		addLinks(&watched, m.Plan())
		return watched
	}
	known := map[string]bool{}
	probe.Watch(ctx, update, m.Log, func(link probe.Link) {
		m.Metrics.Link(link.Name, link.Up, link.RateGbps)
		entry := m.Log.WithFields(logrus.Fields{
			"link": link.Name, "state": link.State, "rate_gbps": link.RateGbps, "mtu": link.MTU,
		})
		if !link.Up {
			entry.Warn("a planned link is down")
		} else if known[link.Name] {
			entry.Info("a planned link has changed, and is up")
		}
		known[link.Name] = true
		// The first state counts too, since the link may have changed after the first check looked at it.
		select {
		case changed <- struct{}{}:
		default: // a check is due already
		}
	})
}

// addLinks adds the plan's ports and interfaces, and the cables under those.
func addLinks(watched *probe.Watched, p plan.Plan) {
	var interfaces []string
	for _, e := range p.Engines {
		if e.Fabric.Link.Kind != provider.BarePort {
			interfaces = append(interfaces, e.Fabric.Link.Name)
		}
	}
	for _, port := range topology.Ports(p) {
		if port.RDMA.Device != "" && !slices.Contains(watched.Ports, port.RDMA) {
			watched.Ports = append(watched.Ports, port.RDMA)
		}
		if port.Address.IsValid() { // an InfiniBand rail works with its interface down
			interfaces = append(interfaces, port.Interface)
		}
	}
	for _, top := range interfaces {
		for _, name := range p.Engines[0].Host.Carriers(top) {
			if !slices.Contains(watched.Interfaces, name) {
				watched.Interfaces = append(watched.Interfaces, name)
			}
		}
	}
}
