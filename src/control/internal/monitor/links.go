package monitor

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
)

// watchLinks logs and signals each change of a planned interface or port, until ctx ends. An engine that is started
// again may gain a rail; one that it has lost stays watched, so that its return shows.
func (m *Monitor) watchLinks(ctx context.Context, changed chan<- struct{}) {
	engines := m.Plan().Engines
	if len(engines) == 0 {
		return
	}
	var interfaces []string
	for _, e := range engines {
		if link := e.Fabric.Link; link.Kind != provider.BarePort && !slices.Contains(interfaces, link.Name) {
			interfaces = append(interfaces, link.Name)
		}
	}
	var seen []host.PortID
	ports := func() []host.PortID {
		for _, e := range m.Plan().Engines {
			for _, port := range e.Fabric.Ports {
				if !slices.Contains(seen, port.ID) {
					seen = append(seen, port.ID)
				}
			}
		}
		return seen
	}
	known := map[string]bool{}
	probe.Watch(ctx, interfaces, ports, m.Log, func(link probe.Link) {
		m.Metrics.Link(link.Name, link.Up, link.RateGbps)
		entry := m.Log.WithFields(logrus.Fields{
			"link": link.Name, "state": link.State, "rate_gbps": link.RateGbps, "mtu": link.MTU,
		})
		if !link.Up {
			entry.Warn("a planned link is down")
		} else if known[link.Name] {
			entry.Info("a planned link has changed, and is up")
		}
		if known[link.Name] {
			select {
			case changed <- struct{}{}:
			default: // a check is due already
			}
		}
		known[link.Name] = true
	})
}
