package coordinator

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/diagnose"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func (f *fabric) test(ctx context.Context, t *testing.T) nettest.Result {
	t.Helper()
	var roster Roster
	for n, address := range f.addresses {
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		roster.Hosts = append(roster.Hosts, Host{Name: fmt.Sprint("node", n), Conn: conn})
	}
	options := nettest.Defaults
	options.Duration = time.Millisecond
	record, err := Run(ctx, roster, options, func(string, int) (step, finish func()) { return func() {}, func() {} })
	if err != nil {
		t.Fatal(err)
	}
	return diagnose.Judge(record)
}

// expect checks the start of the headline, and the findings as "code hosts interface" with semicolons between them.
func expect(t *testing.T, r nettest.Result, headline, findings string) {
	t.Helper()
	var got []string
	for _, f := range r.Findings {
		got = append(got, strings.TrimSpace(fmt.Sprint(f.Code, " ", f.Hosts, " ", f.Interface)))
	}
	if !strings.HasPrefix(r.Headline, headline) || strings.Join(got, ";") != findings {
		t.Errorf("want %s with %q, got %s with %q: %v", headline, findings, r.Headline, got, r.Findings)
	}
}

func TestTenTimesTheHostsTakeNoMoreRounds(t *testing.T) {
	testbed.Long(t)
	few, many := new(fabric).start(t, 6), new(fabric).start(t, 60)
	expect(t, few.test(t.Context(), t), "PASSED: all 12 ports", "")
	expect(t, many.test(t.Context(), t), "PASSED: all 120 ports", "")
	if few, many := few.takeRounds(), many.takeRounds(); many > few {
		t.Errorf("6 hosts take %d rounds, and 60 take %d", few, many)
	}
}

func TestTheLargestPacketIsFoundToTheByte(t *testing.T) {
	testbed.Long(t)
	for _, largest := range []int{1500, 4321, portMTU - 1} {
		t.Run(fmt.Sprint(largest), func(t *testing.T) {
			t.Parallel() // it waits for lost packets
			passes := func(to netip.Addr, size int) bool { return to != address(10, 1, 2) || size <= largest }
			r := (&fabric{passes: passes}).start(t, 4).test(t.Context(), t)
			expect(t, r, "FAILED", "path-mtu node2 eth1")
			if !strings.Contains(r.Findings.Error(), fmt.Sprintf("passes has %d bytes", largest)) {
				t.Error(r.Findings)
			}
		})
	}
}

func TestAHostThatDropsAllProbesIsNoPass(t *testing.T) {
	testbed.Long(t)
	f := &fabric{passes: func(to netip.Addr, _ int) bool { return hostOf(to) != 2 }}
	r := f.start(t, 4).test(t.Context(), t)
	expect(t, r, "INCONCLUSIVE", "test-inconclusive node2")
	if !strings.Contains(r.Headline, "packet loss and MTU") {
		t.Error(r.Headline)
	}
}

func TestAnInterruptedTestKeepsItsFinishedRounds(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	f := &fabric{
		describe: func(n int, h *nettest.Host) error {
			if n == 3 {
				h.Ports[1].Down = "no carrier"
			}
			return nil
		},
		onRound: func(round int) {
			if round == 2 {
				interrupt()
			}
		},
	}
	r := f.start(t, 4).test(ctx, t)
	expect(t, r, "INTERRUPTED: 1 fault so far", "path-unreachable node3 eth1")
	if len(r.Pairs) != 4 || r.Err() == nil {
		t.Errorf("want the two pairs of the first round and an error, got %+v and %v", r.Pairs, r.Err())
	}
}

func TestABusyHostIsWaitedForAndABrokenOneIsNot(t *testing.T) {
	var tries atomic.Int32
	f := &fabric{describe: func(n int, _ *nettest.Host) error {
		switch {
		case n == 0 && tries.Add(1) == 1:
			return rpc.Errorf(rpc.CodeBusy, "it is busy")
		case n == 1:
			return errors.New("it is broken")
		}
		return nil
	}}
	expect(t, f.start(t, 4).test(t.Context(), t), "FAILED", "host-untested node1")
}

func TestADownLinkCountsOnlyInTheSubnetOfARail(t *testing.T) {
	f := &fabric{describe: func(n int, h *nettest.Host) error {
		spare := nettest.Port{Down: "no carrier"}
		spare.Interface, spare.Address = "spare", netip.PrefixFrom(address(10, 9, n), 16)
		h.DownLinks = append(h.DownLinks, spare)
		if n == 2 {
			h.Ports[1].Down = "no carrier"
			h.DownLinks, h.Ports, h.Engines = append(h.DownLinks, h.Ports[1]), h.Ports[:1], h.Engines[:1]
		}
		return nil
	}}
	expect(t, f.start(t, 4).test(t.Context(), t), "FAILED", "path-unreachable node2 eth1")
}

func TestADownLinkCountsWhereRailsShareASubnet(t *testing.T) {
	port := func(name string, n int) (p nettest.Port) {
		p.Interface, p.Address = name, netip.PrefixFrom(address(10, 0, n), 16)
		return p
	}
	hosts := []nettest.Host{
		{Ports: []nettest.Port{port("eth0", 0), port("eth1", 1)}, DownLinks: []nettest.Port{port("spare", 2)}},
		{Ports: []nettest.Port{port("eth0", 3)}, DownLinks: []nettest.Port{port("eth1", 4)}},
	}
	adoptDownLinks(hosts)
	if hosts[0].HasInterface("spare") || !hosts[1].HasInterface("eth1") {
		t.Errorf("got %+v", hosts)
	}
}

func TestCtrlCBlamesNoHostForItsEndedSession(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	run := &test{record: &nettest.Record{Hosts: make([]nettest.Host, 1)}, agents: []*agentClient{{session: ctx}}}
	run.noteLostHosts(ctx)
	if got := run.record.Hosts[0].Error; got != "" {
		t.Errorf("the host has the error %q", got)
	}
}
