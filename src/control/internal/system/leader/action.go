package mgmt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

func (r *replica) Query(ctx context.Context, req *mgmtpb.SystemQueryReq) (*mgmtpb.SystemQueryResp, error) {
	chosen, err := r.choose(ctx, req)
	if err != nil {
		return nil, err
	}
	// Stock dmg warns of disabled self-healing unless it is given its default policy.
	resp := &mgmtpb.SystemQueryResp{Absentranks: chosen.absentRanks, Absenthosts: chosen.absentHosts, SysSelfHealPolicy: "exclude;pool_exclude;pool_rebuild"}
	r.store.View(func(record *state.Record) {
		resp.DataVersion, resp.UnjoinedReplicas = record.Version, record.Unjoined()
		if provider := record.Contract[contract.Provider]; provider != "" {
			resp.Providers = []string{provider}
		}
		for _, rank := range chosen.ranks {
			if m := record.Member(rank); req.StateMask == 0 || req.StateMask&m.State.Mask() != 0 {
				resp.Members = append(resp.Members, &mgmtpb.SystemMember{
					Addr: m.Server, Uuid: m.UUID, Rank: uint32(m.Rank), Incarnation: m.Incarnation, State: string(m.State),
					FabricUri: m.URI, FabricContexts: 1, Info: m.Reason, FaultDomain: "/" + m.Hostname,
					LastUpdate:  m.Updated.Format(time.RFC3339),
					FabricIface: m.Interface, EngineIndex: uint32(m.Index), FabricAddress: m.Address,
					ServerDown: !record.Answers(m.Server) && !record.Retired(rank),
				})
			}
		}
	})
	return resp, nil
}

// action is one of the things that an administrator can do to ranks.
type action struct {
	name    string
	command func([]state.Rank) state.Command
	// skip picks the ranks that are left out when the administrator did not name them.
	skip func(*state.Record, state.Member) bool
	// outcome says whether the rank has got there, and whether it still may.
	outcome func(*state.Record, state.Member) (done, underWay bool)
}

func (r *replica) Start(ctx context.Context, req *mgmtpb.SystemStartReq) (*mgmtpb.SystemResults, error) {
	return r.steer(ctx, req, req.IgnoreAdminExcluded, action{
		name:    "start",
		command: func(ranks []state.Rank) state.Command { return state.Command{Start: ranks} },
		skip: func(record *state.Record, m state.Member) bool {
			return m.State == state.AdminExcluded || record.Retired(m.Rank)
		},
		outcome: func(record *state.Record, m state.Member) (bool, bool) {
			return m.State == state.Joined, m.State == state.Starting && record.Running(m.Rank)
		},
	})
}

func (r *replica) Stop(ctx context.Context, req *mgmtpb.SystemStopReq) (*mgmtpb.SystemResults, error) {
	return r.steer(ctx, req, req.IgnoreAdminExcluded, action{
		name:    "stop",
		command: func(ranks []state.Rank) state.Command { return state.Command{Stop: ranks, Force: req.NoGrace} },
		skip:    func(_ *state.Record, m state.Member) bool { return m.State == state.AdminExcluded },
		outcome: func(record *state.Record, m state.Member) (bool, bool) {
			return !record.Running(m.Rank), m.State == state.Stopping
		},
	})
}

func (r *replica) Exclude(ctx context.Context, req *mgmtpb.SystemExcludeReq) (*mgmtpb.SystemResults, error) {
	if req.Ranks == "" && req.Hosts == "" {
		return nil, fault(codeRequest, "no ranks or hosts are named", "give --ranks or --rank-hosts")
	}
	a := action{
		name:    "set admin-excluded state",
		command: func(ranks []state.Rank) state.Command { return state.Command{Exclude: ranks} },
		outcome: func(*state.Record, state.Member) (bool, bool) { return true, false },
	}
	if req.Clear {
		a.name = "clear admin-excluded state"
		a.command = func(ranks []state.Rank) state.Command { return state.Command{Clear: ranks} }
	}
	return r.steer(ctx, req, false, a)
}

// steer records an action, and waits for the servers to carry it out for as long as the caller can.
func (r *replica) steer(ctx context.Context, req selector, skipNamed bool, a action) (*mgmtpb.SystemResults, error) {
	chosen, err := r.choose(ctx, req)
	if err != nil {
		return nil, err
	}
	r.store.View(func(record *state.Record) {
		chosen.ranks = slices.DeleteFunc(chosen.ranks, func(rank state.Rank) bool {
			// A host's name does not name the engines that it no longer has.
			unnamed := req.GetRanks() == "" && (req.GetHosts() == "" || record.Retired(rank))
			return a.skip != nil && (skipNamed || unnamed) && a.skip(record, record.Member(rank))
		})
	})
	if err := r.store.Apply(ctx, a.command(chosen.ranks)); err != nil {
		return nil, storeError(err)
	}
	r.cfg.Log.WithField("ranks", state.NewRankSet(chosen.ranks...).String()).Infof("asked to %s", a.name)

	ctx, cancel := answerInTime(ctx)
	defer cancel()
	for {
		var waiting bool
		r.store.View(func(record *state.Record) {
			waiting = slices.ContainsFunc(chosen.ranks, func(rank state.Rank) bool {
				_, underWay := a.outcome(record, record.Member(rank))
				return underWay
			})
		})
		if chosen.office.ctx.Err() != nil {
			return nil, errNotLeading
		}
		if !waiting || !sleep(ctx, 5*time.Millisecond) {
			break
		}
	}

	resp := &mgmtpb.SystemResults{Absentranks: chosen.absentRanks, Absenthosts: chosen.absentHosts}
	r.store.View(func(record *state.Record) {
		for _, rank := range chosen.ranks {
			m := record.Member(rank)
			result := &mgmtpb.RankResult{Rank: uint32(rank), Action: a.name, State: string(m.State), Addr: m.Server}
			if done, underWay := a.outcome(record, m); !done {
				result.Errored, result.Msg = true, failure(m, underWay)
			}
			resp.Results = append(resp.Results, result)
		}
	})
	return resp, nil
}

func failure(m state.Member, underWay bool) string {
	switch {
	case underWay:
		return fmt.Sprintf("still %s: %s", m.State, cmp.Or(m.Reason, "follow it with dmg system query"))
	case m.State == state.AdminExcluded:
		return "excluded by an administrator: run dmg system clear-exclude first"
	case m.State == state.Unresponsive:
		return m.Reason + ": if the host is gone, run dmg system exclude"
	}
	return cmp.Or(m.Reason, "the engine is "+string(m.State))
}
