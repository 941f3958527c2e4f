package rpc

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

type scanner struct {
	ctl.UnimplementedCtlSvcServer
	reply *ctl.NetworkScanResp
	err   error
}

func (s scanner) NetworkScan(context.Context, *ctl.NetworkScanReq) (*ctl.NetworkScanResp, error) {
	return s.reply, s.err
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (s scanner) serve(t *testing.T) string {
	t.Helper()
	listener := listen(t)
	server := grpc.NewServer()
	ctl.RegisterCtlSvcServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func scanError(t *testing.T, address string) error {
	t.Helper()
	conn, err := Dial(address, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = ctl.NewCtlSvcClient(conn).NetworkScan(t.Context(), &ctl.NetworkScanReq{})
	return err
}

func TestEveryCodeCrossesTheWire(t *testing.T) {
	for code, want := range statusCodes {
		err := scanError(t, scanner{err: Errorf(code, "the cause")}.serve(t))
		if CodeOf(err) != code || status.Code(err) != want || Decode(err).Error() != "the cause" {
			t.Errorf("%s arrived as %s: %v", code, CodeOf(err), err)
		}
	}
}

func TestAFindingCrossesTheWire(t *testing.T) {
	sent := finding.New(finding.Error, "busy", "the cause").WithFix("the fix") // a code that the table has too
	got, _ := errors.AsType[finding.Finding](Decode(scanError(t, scanner{err: Fault(sent)}.serve(t))))
	if got != sent {
		t.Errorf("got %+v", got)
	}
}

func TestFailuresAreToldApartWithoutTheirText(t *testing.T) {
	closed := listen(t)
	hangsUp := listen(t)
	go func() {
		for {
			conn, err := hangsUp.Accept()
			if err != nil {
				return
			}
			conn.Close()
		}
	}()
	large := &ctl.NetworkScanResp{Interfaces: []*ctl.FabricInterface{{Device: strings.Repeat("x", MaxMessage)}}}
	bare := func(code codes.Code) string { return scanner{err: status.Error(code, "write connection")}.serve(t) }
	cases := map[string]struct {
		address   string
		want      Code
		temporary bool
	}{
		"nothing listens":           {closed.Addr().String(), CodeRefused, true},
		"the peer hangs up":         {hangsUp.Addr().String(), CodeConnectionLost, true},
		"the reply is too large":    {scanner{reply: large}.serve(t), CodeTooLarge, false},
		"the server is exhausted":   {bare(codes.ResourceExhausted), CodeUnknown, false},
		"the server is not ready":   {bare(codes.Unavailable), CodeUnavailable, true},
		"the server lacks the call": {bare(codes.Unimplemented), CodeUnimplemented, false},
	}
	closed.Close()
	for name, c := range cases {
		err := scanError(t, c.address)
		if CodeOf(err) != c.want || Temporary(err) != c.temporary || strings.Contains(Decode(err).Error(), c.address) {
			t.Errorf("%s: got %s: %v", name, CodeOf(err), err)
		}
	}
}
