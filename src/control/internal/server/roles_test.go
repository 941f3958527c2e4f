package server

import (
	"context"
	"io"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/runner/runnertest"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect"
	"github.com/railyard-hpc/railyard/src/control/internal/metrics"
	"github.com/railyard-hpc/railyard/src/control/internal/monitor"
	"github.com/railyard-hpc/railyard/src/control/internal/probe"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
	"github.com/railyard-hpc/railyard/src/control/internal/system/leader"
	"github.com/railyard-hpc/railyard/src/control/internal/system/member"
)

// wantRoles is who may call a method, by the longest prefix of its name. A new service needs a line here.
var wantRoles = map[string]string{
	"/grpc.health.v1.Health/":     "admin agent server",
	"/ctl.CtlSvc/":                "admin",
	"/railyard.v1.Relay/":         "admin",
	"/railyard.v1.Network/":       "admin",
	"/railyard.v1.NetworkTest/":   "admin",
	"/mgmt.MgmtSvc/":              "admin",
	"/mgmt.MgmtSvc/GetAttachInfo": "admin agent",
	"/railyard.v1.System/":        "admin",
	"/railyard.v1.Replica/":       "server",
	"/RaftTransport/":             "server",
}

func TestEveryMethodAgainstEveryRole(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	certs := t.TempDir()
	_, err := security.Generate(certs, security.GenerateOptions{})
	must(err)
	roles, ids := []security.Role{security.Admin, security.Agent, security.Server}, map[security.Role]*security.Identity{}
	for _, role := range roles {
		base := filepath.Join(certs, string(role))
		files := config.Transport{CA: filepath.Join(certs, "daosCA.crt"), Cert: base + ".crt", Key: base + ".key"}
		ids[role], err = security.Load(files, role)
		must(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)

	cfg, _ := config.ParseServer(config.Source{})
	s := &server{cfg: cfg, log: logrus.New(), id: ids[security.Server], metrics: metrics.New()}
	s.log.Out, s.runner = io.Discard, runnertest.New(nil, 0, nil)
	noFacts := func(context.Context, probe.Request) (*host.Facts, error) { return nil, io.EOF }
	s.host = inspect.Host{Config: cfg, Facts: noFacts}
	s.monitor = &monitor.Monitor{Host: s.host, Log: s.log, Metrics: s.metrics}
	timeouts := leader.DefaultTimeouts
	timeouts.Heartbeat, timeouts.Search = 50*time.Millisecond, 200*time.Millisecond // a new leader delays Adopt by these
	s.system, err = member.Open(t.Context(), member.Config{
		Timeouts: timeouts,
		Engines:  s.runner,
		System:   cfg.Name, StateDir: t.TempDir(), Port: uint16(listener.Addr().(*net.TCPAddr).Port),
		Identity: s.id, Log: logrus.NewEntry(s.log),
	})
	must(err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.serve(ctx, listener) }()
	defer func() {
		stop()
		must(<-served)
		must(s.system.Close())
	}()

	allowed := func(role security.Role, method string) bool {
		conn, err := grpc.NewClient(listener.Addr().String(), ids[role].DialOption())
		must(err)
		defer conn.Close()
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
		must(err)
		_ = stream.SendMsg(&emptypb.Empty{}) // a refusal shows in the reply
		must(stream.CloseSend())
		return status.Code(stream.RecvMsg(&emptypb.Empty{})) != codes.PermissionDenied
	}
	unused := slices.Collect(maps.Keys(wantRoles))
	for service, info := range s.newGRPC().GetServiceInfo() {
		for _, m := range info.Methods {
			method, rule := "/"+service+"/"+m.Name, ""
			for prefix := range wantRoles {
				if strings.HasPrefix(method, prefix) && len(prefix) > len(rule) {
					rule = prefix
				}
			}
			var got []string
			for _, role := range roles {
				if allowed(role, method) {
					got = append(got, string(role))
				}
			}
			if strings.Join(got, " ") != wantRoles[rule] || rule == "" {
				t.Errorf("%s lets in %v, want [%s]", method, got, wantRoles[rule])
			}
			unused = slices.DeleteFunc(unused, func(prefix string) bool { return prefix == rule })
		}
	}
	if len(unused) > 0 {
		t.Errorf("nothing is registered under %v", unused)
	}
}
