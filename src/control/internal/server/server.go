// Package server is `daos_server start`: the order in which a server comes up and goes down.
package server

import (
	"context"
	"errors"
	"net"
	"os"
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
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/coordinator"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/mgmt"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// linkPoll is how often a start that waits for its links looks at them.
const linkPoll = 250 * time.Millisecond

type server struct {
	cfg      *config.Server
	log      *logrus.Logger
	host     inspect.Host
	id       *security.Identity // nil without TLS
	plan     plan.Plan          // as made at start-up
	launches *launches
	runner   *runner.Runner
	metrics  *metrics.Metrics
	system   *mgmt.Service
	traffic  coordinator.Service
}

// Run serves until ctx ends. It starts nothing if the config, whose findings are notes, or the plan has an error.
func Run(ctx context.Context, cfg *config.Server, notes finding.List, log *logrus.Logger, version string) error {
	s := &server{cfg: cfg, log: log, host: inspect.Live(cfg, probe.ForServer())}
	var err error
	s.id, err = security.Load(cfg.Transport, security.Server)
	notes.AddError(err)
	s.id.LogTo(log)
	address, err := controlAddress(cfg)
	notes.AddError(err)
	if s.plan, err = s.awaitPlan(ctx, notes.Err() == nil); err != nil {
		return ignoreCancel(ctx, err)
	}
	if err := append(notes, s.plan.Findings...).Err(); err != nil {
		return err
	}
	if err := s.openLog(); err != nil {
		return err
	}
	s.metrics, s.launches = metrics.New(), newLaunches(s.plan)
	s.logFindings(notes)
	s.logFindings(s.record(check.Run(cfg, s.plan)).Findings)

	listener, err := listen(address, cfg.Port, "port")
	if err != nil {
		return err
	}
	defer listener.Close()
	stateDir, err := recordDir(cfg)
	if err != nil {
		return err
	}
	engines, err := s.engines(stateDir)
	if err != nil {
		return err
	}
	s.runner = runner.New(engines, s.plan.Contract)
	hostname, _ := os.Hostname()
	s.system, err = mgmt.Open(ctx, mgmt.Config{
		System: cfg.Name, StateDir: stateDir, Port: cfg.Port, ControlAddr: address, Replicas: cfg.Replicas, Hostname: hostname, Version: version,
		Dial: []grpc.DialOption{s.id.DialOption()}, Log: logrus.NewEntry(log), ClientEnv: plan.ClientEnv(cfg), Engines: s.runner,
	})
	if err != nil {
		return ignoreCancel(ctx, err)
	}
	stopMetrics, err := s.serveMetrics(address)
	if err == nil {
		defer stopMetrics()
		err = s.serve(ctx, listener)
	}
	return errors.Join(err, s.system.Close())
}

// ignoreCancel makes a signal during start-up a clean stop.
func ignoreCancel(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// awaitPlan gives links that are still coming up, as at boot, the time of fabric.link_wait.
func (s *server) awaitPlan(ctx context.Context, patient bool) (plan.Plan, error) {
	deadline := time.Now().Add(s.cfg.Fabric.LinkWait)
	for first := true; ; first = false {
		p, err := s.host.Plan(ctx, false) // a new server has no answers, so the libraries are asked
		if err != nil || !patient || !p.Waiting() || !time.Now().Before(deadline) {
			return p, err
		}
		if first {
			s.log.WithFields(logrus.Fields{"link_wait": s.cfg.Fabric.LinkWait, "cause": p.Findings.Error()}).Warn("waiting for the fabric")
		}
		select {
		case <-ctx.Done():
			return p, ctx.Err()
		case <-time.After(linkPoll):
		}
	}
}

// serve keeps answering until the engines have stopped and the system knows of it.
func (s *server) serve(ctx context.Context, listener net.Listener) error {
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
		s.watchLinks(ctx)
		return nil
	})
	s.log.WithFields(logrus.Fields{"address": listener.Addr().String(), "engines": len(s.plan.Engines), "tls": s.id != nil}).Info("listening")
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	<-ctx.Done()
	s.log.Info("stopping")
	_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
	return tasks.Wait()
}

func (s *server) newGRPC() *grpc.Server {
	grpcServer := grpc.NewServer(append([]grpc.ServerOption{
		grpc.ChainUnaryInterceptor(s.metrics.Intercept), // first, so that it counts denied calls too
		grpc.MaxRecvMsgSize(rpc.MaxMessage), grpc.MaxConcurrentStreams(1024),
		grpc.ReadBufferSize(4 << 10), grpc.WriteBufferSize(8 << 10), // a leader has a connection to every server
		// A peer that stalls, idles or vanishes must not hold a descriptor for ever.
		grpc.ConnectionTimeout(20 * time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 2 * time.Minute, Time: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	}, s.id.ServerOptions()...)...)
	grpc_health_v1.RegisterHealthServer(grpcServer, health.NewServer())
	ctl.RegisterCtlSvcServer(grpcServer, network{server: s})
	pb.RegisterNetworkServer(grpcServer, network{server: s})
	s.system.Register(grpcServer)
	s.traffic = coordinator.Service{System: s.system, Dial: s.id.DialOption(), NetOnly: s.cfg.Fabric.NetOnlyAddresses}
	s.traffic.Register(grpcServer)
	return grpcServer
}
