package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/system/store"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func TestLifeOfARank(t *testing.T) {
	t.Parallel()
	ctx, n := t.Context(), newNodes(t, 1, 0)[0].start()
	first := n.expect(t, "joined")[0]
	step := func(got, want string) {
		t.Helper()
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}

	n.crash <- nil
	testbed.WaitFor(t, "the new address", func() bool {
		m := n.expect(t, "joined")[0]
		return m.FabricUri == "uri0.1" && m.Incarnation == 2
	})
	n.crash <- errors.New("crash loop \xff")
	contains(t, n.expect(t, "errored")[0].Info, "crash loop ?")
	step(summary(n.SystemStart(ctx, &mgmtpb.SystemStartReq{})), "0 joined false")
	step(summary(n.SystemStop(ctx, &mgmtpb.SystemStopReq{})), "0 stopped false")
	step(fmt.Sprint(n.running.Load()), "0")
	step(summary(n.SystemStart(ctx, &mgmtpb.SystemStartReq{})), "0 joined false")

	step(summary(n.SystemExclude(ctx, &mgmtpb.SystemExcludeReq{Ranks: "0"})), "0 adminexcluded false")
	testbed.WaitFor(t, "the excluded engine's end", func() bool { return n.running.Load() == 0 })
	step(summary(n.SystemStart(ctx, &mgmtpb.SystemStartReq{})), "")
	step(summary(n.SystemStart(ctx, &mgmtpb.SystemStartReq{Ranks: "0", IgnoreAdminExcluded: true})), "")
	contains(t, summary(n.SystemStart(ctx, &mgmtpb.SystemStartReq{Ranks: "0"})), "0 adminexcluded true", "clear-exclude")
	step(summary(n.SystemExclude(ctx, &mgmtpb.SystemExcludeReq{Hosts: "node0", Clear: true})), "0 excluded false")

	n.stop()
	n.contract = odd
	if again := n.start().expect(t, "joined")[0]; again.Uuid != first.Uuid || again.Incarnation != 5 {
		t.Errorf("was %v, is %v", first, again)
	}
}

func TestOddHostStartsNothing(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	nodes := newNodes(t, 4, 3)
	stray := nodes[3]
	stray.contract, nodes[0].contract = odd, odd
	stray.start()
	nodes[0].start()
	nodes[1].start()
	contains(t, stray.expect(t, "starting starting starting")[0].Info, nodes[2].addr+" never joined")

	nodes[2].start()
	testbed.WaitFor(t, "two engines", func() bool { return nodes[1].running.Load()+nodes[2].running.Load() == 2 })
	refused := must(stray.SystemQuery(t.Context(), &mgmtpb.SystemQueryReq{StateMask: 0x80})).Members
	if len(refused) != 2 {
		t.Fatal(refused)
	}
	contains(t, refused[0].Info, "CRT_TIMEOUT is 30 here and 60 in the system")
	testbed.WaitFor(t, "the refused server's finding", func() bool { return len(stray.service.JoinStatus().Findings) > 0 })
	errored := stray.service.JoinStatus().Findings[0]
	contains(t, []any{errored.Code, errored.Message}, string(codeErrored), "CRT_TIMEOUT is 30 here")
	must(stray.SystemStop(t.Context(), &mgmtpb.SystemStopReq{}))
	contains(t, summary(stray.SystemStart(t.Context(), &mgmtpb.SystemStartReq{Hosts: stray.addr})),
		"errored true contract differs")
	if launches := stray.launches.Load() + nodes[0].launches.Load(); launches != 0 {
		t.Errorf("%d engines were started against the contract", launches)
	}

	stray.stop()
	stray.contract = usual
	stray.start()
	testbed.WaitFor(t, "the corrected host's engine", func() bool { return stray.running.Load() == 1 })
}

func TestEnginesOutliveTheQuorum(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	nodes := newNodes(t, 4, 3)
	for _, n := range nodes {
		n.start()
	}
	member := nodes[3]
	member.expect(t, "joined joined joined joined")
	leaderOf := func() (*node, *mgmtpb.LeaderQueryResp) {
		resp := must(member.LeaderQuery(t.Context(), &mgmtpb.LeaderQueryReq{}))
		return nodes[slices.IndexFunc(nodes, func(n *node) bool { return n.addr == resp.CurrentLeader })], resp
	}
	first, _ := leaderOf()
	first.stop()
	second, resp := leaderOf()
	if len(resp.Replicas) != 3 || !slices.Equal(resp.DownReplicas, []string{first.addr}) {
		t.Error(resp)
	}
	contains(t, must(member.SystemQuery(t.Context(), &mgmtpb.SystemQueryReq{Hosts: first.addr})),
		"stopped", "its server is down")
	second.stop()

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_, err := member.SystemQuery(ctx, &mgmtpb.SystemQueryReq{})
	contains(t, err, "no quorum: it needs 2 of its 3 replicas",
		first.addr+": the server refused the connection", "up, but not elected")
	info := status.Convert(err).Details()[0].(*errdetails.ErrorInfo)
	if status.Code(err) != codes.Internal || info.Reason != "proto.fault.Fault" {
		t.Errorf("stock dmg cannot print %v", info)
	}

	first.start()
	second.start()
	member.expect(t, "joined joined joined joined")
	if member.launches.Load() != 1 {
		t.Error("the engine was restarted")
	}
}

// A session that is opened by hand and then left quiet stands for a host that hangs.
func TestSilenceCostsOneWrite(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	n := newNodes(t, 1, 0)[0].start()
	n.expect(t, "joined")
	leader := must(n.service.peers.client(n.addr))
	join := func(instance string) error {
		report := n.cfg.Engines.Report()
		report.Server, report.Hostname, report.Instance = "127.0.0.2:1", "hung", instance
		report.Engines = []state.Engine{{State: state.Stopped}}
		stream := must(leader.Join(t.Context()))
		must(0, stream.Send(rpc.ServerReportToProto("daos_server", n.service.replica.status().SystemID, report)))
		_, err := stream.Recv()
		return err
	}
	must(0, join("first"))
	contains(t, join("twin"), `a server on "hung" already has the control address 127.0.0.2:1`)

	before, _ := n.service.Raft()
	n.expect(t, "joined unresponsive")
	if after, _ := n.service.Raft(); after.LastIndex != before.LastIndex+1 {
		t.Errorf("%d writes in several seconds of heartbeats", after.LastIndex-before.LastIndex)
	}
	contains(t, summary(n.SystemStop(t.Context(), &mgmtpb.SystemStopReq{Ranks: "1"})),
		"1 unresponsive true", "dmg system exclude")
	must(0, join("rebooted"))
	n.expect(t, "joined starting")
}

func TestSelection(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 2, 1)
	nodes[0].start().expect(t, "joined")
	nodes[1].start().expect(t, "joined joined")
	for _, c := range []struct {
		req  *mgmtpb.SystemQueryReq
		want string
	}{
		{&mgmtpb.SystemQueryReq{Ranks: "1-4000000000"}, "[1] absent 2-4000000000"},
		{&mgmtpb.SystemQueryReq{Hosts: "NODE[0-1]"}, "[0 1] absent"},
		{&mgmtpb.SystemQueryReq{Hosts: "node1.test,127.0.0.[8-9]"}, "[1] absent 127.0.0.[8-9]"},
		{&mgmtpb.SystemQueryReq{Hosts: fmt.Sprint("localhost:", nodes[1].cfg.Port)}, "[1] absent"},
		{&mgmtpb.SystemQueryReq{StateMask: 0x20}, "[] absent"},
		{&mgmtpb.SystemQueryReq{Ranks: "0", Hosts: "a"}, "only one of"},
		{&mgmtpb.SystemQueryReq{Ranks: "x"}, "not a rank"},
		{&mgmtpb.SystemQueryReq{Sys: "daos_server-2"}, `belongs to the system "daos_server"`},
	} {
		resp, err := nodes[1].SystemQuery(t.Context(), c.req)
		var ranks []uint32
		for _, m := range resp.GetMembers() {
			ranks = append(ranks, m.Rank)
		}
		contains(t, fmt.Sprint(ranks, " absent ", resp.GetAbsentranks(), resp.GetAbsenthosts(), err), c.want)
	}
}

func TestServerOfAnotherSystemIsToldSo(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	nodes := newNodes(t, 2, 1)
	nodes[1].cfg.System = "other"
	nodes[0].start().expect(t, "joined")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	_, err := nodes[1].start().SystemQuery(ctx, &mgmtpb.SystemQueryReq{})
	contains(t, err, `it belongs to the system "daos_server", not to "other"`)
	nodes[0].expect(t, "joined")
}

func TestASystemWithoutRanksGivesWayToListedReplicas(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	nodes := newNodes(t, 3, 3)
	lone := nodes[0]
	lone.cfg.Replicas, lone.engines = nil, 0
	lone.start().expect(t, "")
	if held := must(store.Inspect(lone.cfg.StateDir)); held.Held || held.Membership.SystemID != "" {
		t.Errorf("it has left a trace: %+v", held)
	}
	_, err := nodes[1].start().SystemQuery(t.Context(), &mgmtpb.SystemQueryReq{})
	contains(t, err, "runs as a system of its own")

	lone.stop()
	lone.cfg.Replicas, lone.engines = nodes[1].cfg.Replicas, 1
	lone.start().expect(t, "joined joined")
}

func TestAttachInfo(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 2, 1)
	nodes[0].contract = contract.Contract{contract.AuthKey: "digest", contract.SRX: "0"}
	maps.Copy(nodes[0].contract, usual)
	nodes[1].contract = nodes[0].contract
	nodes[0].cfg.ClientEnv = []string{"D_LOG_MASK=WARN"}
	nodes[0].start().expect(t, "joined")
	nodes[1].start().expect(t, "joined joined")

	got := must(nodes[1].GetAttachInfo(t.Context(), &mgmtpb.GetAttachInfoReq{AllRanks: true}))
	want := &mgmtpb.GetAttachInfoResp{
		Sys: "daos_server", DataVersion: got.DataVersion, MsRanks: []uint32{0},
		RankUris: []*mgmtpb.RankUri{
			{Rank: 0, Uri: "uri0.0", NumCtxs: 1},
			{Rank: 1, Uri: "uri1.0", NumCtxs: 1},
		},
		ClientNetHint: &mgmtpb.ClientNetHint{
			Provider: "ucx+all", CrtTimeout: 60, NetDevClass: 32, EnvVars: []string{"UCX_IB_PKEY=0x8001", "D_LOG_MASK=WARN"},
		},
		BuildInfo: &mgmtpb.BuildInfo{Major: 1, Minor: 2, Patch: 3, Tag: "rc1"},
	}
	want.ControlPorts = slices.Sorted(slices.Values([]uint32{uint32(nodes[0].cfg.Port), uint32(nodes[1].cfg.Port)}))
	want.Contract = map[string]string{string(contract.SRX): "0"} // and no digest of the key
	for field, value := range usual {
		want.Contract[string(field)] = value
	}
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
	if few := must(nodes[1].GetAttachInfo(t.Context(), &mgmtpb.GetAttachInfoReq{})); len(few.RankUris) != 1 {
		t.Error(few)
	}
}

func TestLocate(t *testing.T) {
	for name, c := range map[string]struct {
		replicas    []string
		controlAddr string
		want        string
	}{
		"no list":                    {nil, "", `"" at 127.0.0.1:7`},
		"no list, control_iface":     {nil, "127.0.0.5", `"" at 127.0.0.5:7`},
		"listed by name":             {[]string{"localhost:7"}, "", `"localhost:7" at 127.0.0.1:7`},
		"another port":               {[]string{"127.0.0.1:8"}, "", `"" at 127.0.0.1:7`},
		"a member, control_iface":    {[]string{"127.0.0.1:8"}, "127.0.0.5", `"" at 127.0.0.5:7`},
		"one of three":               {[]string{"127.0.0.1:8", "127.0.0.2:7", "127.0.0.1:9"}, "", `at 127.0.0.2:7`},
		"listed twice":               {[]string{"127.0.0.1:7", "127.0.0.2:7"}, "", "names this server twice"},
		"listed where it can't hear": {[]string{"127.0.0.1:7"}, "127.0.0.5", "has it listen on 127.0.0.5 alone"},
	} {
		t.Run(name, func(t *testing.T) {
			addr, _ := netip.ParseAddr(c.controlAddr)
			l, err := locate(t.Context(), Config{Replicas: c.replicas, ControlAddr: addr, Port: 7}, state.Membership{})
			contains(t, fmt.Sprintf("%q at %s %v", l.entry, l.addr, err), c.want)
		})
	}
}

func TestANameForLoopbackIsNoControlAddress(t *testing.T) {
	replica := entry{host: "node1", ips: []netip.Addr{netip.MustParseAddr("127.0.1.1")}}
	if addr, err := sourceAddr([]entry{replica}, Config{Port: 7}); addr != "node1:7" {
		t.Error(addr, err)
	}
}

func TestAServerOfAnotherReleaseIsToldSo(t *testing.T) {
	t.Parallel()
	n := newNodes(t, 1, 0)[0].start()
	_, err := must(n.service.peers.client(n.addr)).FindLeader(t.Context(), &pb.FindLeaderRequest{System: "daos_server"})
	contains(t, err, "servers of the releases 0.1.0 and 1.2.3-rc1 cannot work together")
}

func TestPreflightFailsWhereAStartWould(t *testing.T) {
	t.Parallel()
	n := newNodes(t, 1, 0)[0]
	n.cfg.StateDir = filepath.Join(n.cfg.StateDir, "not", "made")
	must(0, Preflight(t.Context(), n.cfg))
	if _, err := os.Stat(n.cfg.StateDir); err == nil {
		t.Error("it has made the state folder")
	}
	n.start().expect(t, "joined")
	other := n.cfg
	other.System = "other"
	must(0, Preflight(t.Context(), other)) // the folder is in use
	n.stop()
	must(0, Preflight(t.Context(), n.cfg))
	_, err := Open(t.Context(), other)
	contains(t, Preflight(t.Context(), other), err.Error(), `belongs to the system "daos_server", not to "other"`)
}

// The only replica has no address in the record until its own server has joined.
func TestAReplicaWithoutAnAddressDoesNotHideTheListedOne(t *testing.T) {
	record := state.New()
	record.SetReplicas([]state.Replica{{ID: state.OnlyReplica, Voter: true}}, 1)
	cfg := Config{Replicas: []string{"127.0.0.1:8"}, Port: 7}
	if l, err := locate(t.Context(), cfg, record.Orders("early").Membership); l.addr != "127.0.0.1:7" {
		t.Errorf("got %+v, %v", l, err)
	}
}
