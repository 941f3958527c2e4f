package state

import (
	"slices"
	"testing"
)

func TestWhoAReportComesFrom(t *testing.T) {
	w := newWorld()
	w.start("r1", small, 1)
	w.start("r2", small, 1)
	w.start("a", small, 1)
	w.kill("r2")
	for name, c := range map[string]struct {
		host        Host
		id, replica string
	}{
		"state, at another's address":       {Host{ID: "a", Server: "r2:1"}, "a", ""},
		"state that the record lacks":       {Host{ID: "b", Server: "a:1"}, "b", ""},
		"no state, at a known address":      {Host{Server: "a:1"}, "a", ""},
		"no state, at a new address":        {Host{Server: "b:1"}, "new", ""},
		"a wiped replica":                   {Host{Server: "r2:1"}, "r2", "r2"},
		"a dead replica's name":             {Host{Server: "b:1", Endpoint: "r2"}, "r2", "r2"},
		"a live replica's name":             {Host{Server: "b:1", Endpoint: "r1"}, "new", ""},
		"a replica's first start":           {Host{Server: "b:1", Endpoint: "r3"}, "new", "r3"},
		"only a record, at a new address":   {Host{Server: "b:1", Replica: "r2"}, "r2", "r2"},
		"a copy of a live replica's record": {Host{ID: "a", Server: "a:1", Replica: "r1"}, "a", ""},
		"a removed replica":                 {Host{ID: "a", Server: "a:1", Replica: "r9"}, "a", ""},
	} {
		c.host.Instance = "new"
		if got := w.Identify(c.host, "r3"); got.ID != c.id || got.Replica != c.replica {
			t.Errorf("%s: got the server %q and the replica %q", name, got.ID, got.Replica)
		}
	}
}

func TestAReportFromBeforeAServerBecameAReplicaLeavesItOne(t *testing.T) {
	w := newWorld()
	w.start("a", small, 1)
	added := Replica{ID: AddedReplicaID("a")}
	w.SetReplicas(append(w.Replicas(), added), 7)
	w.do(Command{Kind: KindReport, Report: w.hosts["a"]})
	if got := w.Orders("a").Membership.Replica; got != added.ID {
		t.Errorf("the server is the replica %q", got)
	}
}

func TestAStopCountsOnlyOnceItsServerSaysSo(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	w.expect(t, small, "joined joined joined")
	cutOff := w.hosts["r3"]
	w.kill("r3")
	w.do(Command{Kind: KindStop, Ranks: []Rank{2}})
	w.expectReason(t, 2, StopNotConfirmed)
	for _, kind := range []Kind{KindExclude, KindClearExclude} {
		w.do(Command{Kind: kind, Ranks: []Rank{2}})
		w.expectReason(t, 2, StopNotConfirmed)
	}
	w.do(Command{Kind: KindReport, Report: cutOff}) // it is back, and its engine still runs
	w.expectReason(t, 2, StopNotConfirmed)
	w.hosts["r3"] = cutOff
	w.expect(t, small, "joined joined excluded")
	if reason := w.Member(2).Reason; reason != "" {
		t.Errorf("the reason is still %q", reason)
	}
}

func TestARemovedRankIsNeverGivenAgain(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	w.start("a", small, 2)
	claims := w.Orders("a").Membership.Claims
	w.do(Command{Kind: KindExclude, Ranks: []Rank{4}})
	w.do(Command{Kind: KindRemove, Ranks: []Rank{3, 4}}) // rank 3 runs
	w.start("a", small, 2)
	w.hosts["a"].Claims = claims
	w.expect(t, small, "joined joined joined joined joined")
	if got := w.Servers["a"].Ranks; !slices.Equal(got, []Rank{3, 5}) || w.member(4) != nil {
		t.Errorf("ranks %v", got)
	}
}

func TestMembersRepairARecordThatWasRolledBack(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	backup, _ := w.Encode()
	w.start("a", small, 1)
	w.start("b", small, 1)
	w.do(Command{Kind: KindExclude, Ranks: []Rank{1, 4}})
	for name, report := range w.hosts {
		remembered := w.Orders(name).Membership
		report.Claims, report.NextRank = remembered.Claims, remembered.NextRank
	}

	var err error
	if w.Record, err = Decode(backup); err != nil {
		t.Fatal(err)
	}
	w.SetReplicas(three, 1)
	w.obey("r3")
	w.start("c", small, 1) // before a and b are back
	w.expect(t, small, "joined adminexcluded joined joined adminexcluded joined")
	if w.Member(3).Hostname != "a" || w.Member(5).Hostname != "c" {
		t.Errorf("ranks 3 and 5 are on %s and %s", w.Member(3).Hostname, w.Member(5).Hostname)
	}
}

func FuzzDecodeCommand(f *testing.F) {
	f.Add([]byte(`{"kind":"report","report":{"id":"a","instance":"i","engines":[{}],"claims":[{"rank":9}]}}`))
	f.Add([]byte(`{"stop":[0],"force":true}`))
	f.Add([]byte(`{"kind":"report"}`))
	f.Fuzz(func(_ *testing.T, data []byte) {
		if c, err := DecodeCommand(data); err == nil {
			w := newWorld()
			w.startReplicas(small, 1)
			w.do(c) // whatever is accepted must be safe to apply
		}
	})
}
