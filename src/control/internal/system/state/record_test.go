package state

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
)

var (
	small = contract.Contract{contract.Provider: "ofi+tcp;ofi_rxm", "FI_OFI_RXM_BUFFER_SIZE": "1024"}
	large = contract.Contract{contract.Provider: "ofi+tcp;ofi_rxm", "FI_OFI_RXM_BUFFER_SIZE": "4096"}
)

// world is a record and the servers around it. Those named r1, r2 and r3 are its replicas.
type world struct {
	*Record
	hosts map[string]*Report
	runs  int
}

var three = []Replica{{ID: "r1", Voter: true}, {ID: "r2", Voter: true}, {ID: "r3", Voter: true}}

func newWorld() *world {
	w := &world{Record: New(), hosts: map[string]*Report{}}
	w.SetReplicas(three, 1)
	w.do(Command{Kind: KindIdentify, SystemID: "system"})
	return w
}

func (w *world) do(c Command) {
	c.Time = time.Unix(int64(w.Version), 0).UTC()
	w.Apply(c)
}

// start starts a server afresh. Nothing else happens until it or another obeys.
func (w *world) start(name string, c contract.Contract, engines int) {
	w.runs++
	report := &Report{Host: Host{ID: name, Server: name + ":1", Hostname: name, Instance: fmt.Sprint(w.runs)}}
	if name[0] == 'r' {
		report.Replica = name
	}
	for range engines {
		report.Contract = c
		report.Engines = append(report.Engines, Engine{State: Stopped})
	}
	w.hosts[name] = report
	w.do(Command{Kind: KindReport, Report: report})
}

// obey has a server follow its orders and report.
func (w *world) obey(name string) {
	report := w.hosts[name]
	for i, order := range w.Orders(report.ID).Engines {
		report.Engines[i] = Engine{State: Stopped, Launch: order.Launch}
		if order.Run {
			report.Engines[i] = Engine{State: Joined, Launch: order.Launch, URI: fmt.Sprint(order.Launch)}
		}
	}
	w.do(Command{Kind: KindReport, Report: report})
}

func (w *world) kill(name string) {
	delete(w.hosts, name)
	w.do(Command{Kind: KindUnresponsive, Servers: []string{name}})
}

func (w *world) all() []Rank { return w.Ranks() }

// expect lets all servers obey, then compares the states of all ranks.
func (w *world) expect(t *testing.T, c contract.Contract, states string) {
	t.Helper()
	for range 2 {
		for _, name := range slices.Sorted(maps.Keys(w.hosts)) {
			w.obey(name)
		}
	}
	var got []string
	for _, rank := range w.all() {
		got = append(got, string(w.Member(rank).State))
	}
	if strings.Join(got, " ") != states || !maps.Equal(w.Contract, c) {
		t.Fatalf("states %v under %v, want [%s] under %v", got, w.Contract, states, c)
	}
}

func (w *world) expectReason(t *testing.T, rank Rank, want string) {
	t.Helper()
	if got := w.Member(rank).Reason; !strings.Contains(got, want) {
		t.Fatalf("rank %d gives the reason %q, want %q", rank, got, want)
	}
}

func (w *world) startReplicas(c contract.Contract, engines int) {
	for _, replica := range three {
		w.start(replica.ID, c, engines)
	}
}

func TestMajorityOfReplicasDecides(t *testing.T) {
	w := newWorld()
	w.start("odd", large, 1)
	w.start("r1", large, 1)
	w.start("r2", small, 1)
	w.expect(t, nil, "starting starting starting")
	w.expectReason(t, 0, "r3 never joined")

	w.start("r3", small, 1)
	w.expect(t, small, "errored errored joined joined")
	w.expectReason(t, 0, "FI_OFI_RXM_BUFFER_SIZE is 4096 here and 1024 in the system")

	w.do(Command{Kind: KindStop, Ranks: w.all()})
	w.expect(t, small, "errored errored stopped stopped")
	w.start("odd", large, 1)
	w.start("r1", large, 1)
	w.expect(t, small, "errored errored stopped stopped")

	// A second replica makes it the majority's, and the refused hosts come along.
	w.do(Command{Kind: KindStop, Ranks: w.all()})
	w.start("r2", large, 1)
	w.expect(t, large, "joined joined joined errored")
}

func TestTwoReplicasAreEnoughWhenTheyAgree(t *testing.T) {
	w := newWorld()
	w.start("r1", small, 1)
	w.start("r2", small, 2)
	w.expect(t, small, "joined joined joined")
}

func TestTiedReplicasStartNothing(t *testing.T) {
	w := newWorld()
	w.start("r1", small, 1)
	w.start("r2", large, 1)
	w.start("r3", nil, 0)
	w.expect(t, nil, "errored errored")
	w.expectReason(t, 0, "FI_OFI_RXM_BUFFER_SIZE is 1024 here and 4096 on r2:1")

	w.do(Command{Kind: KindExclude, Ranks: []Rank{1}})
	w.expect(t, nil, "errored adminexcluded")
	w.kill("r2")
	w.expect(t, small, "joined adminexcluded")
}

func TestChangeWaitsForEveryRank(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	w.start("gone", small, 1)
	w.expect(t, small, "joined joined joined joined")
	w.kill("gone")
	w.startReplicas(large, 1)
	w.expect(t, small, "errored errored errored unresponsive")
	w.expectReason(t, 0, "once every rank is stopped or excluded")
	w.do(Command{Kind: KindExclude, Ranks: []Rank{3}})
	w.expect(t, large, "joined joined joined adminexcluded")
}

func TestStopStartsNothing(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	w.start("r1", large, 1)
	w.start("r2", large, 1)
	w.do(Command{Kind: KindStop, Ranks: w.all()})
	w.expect(t, large, "stopped stopped errored")
}

func TestFirstJoinDecidesWhenNoReplicaHasEngines(t *testing.T) {
	w := newWorld()
	w.start("a", small, 1)
	w.start("b", large, 1)
	w.startReplicas(nil, 0)
	w.expect(t, small, "joined errored")

	w.do(Command{Kind: KindStop, Ranks: w.all()})
	w.expect(t, small, "stopped errored")
	w.start("b", large, 1)
	w.start("c", large, 1)
	w.expect(t, small, "stopped errored errored")
	w.start("a", large, 1)
	w.expect(t, large, "joined joined joined")

	// Once all that hold the contract are excluded, a restart takes it, but a retry does not.
	w.start("a", small, 1)
	w.do(Command{Kind: KindExclude, Ranks: []Rank{1, 2}})
	w.expect(t, large, "errored adminexcluded adminexcluded")
	w.start("a", small, 1)
	w.expect(t, small, "joined adminexcluded adminexcluded")
}

func TestEngineCountChanges(t *testing.T) {
	w := newWorld()
	w.startReplicas(nil, 0)
	w.start("a", small, 2)
	w.start("b", small, 1)
	w.start("a", small, 1)
	w.do(Command{Kind: KindStart, Ranks: w.all()})
	w.expect(t, small, "joined stopped joined")
	w.expectReason(t, 1, "no longer has this engine")
	w.start("a", small, 3)
	w.expect(t, small, "joined joined joined joined")
	if got := w.Servers["a"].Ranks; !slices.Equal(got, []Rank{0, 1, 3}) {
		t.Errorf("ranks %v", got)
	}
}

func TestExclusionOutlastsARestart(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	w.do(Command{Kind: KindExclude, Ranks: []Rank{0}})
	w.start("r1", small, 1)
	w.do(Command{Kind: KindStart, Ranks: w.all()})
	w.expect(t, small, "adminexcluded joined joined")
	w.do(Command{Kind: KindClearExclude, Ranks: w.all()})
	w.expect(t, small, "excluded joined joined")
	w.do(Command{Kind: KindStart, Ranks: w.all()})
	w.expect(t, small, "joined joined joined")
}

func TestLateReportIsNotTakenForANewLaunch(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	w.do(Command{Kind: KindStop, Ranks: w.all()})
	w.expect(t, small, "stopped stopped stopped")
	w.do(Command{Kind: KindStart, Ranks: []Rank{0}})
	w.do(Command{Kind: KindReport, Report: w.hosts["r1"]})
	if m := w.Member(0); m.State != Starting || m.Incarnation != 2 {
		t.Errorf("%+v", m)
	}
}

func TestReplicaKeepsItsRanksAtANewAddress(t *testing.T) {
	w := newWorld()
	w.startReplicas(small, 1)
	w.hosts["r1"].Server, w.hosts["r1"].Instance = "r1:2", "moved"
	w.expect(t, small, "joined joined joined")
	if m := w.Member(0); m.Server != "r1:2" || len(w.Servers) != 3 {
		t.Errorf("%+v among %d servers", m, len(w.Servers))
	}
}

// Whatever happens in whatever order: engines that may run share the contract, it
// changes only while none runs, a rank keeps its owner, and a snapshot loses nothing.
func TestInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		names := rapid.SampledFrom([]string{"r1", "r2", "r3", "a", "b"})
		ranks := rapid.SliceOfN(rapid.Map(rapid.Uint32Range(0, 8), func(n uint32) Rank { return Rank(n) }), 1, 9)
		owners := map[Rank]string{}
		var before contract.Contract
		running := map[Rank]uint64{}
		t.Repeat(map[string]func(*rapid.T){
			"start server": func(t *rapid.T) {
				asked := rapid.SampledFrom([]contract.Contract{small, large}).Draw(t, "contract")
				w.start(names.Draw(t, "name"), asked, rapid.IntRange(0, 2).Draw(t, "engines"))
			},
			"obey": func(t *rapid.T) {
				if name := names.Draw(t, "name"); w.hosts[name] != nil {
					w.obey(name)
				}
			},
			"kill":    func(t *rapid.T) { w.kill(names.Draw(t, "name")) },
			"start":   func(t *rapid.T) { w.do(Command{Kind: KindStart, Ranks: ranks.Draw(t, "ranks")}) },
			"stop":    func(*rapid.T) { w.do(Command{Kind: KindStop, Ranks: w.all()}) },
			"exclude": func(t *rapid.T) { w.do(Command{Kind: KindExclude, Ranks: ranks.Draw(t, "ranks")}) },
			"clear":   func(t *rapid.T) { w.do(Command{Kind: KindClearExclude, Ranks: ranks.Draw(t, "ranks")}) },
			"remove":  func(t *rapid.T) { w.do(Command{Kind: KindRemove, Ranks: ranks.Draw(t, "ranks")}) },
			"move": func(t *rapid.T) {
				if report := w.hosts[names.Draw(t, "name")]; report != nil {
					report.Server = names.Draw(t, "to the address of") + ":1"
					w.do(Command{Kind: KindReport, Report: report})
				}
			},
			"": func(t *rapid.T) {
				now := map[Rank]uint64{}
				for _, m := range w.Members {
					rank, owner := m.Rank, fmt.Sprint(m.ServerID, m.Index, m.UUID)
					if owners[rank] == "" {
						owners[rank] = owner
					}
					if owners[rank] != owner {
						t.Fatalf("rank %d went from %s to %s", rank, owners[rank], owner)
					}
					if !m.State.active() {
						continue
					}
					now[m.Rank] = m.Launch
					if !maps.Equal(w.Servers[m.ServerID].Contract, w.Contract) {
						t.Fatalf("rank %d runs against the contract", rank)
					}
					if running[m.Rank] == m.Launch && !maps.Equal(before, w.Contract) {
						t.Fatalf("the contract changed under rank %d", rank)
					}
				}
				before, running = w.Contract, now

				data, err := w.Encode()
				if err != nil {
					t.Fatal(err)
				}
				restored, err := Decode(data)
				if err != nil {
					t.Fatal(err)
				}
				restored.SetReplicas(three, 1)
				options := cmp.Options{cmp.AllowUnexported(Record{}, span{}), cmpopts.EquateEmpty()}
				if diff := cmp.Diff(w.Record, restored, options); diff != "" || w.active != len(now) {
					t.Fatalf("%d ranks counted as active, %d are; after a snapshot:\n%s", w.active, len(now), diff)
				}
			},
		})
	})
}

func FuzzDecode(f *testing.F) {
	w := newWorld()
	w.startReplicas(small, 2)
	seed, _ := w.Encode()
	f.Add(seed)
	f.Add([]byte(`{"servers":{"a:1":null},"members":[null]}`))
	f.Add([]byte(`{"servers":{"":{"ranks":[0]}},"members":[{}]}`))
	f.Fuzz(func(_ *testing.T, data []byte) {
		record, err := Decode(data)
		if err != nil {
			return
		}
		record.SetReplicas(three, 1)
		// Whatever is accepted must be safe to use.
		w := world{Record: record, hosts: map[string]*Report{}}
		w.start("r1", large, 3)
		w.do(Command{Kind: KindStop, Ranks: w.all()})
		w.do(Command{Kind: KindStart, Ranks: w.all()})
		for _, rank := range w.all() {
			w.Member(rank)
		}
	})
}
