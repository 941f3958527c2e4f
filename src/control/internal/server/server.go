// Package server is `daos_server start`: the order in which a server comes up and goes down.
package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/folder"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/logging"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
	"github.com/railyard-hpc/railyard/src/control/internal/monitor"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/agent"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

type server struct {
	cfg     *config.Server
	log     *logrus.Logger
	host    inspect.Host
	id      *security.Identity // nil without TLS
	metrics *metrics.Metrics
	runner  *runner.Runner
	system  *member.Member
	monitor *monitor.Monitor
}

// Run serves until ctx ends. It starts nothing if the config, whose findings are notes, or the plan has an error.
func Run(ctx context.Context, cfg *config.Server, notes finding.List, log *logrus.Logger, version string) error {
	logs := logging.Start(log)
	defer logs.Close()
	s := &server{cfg: cfg, log: log, host: inspect.Live(cfg, probe.NewForServer()), metrics: metrics.New()}
	var err error
	s.id, err = security.Load(cfg.Transport, security.Server)
	notes.AddError(err)
	s.id.LogTo(log)
	address, err := controlAddress(cfg)
	notes.AddError(err)
	if err == nil {
		notes.Add(checkResources(ctx, cfg, address)...)
	}

	first, err := s.host.Plan(ctx, false)
	if err != nil {
		return ignoreCancel(ctx, err)
	}
	mustWait := first.Waiting() && cfg.Fabric.LinkWait > 0
	if notes.Err() != nil || first.Findings.Err() != nil && !mustWait {
		return append(notes, first.Findings...).Err()
	}
	if err := logs.Configure(cfg); err != nil {
		return err
	}
	logging.Findings(log, notes.Without(cfg.Fabric.IgnoredCodes()))
	stopMetrics, err := s.serveMetrics(address)
	if err != nil {
		return err
	}
	defer stopMetrics()
	s.monitor = &monitor.Monitor{Host: s.host, Identity: s.id, Log: log, Metrics: s.metrics}
	if mustWait {
		if first, err = s.awaitFabric(ctx, address, first); err != nil {
			return ignoreCancel(ctx, err)
		}
		if err := first.Findings.Err(); err != nil {
			return err
		}
	}

	listener, err := listen(address, cfg.Port, "port")
	if err != nil {
		return err
	}
	defer listener.Close()
	folder.WarnOfOtherState(cfg, log)
	stateDir, err := folder.State(cfg)
	if err != nil {
		return err
	}
	processes, err := runner.NewProcesses(cfg, first, stateDir, logs, s.metrics)
	if err != nil {
		return err
	}
	s.runner = runner.New(runner.Config{
		Plan: first, Planner: s.host, Launcher: processes, PeersFile: processes.PeersFile(), Log: logrus.NewEntry(log),
	})
	hostname, _ := os.Hostname()
	s.system, err = member.Open(ctx, member.Config{
		System: cfg.Name, StateDir: stateDir, Port: cfg.Port, ControlAddr: address, Replicas: cfg.Replicas,
		Hostname: hostname, Version: version, Identity: s.id, Log: logrus.NewEntry(log),
		ClientEnv: plan.ClientEnv(cfg), Engines: s.runner, Answer: s.answers().answerRelayed,
	})
	if err != nil {
		return ignoreCancel(ctx, err)
	}
	// The state folder is locked from here on.
	if err := processes.TakeOver(log); err != nil {
		return errors.Join(err, s.system.Close())
	}
	return errors.Join(s.serve(ctx, listener), s.system.Close())
}

// ignoreCancel makes a signal during start-up a clean stop.
func ignoreCancel(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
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
	if s.id != nil {
		s.metrics.CertificateExpiry(s.id.Expiry)
	}
	return s.metrics.Serve(listener, s.log), nil
}

// serve keeps answering until the engines have stopped and the system knows of it.
func (s *server) serve(ctx context.Context, listener net.Listener) error {
	s.exportSystem()
	s.monitor.Plan, s.monitor.JoinStatus = s.runner.Plan, s.joinStatus
	grpcServer := s.newGRPC()
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		if err := grpcServer.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
			return err
		}
		return nil
	})
	tasks.Go(func() error {
		defer grpcServer.Stop()
		return s.system.Run(ctx)
	})
	tasks.Go(func() error {
		s.monitor.Run(ctx)
		return nil
	})
	s.log.WithFields(logrus.Fields{
		"address": listener.Addr().String(), "engines": len(s.cfg.Engines), "tls": s.id != nil,
	}).Info("listening")
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	<-ctx.Done()
	s.log.Info("stopping")
	_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
	return tasks.Wait()
}

func (s *server) joinStatus() check.JoinStatus {
	return check.JoinStatus(s.system.JoinStatus())
}

// exportSystem adds the metrics of the server's place in its system.
func (s *server) exportSystem() {
	s.metrics.Raft(func() (metrics.RaftStatus, bool) {
		raft, isReplica := s.system.Raft()
		return metrics.RaftStatus{State: raft.State, Term: raft.Term, AppliedIndex: raft.AppliedIndex}, isReplica
	})
	s.metrics.Ranks(s.system.RankCounts)
}

// answers are those of a server that has its plan, on its control port and through the leader alike.
func (s *server) answers() network {
	inUse := func(context.Context) (plan.Plan, error) { return s.runner.Plan(), nil }
	return network{host: s.host, plan: inUse, check: s.monitor.Check}
}

// newGRPC makes the server with all its services.
func (s *server) newGRPC() *grpc.Server {
	answers := s.answers()
	grpcServer := s.newHostGRPC(answers, unknownCalls(answerUnknown))
	grpc_health_v1.RegisterHealthServer(grpcServer, health.NewServer())
	s.system.Register(grpcServer)
	logTest := func(ctx context.Context) { s.log.WithField("caller", security.Caller(ctx)).Info("network test") }
	tests := agent.New(agent.Config{Fabric: s.cfg.Fabric, Plan: answers.plan, EngineURI: s.runner.URI, OnTest: logTest})
	tests.Register(grpcServer)
	return grpcServer
}

// newHostGRPC makes a server that answers only questions about this host.
func (s *server) newHostGRPC(n network, options []grpc.ServerOption) *grpc.Server {
	grpcServer := grpc.NewServer(slices.Concat([]grpc.ServerOption{
		grpc.ChainUnaryInterceptor(s.metrics.Intercept), // first, so that it counts denied calls too
		grpc.MaxRecvMsgSize(rpc.MaxMessage), grpc.MaxConcurrentStreams(1024),
		grpc.ReadBufferSize(4 << 10), grpc.WriteBufferSize(8 << 10), // a leader has a connection to every server
		// A window that adapts would have gRPC follow every heartbeat with a ping.
		grpc.StaticConnWindowSize(1 << 20), grpc.StaticStreamWindowSize(64 << 10),
		// A peer that stalls, idles or vanishes must not hold a descriptor for ever.
		grpc.ConnectionTimeout(20 * time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 2 * time.Minute, Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	}, s.id.ServerOptions(), options)...)
	ctl.RegisterCtlSvcServer(grpcServer, n)
	pb.RegisterNetworkServer(grpcServer, n)
	return grpcServer
}
