package rpc

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

var sampleReport = state.Report{
	Host: state.Host{
		Server: "a:1", Hostname: "a", Replica: "a:1", Instance: "i", Contract: contract.Contract{"provider": "ucx+all"},
		ID: "s", Endpoint: "a:1", Version: "1",
	},
	Claims: []state.Claim{{Rank: 1, Excluded: true, Decided: 2}, {Rank: state.NoRank}}, NextRank: 4,
	Engines: []state.Engine{
		{Interface: "ib0", State: state.Joined, Reason: "r", Restarts: 2, URI: "u", LibraryVersion: "1.22", Launch: 3},
	},
	Leaving: true,
}

func TestSystemValuesCrossTheWire(t *testing.T) {
	selection, absent := state.Selection{Ranks: "0-3", Hosts: "a"}, state.Absent{Ranks: "9", Hosts: "b"}
	outsiders := []state.Outsider{{Server: "d:1", Hostname: "d", SystemID: "x", Ranks: "1-2", Excluded: "2"}}
	voters, epoch := []state.Replica{{ID: "r", Address: "a:1", Voter: true}}, state.Epoch{Recovery: 1, Config: 2}
	query := state.Query{Selection: selection, StateMask: 8}
	members := state.QueryResult{
		Absent: absent, Version: 7, Provider: "ucx+all", UnjoinedReplicas: []string{"c:1"},
		SystemID: "id", Outsiders: outsiders, SharedHostnames: []state.SharedHostname{{Hostname: "a", IPs: []string{"1"}}},
		Members: []state.Member{{
			Engine: state.Engine{Interface: "ib0", State: state.Joined, Reason: "r", URI: "u"},
			Rank:   3, UUID: "id", Incarnation: 2, Server: "a:1", Hostname: "a", Index: 1,
			Updated: time.Unix(1e9, 0), ServerDown: true, ServerVersion: "1",
		}},
	}
	start := state.Action{Kind: state.KindStart, Selection: selection, SkipExcluded: true}
	stop := state.Action{Kind: state.KindStop, Selection: selection, SkipExcluded: true, Force: true}
	undo := state.Action{Kind: state.KindClearExclude, Selection: selection}
	results := state.ActionResult{Absent: absent, Ranks: []state.RankResult{
		{Rank: 1, Server: "a:1", Action: "stop", State: state.Stopping, Failed: true, Message: "m"},
	}}
	replicas := state.ReplicaSet{Leader: "a:1", Replicas: []string{"a:1", "b:1"}, Down: []string{"b:1"}}
	orders := state.Orders{
		Instance: "i", Refusal: "r", Engines: []state.Order{{Rank: 1, Launch: 2, Run: true, Kill: true}},
		Applied: 9, Membership: state.Membership{
			SystemID: "id", ServerID: "s", Address: "a:1", Replica: "r",
			Epoch: epoch, Replicas: voters, Claims: sampleReport.Claims, NextRank: 4,
		},
	}
	peer := state.PeerStatus{
		SystemID: "id", Established: true, Epoch: epoch, ServerID: "s", Process: "p", Listed: []string{"a:1"}, Entry: "a:1",
		Replica: "r", Problem: "p", LastIndex: 3, Leading: true, Leader: "b:1", Replicas: voters,
	}
	adoption := state.Adoption{Joined: outsiders, Waiting: outsiders, Absent: "e"}
	change := state.ReplicaChange{Host: "a", Remove: true}
	report, err := ServerReportFromProto(ServerReportToProto("s", "id", sampleReport).GetReport())
	if err != nil {
		t.Fatal(err)
	}
	for name, difference := range map[string]string{
		"query":         cmp.Diff(query, QueryFromProto(QueryToProto("s", query))),
		"members":       cmp.Diff(members, QueryResultFromProto(QueryResultToProto(members))),
		"start":         cmp.Diff(start, StartFromProto(StartToProto("s", start))),
		"stop":          cmp.Diff(stop, StopFromProto(StopToProto("s", stop))),
		"clear-exclude": cmp.Diff(undo, ExcludeFromProto(ExcludeToProto("s", undo))),
		"action":        cmp.Diff(stop, ActionFromProto(ActionToProto("s", stop, state.Caller{}))),
		"results":       cmp.Diff(results, ActionResultFromProto(ActionResultToProto(results))),
		"replicas":      cmp.Diff(replicas, ReplicaSetFromProto(ReplicaSetToProto(replicas))),
		"orders":        cmp.Diff(orders, OrdersFromProto(OrdersToProto(orders).GetOrders())),
		"peer":          cmp.Diff(peer, PeerStatusFromProto(PeerStatusToProto(peer, "1"))),
		"adoption":      cmp.Diff(adoption, AdoptionFromProto(AdoptionToProto(adoption))),
		"change":        cmp.Diff(change, ReplicaChangeFromProto(ReplicaChangeToProto("s", change, state.Caller{}))),
		"report":        cmp.Diff(sampleReport, *report),
		"version":       cmp.Diff("1.2.3-rc1", VersionFromProto(versionToProto("v1.2.3-rc1"))),
		"bare version":  cmp.Diff("devel", VersionFromProto(versionToProto("devel"))),
	} {
		if difference != "" {
			t.Errorf("%s: %s", name, difference)
		}
	}
}

func FuzzServerReport(f *testing.F) {
	seed, _ := proto.Marshal(ServerReportToProto("s", "id", sampleReport).GetReport())
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var message pb.ServerReport
		if proto.Unmarshal(data, &message) != nil {
			return
		}
		report, err := ServerReportFromProto(&message)
		if err == nil && (len(report.Engines) == 0) != (len(report.Contract) == 0) {
			t.Errorf("accepted %+v", report)
		}
	})
}

func FuzzPeersUpdate(f *testing.F) {
	seed, _ := EncodePeersUpdate(state.PeersUpdate{
		Version: 3, Removed: []state.Rank{2},
		Changed: []state.EnginePeer{{Rank: 1, Host: "h", State: state.Joined, URI: "u"}},
	})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		update, err := DecodePeersUpdate(data)
		if err != nil || update == nil || update.Version == 0 {
			return
		}
		encoded, err := EncodePeersUpdate(*update)
		if again, _ := DecodePeersUpdate(encoded); err != nil || !cmp.Equal(update, again) {
			t.Errorf("%+v comes back as %+v, %v", update, again, err)
		}
	})
}

func FuzzVersion(f *testing.F) {
	for _, seed := range []string{"1.2.3", "v1.2.3-rc1", "devel"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, version string) {
		info := versionToProto(version)
		if shown := VersionFromProto(info); !strings.HasSuffix(shown, info.Tag) || shown == "" {
			t.Errorf("%q is shown as %q", version, shown)
		}
	})
}
