package server

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
)

// check judges the host as it is now, the running plan against it, and the server's place in its system.
func (s *server) check(ctx context.Context) (check.Report, error) {
	if len(s.plan.Engines) == 0 {
		report, err := s.host.Check(ctx, false)
		report.AddStanding(s.cfg, s.system.Standing())
		return report, err
	}
	now, err := s.host.Plan(ctx, false)
	if err != nil {
		return check.Report{}, err
	}
	report := check.Run(s.cfg, now)
	report.Findings.Add(check.Outdated(*s.launches.inUse.Load(), now)...)
	report.AddStanding(s.cfg, s.system.Standing())
	return s.record(report), nil
}

func (s *server) record(report check.Report) check.Report {
	s.metrics.Findings(report.Findings)
	return report
}

// watchLinks logs each change of a planned interface or port. An engine that is started
// again may gain a rail; one that it has lost stays watched, so that its return shows.
func (s *server) watchLinks(ctx context.Context) {
	if len(s.plan.Engines) == 0 {
		return
	}
	var interfaces []string
	for _, e := range s.plan.Engines {
		if link := e.Fabric.Link; link.Kind != provider.BarePort && !slices.Contains(interfaces, link.Name) {
			interfaces = append(interfaces, link.Name)
		}
	}
	var seen []host.PortID
	ports := func() []host.PortID {
		for _, e := range s.launches.inUse.Load().Engines {
			for _, port := range e.Fabric.Ports {
				if !slices.Contains(seen, port.ID) {
					seen = append(seen, port.ID)
				}
			}
		}
		return seen
	}
	known := map[string]bool{}
	probe.Watch(ctx, interfaces, ports, func(link probe.Link) {
		s.metrics.Link(link.Name, link.Up, link.RateGbps)
		entry := s.log.WithFields(logrus.Fields{"link": link.Name, "state": link.State, "rate_gbps": link.RateGbps, "mtu": link.MTU})
		if !link.Up {
			entry.Warn("a planned link is down")
		} else if known[link.Name] {
			entry.Info("a planned link has changed, and is up")
		}
		known[link.Name] = true
	})
}

// serveMetrics answers on telemetry_port, if that is set.
func (s *server) serveMetrics(address netip.Addr) (stop func(), err error) {
	if s.cfg.TelemetryPort.V == 0 {
		return func() {}, nil
	}
	listener, err := listen(address, s.cfg.TelemetryPort.V, "telemetry_port")
	if err != nil {
		return nil, err
	}
	s.exportRaft()
	web := s.metrics.Server()
	go func() { _ = web.Serve(listener) }()
	return func() { _ = web.Close() }, nil
}

func (s *server) exportRaft() {
	if _, isReplica := s.system.Raft(); !isReplica {
		return
	}
	gauge := func(name, help string, labels map[string]string, value func(store.Status) uint64) {
		s.metrics.Gauge(name, help, labels, func() float64 {
			status, _ := s.system.Raft()
			return float64(value(status))
		})
	}
	for _, state := range []string{"Leader", "Follower", "Candidate"} {
		gauge("raft_state", "1 for the state that this replica is in.", map[string]string{"state": strings.ToLower(state)},
			func(status store.Status) uint64 { return map[string]uint64{state: 1}[status.State] })
	}
	gauge("raft_term", "The election term that this replica is in.", nil, func(status store.Status) uint64 { return status.Term })
	gauge("raft_applied_index", "The last entry of the record that this replica has applied.", nil, func(status store.Status) uint64 { return status.AppliedIndex })
}
