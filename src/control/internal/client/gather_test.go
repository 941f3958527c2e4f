package client

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

const timeout = 10 * time.Second

func TestSilentHostsCostAboutOneTimeout(t *testing.T) {
	for name, isSilent := range map[string]func(int) bool{
		"first":     func(n int) bool { return n < 256 },
		"last":      func(n int) bool { return n >= 768 },
		"scattered": func(n int) bool { return n%4 == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began, calls := time.Now(), make([]atomic.Int32, 1024)
				New(nil, timeout).each("", len(calls), func(n int) {
					calls[n].Add(1)
					if isSilent(n) {
						time.Sleep(timeout)
					} else {
						time.Sleep(20 * time.Millisecond)
					}
				})
				if took := time.Since(began); took > timeout*3/2 {
					t.Errorf("took %v, with a timeout of %v", took, timeout)
				}
				for n := range calls {
					if calls[n].Load() != 1 {
						t.Errorf("host %d was called %d times", n, calls[n].Load())
					}
				}
			})
		})
	}
}

func TestHostsDoNotTimeOutInTheQueueForTheCPU(t *testing.T) {
	for _, cost := range []time.Duration{time.Millisecond, 12 * time.Millisecond, 30 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			cpu := make(chan struct{}, 1)
			var late atomic.Int32
			New(nil, timeout).each("", 4096, func(int) {
				began := time.Now()
				cpu <- struct{}{}
				time.Sleep(cost)
				<-cpu
				if time.Since(began) > timeout {
					late.Add(1)
				}
			})
			if late.Load() > 0 {
				t.Errorf("%d hosts timed out at %v of CPU each", late.Load(), cost)
			}
		})
	}
}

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
	listener, server := listen(t), grpc.NewServer()
	ctl.RegisterCtlSvcServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func devices(names ...string) *ctl.NetworkScanResp {
	reply := &ctl.NetworkScanResp{}
	for _, name := range names {
		reply.Interfaces = append(reply.Interfaces, &ctl.FabricInterface{Device: name})
	}
	return reply
}

func scanAll(t *testing.T, hosts ...string) answer.Set[answer.Scan] {
	t.Helper()
	scans, err := New(nil, time.Minute).Scan(t.Context(), hosts, answer.ScanRequest{})
	if err != nil {
		t.Fatal(err)
	}
	return scans
}

func TestEqualScansFoldWhateverTheirOrderAndSize(t *testing.T) {
	large := strings.Repeat("x", rpc.MaxMessage-100)
	var hosts []string
	for _, reply := range []*ctl.NetworkScanResp{devices("a", "b"), devices("b", "a", "b"), devices(large)} {
		hosts = append(hosts, scanner{reply: reply}.serve(t))
	}
	scans := scanAll(t, hosts...)
	sizes := map[int]int{}
	for _, group := range scans.Groups {
		sizes[len(group.Answer.Offers[0].Interface)] = len(group.Hosts)
	}
	if scans.Err() != nil || !maps.Equal(sizes, map[int]int{1: 2, len(large): 1}) {
		t.Errorf("hosts by the length of their first name: %v; errors: %v", sizes, scans.Errors)
	}
}

func TestOnlyDifferentRepliesCountTowardsTheLimit(t *testing.T) {
	all := newCollector[string](6) // a reply of one letter is three bytes
	for i, c := range []struct {
		reply string
		want  error
	}{{"a", nil}, {"a", nil}, {"b", nil}, {"c", errTooManyReplies}, {"b", nil}} {
		if err := all.add(strconv.Itoa(i), c.reply, wrapperspb.String(c.reply)); !errors.Is(err, c.want) {
			t.Errorf("reply %d gives %v", i, err)
		}
	}
	if got := all.set().Answered(); !slices.Equal(got, []string{"0", "1", "2", "4"}) {
		t.Errorf("kept the hosts %v", got)
	}
}

func TestEmptyItemsCountTowardsTheLimit(t *testing.T) {
	reply := devices(make([]string, 100)...)
	if err := newCollector[int](1000).add("node1", 0, reply); !errors.Is(err, errTooManyReplies) {
		t.Errorf("got %v", err)
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	closed := listen(t)
	fault := rpc.Fault(finding.New(finding.Error, "code", "no such provider").WithFix("name another"))
	cases := map[string]string{
		"the server refused the connection":   closed.Addr().String(),
		"no such provider (fix: name another": scanner{err: fault}.serve(t),
		"does not have this call":             scanner{err: status.Error(codes.Unimplemented, "")}.serve(t),
		"larger than the limit of 16 MiB":     scanner{reply: devices(strings.Repeat("x", rpc.MaxMessage))}.serve(t),
	}
	closed.Close()
	for want, address := range cases {
		replies := scanAll(t, address)
		if len(replies.Groups) != 0 || replies.Err() == nil {
			t.Errorf("want the error %q, got a reply", want)
		}
		for text := range replies.Errors {
			if !strings.Contains(text, want) || strings.Contains(text, address) {
				t.Errorf("want %q without the address, got %q", want, text)
			}
		}
	}
}

func TestSilenceEndsAtTheTimeoutOrAnInterrupt(t *testing.T) {
	silent := listen(t).Addr().String()
	scan := func(ctx context.Context, conn grpc.ClientConnInterface) error {
		_, err := ctl.NewCtlSvcClient(conn).NetworkScan(ctx, &ctl.NetworkScanReq{})
		return err
	}
	err := New(nil, 50*time.Millisecond).Call(t.Context(), silent, scan)
	if err == nil || !strings.Contains(err.Error(), "no answer within 50ms") {
		t.Errorf("got %v", err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, interrupt)
	if err := New(nil, time.Hour).Call(ctx, silent, scan); !errors.Is(err, errInterrupted) {
		t.Errorf("got %v", err)
	}
}

func TestFirstPassesOverSilentHosts(t *testing.T) {
	good := scanner{reply: devices("eth0")}.serve(t)
	hosts := []string{listen(t).Addr().String(), good}
	scan := func(ctx context.Context, conn grpc.ClientConnInterface) (*ctl.NetworkScanResp, error) {
		return ctl.NewCtlSvcClient(conn).NetworkScan(ctx, &ctl.NetworkScanReq{})
	}
	reply, from, err := First(t.Context(), New(nil, time.Minute), hosts, scan)
	if err != nil || from != good || len(reply.GetInterfaces()) != 1 {
		t.Errorf("got %d interfaces from %s: %v", len(reply.GetInterfaces()), from, err)
	}
}
