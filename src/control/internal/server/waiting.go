package server

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

// codeWaiting is a server that has not joined its system, because a link of its fabric is not up yet.
const codeWaiting finding.Code = "server-waiting"

// awaitFabric waits for the links that hold up the plan. Meanwhile the server answers questions about its host, and
// tells every other caller what it waits for.
func (s *server) awaitFabric(ctx context.Context, address netip.Addr, first plan.Plan) (plan.Plan, error) {
	listener, err := listen(address, s.cfg.Port, "port")
	if err != nil {
		return first, err
	}
	s.monitor.Plan = func() plan.Plan { return plan.Plan{} }
	s.monitor.JoinStatus = func() check.JoinStatus { return check.JoinStatus{} }
	checkWaiting := func(ctx context.Context) (check.Report, error) {
		report, err := s.monitor.Check(ctx)
		report.Findings.Add(finding.New(finding.Warning, codeWaiting,
			"the server waits up to %v for its fabric, and has started no engine", s.cfg.Fabric.LinkWait).
			WithFix("bring up the link that the other findings name; the server then goes on by itself"))
		return report, err
	}
	planner := &waitingPlanner{server: s, latest: first.Findings}
	planNow := func(ctx context.Context) (plan.Plan, error) { return s.host.Plan(ctx, false) }
	// Every server of the system may be calling to find the leader, so a refusal does not look at the host.
	refuse := func(any, grpc.ServerStream) error {
		return rpc.Errorf(rpc.CodeUnavailable, "the server is waiting for its fabric: %v", planner.causes())
	}
	options := append(unknownCalls(refuse), grpc.WaitForHandlers(true)) // the monitor is theirs until they end
	grpcServer := s.newHostGRPC(network{host: s.host, plan: planNow, check: checkWaiting}, options)

	defer s.metrics.ForgetLinks() // the monitor records those of the plan
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer grpcServer.Stop()
	tasks.Go(func() { _ = grpcServer.Serve(listener) }) // the start listens anew, and reports a failure then
	tasks.Go(func() { s.monitor.Run(ctx) })
	return runner.AwaitPlan(ctx, planner, s.cfg.Fabric.LinkWait, s.log)
}

// waitingPlanner plans for the wait. It keeps what the server waits for, and has the host checked when that changes.
type waitingPlanner struct {
	server *server

	mu     sync.Mutex
	latest finding.List
}

func (w *waitingPlanner) Plan(ctx context.Context, fresh bool) (plan.Plan, error) {
	p, err := w.server.host.Plan(ctx, fresh)
	if err != nil || !p.Waiting() {
		return p, err
	}
	for index, configured := range w.server.cfg.Engines {
		usable := slices.ContainsFunc(p.Engines, func(e plan.Engine) bool { return e.Index == index })
		w.server.metrics.Link(configured.Iface.V, usable, 0)
	}
	if slices.Equal(p.Findings, w.causes()) {
		return p, nil
	}
	w.mu.Lock()
	w.latest = p.Findings
	w.mu.Unlock()
	_, _ = w.server.monitor.Check(ctx) // for the log and the metrics
	return p, nil
}

func (w *waitingPlanner) causes() finding.List {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest
}
