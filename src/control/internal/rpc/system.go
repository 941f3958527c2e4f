package rpc

import (
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// QueryToProto makes a query of the named system.
func QueryToProto(system string, q state.Query) *mgmtpb.SystemQueryReq {
	return &mgmtpb.SystemQueryReq{Sys: system, Ranks: q.Ranks, Hosts: q.Hosts, StateMask: q.StateMask}
}

// QueryFromProto is the inverse of QueryToProto.
func QueryFromProto(request *mgmtpb.SystemQueryReq) state.Query {
	return state.Query{Selection: selectionFromProto(request), StateMask: request.GetStateMask()}
}

type selector interface {
	GetRanks() string
	GetHosts() string
}

func selectionFromProto(request selector) state.Selection {
	return state.Selection{Ranks: request.GetRanks(), Hosts: request.GetHosts()}
}

// QueryResultToProto gives stock DAOS's reply to a query.
func QueryResultToProto(r state.QueryResult) *mgmtpb.SystemQueryResp {
	reply := &mgmtpb.SystemQueryResp{
		Absentranks: r.Absent.Ranks, Absenthosts: r.Absent.Hosts,
		DataVersion: r.Version, UnjoinedReplicas: r.UnjoinedReplicas,
		SystemId: r.SystemID, Outsiders: convertAll(r.Outsiders, OutsiderToProto),
		// Stock dmg warns of disabled self-healing unless it is given its default policy.
		SysSelfHealPolicy: "exclude;pool_exclude;pool_rebuild",
	}
	if r.Provider != "" {
		reply.Providers = []string{r.Provider}
	}
	for _, shared := range r.SharedHostnames {
		reply.SharedHostnames = append(reply.SharedHostnames,
			&mgmtpb.SharedHostname{Hostname: shared.Hostname, Ips: shared.IPs})
	}
	for _, m := range r.Members {
		reply.Members = append(reply.Members, &mgmtpb.SystemMember{
			Rank: uint32(m.Rank), Uuid: m.UUID, Incarnation: m.Incarnation, State: string(m.State), Info: m.Reason,
			Addr: m.Server, FaultDomain: "/" + m.Hostname, ServerDown: m.ServerDown, EngineIndex: uint32(m.Index),
			FabricUri: m.URI, FabricContexts: 1, FabricIface: m.Interface,
			LastUpdate: m.Updated.Format(time.RFC3339), ServerVersion: m.ServerVersion,
		})
	}
	return reply
}

// QueryResultFromProto is the inverse of QueryResultToProto.
func QueryResultFromProto(reply *mgmtpb.SystemQueryResp) state.QueryResult {
	result := state.QueryResult{
		Absent:  state.Absent{Ranks: reply.GetAbsentranks(), Hosts: reply.GetAbsenthosts()},
		Version: reply.GetDataVersion(), UnjoinedReplicas: reply.GetUnjoinedReplicas(),
		Provider: strings.Join(reply.GetProviders(), ","),
		SystemID: reply.GetSystemId(), Outsiders: convertAll(reply.GetOutsiders(), OutsiderFromProto),
	}
	for _, shared := range reply.GetSharedHostnames() {
		result.SharedHostnames = append(result.SharedHostnames,
			state.SharedHostname{Hostname: shared.Hostname, IPs: shared.Ips})
	}
	for _, m := range reply.GetMembers() {
		updated, _ := time.Parse(time.RFC3339, m.LastUpdate) // a time that cannot be read shows as none
		result.Members = append(result.Members, state.Member{
			Rank: state.Rank(m.Rank), UUID: m.Uuid, Incarnation: m.Incarnation, Updated: updated,
			Server: m.Addr, Hostname: strings.TrimPrefix(m.FaultDomain, "/"),
			ServerDown: m.ServerDown, Index: int(m.EngineIndex), ServerVersion: m.ServerVersion,
			Engine: state.Engine{State: state.State(m.State), Reason: m.Info, Interface: m.FabricIface, URI: m.FabricUri},
		})
	}
	return result
}

// StartToProto makes stock DAOS's request of a start.
func StartToProto(system string, a state.Action) *mgmtpb.SystemStartReq {
	return &mgmtpb.SystemStartReq{Sys: system, Ranks: a.Ranks, Hosts: a.Hosts, IgnoreAdminExcluded: a.SkipExcluded}
}

// StartFromProto is the inverse of StartToProto.
func StartFromProto(request *mgmtpb.SystemStartReq) state.Action {
	return state.Action{
		Kind: state.KindStart, Selection: selectionFromProto(request), SkipExcluded: request.GetIgnoreAdminExcluded(),
	}
}

// StopToProto makes stock DAOS's request of a stop.
func StopToProto(system string, a state.Action) *mgmtpb.SystemStopReq {
	return &mgmtpb.SystemStopReq{
		Sys: system, Ranks: a.Ranks, Hosts: a.Hosts, IgnoreAdminExcluded: a.SkipExcluded, NoGrace: a.Force,
	}
}

// StopFromProto is the inverse of StopToProto.
func StopFromProto(request *mgmtpb.SystemStopReq) state.Action {
	return state.Action{
		Kind: state.KindStop, Selection: selectionFromProto(request),
		SkipExcluded: request.GetIgnoreAdminExcluded(), Force: request.GetNoGrace(),
	}
}

// ExcludeToProto makes stock DAOS's request of an exclusion, or of its end.
func ExcludeToProto(system string, a state.Action) *mgmtpb.SystemExcludeReq {
	undo := a.Kind == state.KindClearExclude
	return &mgmtpb.SystemExcludeReq{Sys: system, Ranks: a.Ranks, Hosts: a.Hosts, Clear: undo}
}

// ExcludeFromProto is the inverse of ExcludeToProto.
func ExcludeFromProto(request *mgmtpb.SystemExcludeReq) state.Action {
	action := state.Action{Kind: state.KindExclude, Selection: selectionFromProto(request)}
	if request.GetClear() {
		action.Kind = state.KindClearExclude
	}
	return action
}

// ActionToProto is how a server forwards any action to the leader.
func ActionToProto(system string, a state.Action, caller state.Caller) *pb.ActRequest {
	return &pb.ActRequest{
		System: system, Kind: string(a.Kind), Ranks: a.Ranks, Hosts: a.Hosts,
		Force: a.Force, SkipExcluded: a.SkipExcluded, Caller: callerToProto(caller),
	}
}

// ActionFromProto is the inverse of ActionToProto.
func ActionFromProto(request *pb.ActRequest) state.Action {
	return state.Action{
		Kind: state.Kind(request.GetKind()), Selection: selectionFromProto(request),
		Force: request.GetForce(), SkipExcluded: request.GetSkipExcluded(),
	}
}

// ActionResultToProto gives stock DAOS's reply to an action.
func ActionResultToProto(r state.ActionResult) *mgmtpb.SystemResults {
	reply := &mgmtpb.SystemResults{Absentranks: r.Absent.Ranks, Absenthosts: r.Absent.Hosts}
	for _, rank := range r.Ranks {
		reply.Results = append(reply.Results, &mgmtpb.RankResult{
			Rank: uint32(rank.Rank), Addr: rank.Server, Action: rank.Action,
			State: string(rank.State), Errored: rank.Failed, Msg: rank.Message,
		})
	}
	return reply
}

// ActionResultFromProto is the inverse of ActionResultToProto.
func ActionResultFromProto(reply *mgmtpb.SystemResults) state.ActionResult {
	result := state.ActionResult{Absent: state.Absent{Ranks: reply.GetAbsentranks(), Hosts: reply.GetAbsenthosts()}}
	for _, rank := range reply.GetResults() {
		result.Ranks = append(result.Ranks, state.RankResult{
			Rank: state.Rank(rank.Rank), Server: rank.Addr, Action: rank.Action,
			State: state.State(rank.State), Failed: rank.Errored, Message: rank.Msg,
		})
	}
	return result
}

// ReplicaSetToProto gives stock DAOS's reply to a leader query.
func ReplicaSetToProto(s state.ReplicaSet) *mgmtpb.LeaderQueryResp {
	return &mgmtpb.LeaderQueryResp{CurrentLeader: s.Leader, Replicas: s.Replicas, DownReplicas: s.Down}
}

// ReplicaSetFromProto is the inverse of ReplicaSetToProto.
func ReplicaSetFromProto(reply *mgmtpb.LeaderQueryResp) state.ReplicaSet {
	return state.ReplicaSet{
		Leader: reply.GetCurrentLeader(), Replicas: reply.GetReplicas(), Down: reply.GetDownReplicas(),
	}
}

func callerToProto(c state.Caller) *pb.Caller { return &pb.Caller{Name: c.Name, Repeat: c.Repeat} }

// CallerFromProto says where a forwarded call comes from.
func CallerFromProto(c *pb.Caller) state.Caller {
	return state.Caller{Name: c.GetName(), Repeat: c.GetRepeat()}
}

// ReplicaChangeToProto makes the request of a change of replicas.
func ReplicaChangeToProto(system string, c state.ReplicaChange, caller state.Caller) *pb.ChangeReplicasRequest {
	return &pb.ChangeReplicasRequest{System: system, Host: c.Host, Remove: c.Remove, Caller: callerToProto(caller)}
}

// ReplicaChangeFromProto is the inverse of ReplicaChangeToProto.
func ReplicaChangeFromProto(request *pb.ChangeReplicasRequest) state.ReplicaChange {
	return state.ReplicaChange{Host: request.GetHost(), Remove: request.GetRemove()}
}

// AdoptToProto makes the request to adopt the outsiders on some hosts.
func AdoptToProto(system, hosts string, caller state.Caller) *pb.AdoptRequest {
	return &pb.AdoptRequest{System: system, Hosts: hosts, Caller: callerToProto(caller)}
}

// AdoptionToProto answers that request.
func AdoptionToProto(a state.Adoption) *pb.AdoptResponse {
	return &pb.AdoptResponse{
		Joined: convertAll(a.Joined, OutsiderToProto), Waiting: convertAll(a.Waiting, OutsiderToProto),
		AbsentHosts: a.Absent,
	}
}

// AdoptionFromProto is the inverse of AdoptionToProto.
func AdoptionFromProto(reply *pb.AdoptResponse) state.Adoption {
	return state.Adoption{
		Joined:  convertAll(reply.GetJoined(), OutsiderFromProto),
		Waiting: convertAll(reply.GetWaiting(), OutsiderFromProto),
		Absent:  reply.GetAbsentHosts(),
	}
}
