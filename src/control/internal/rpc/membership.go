package rpc

import (
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// convertAll gives nil for an empty list.
func convertAll[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func epochToProto(e state.Epoch) *pb.Epoch { return &pb.Epoch{Recovery: e.Recovery, Config: e.Config} }

func epochFromProto(e *pb.Epoch) state.Epoch {
	return state.Epoch{Recovery: e.GetRecovery(), Config: e.GetConfig()}
}

func replicaToProto(r state.Replica) *pb.ReplicaInfo {
	return &pb.ReplicaInfo{Id: r.ID, Address: r.Address, Voter: r.Voter}
}

func replicaFromProto(r *pb.ReplicaInfo) state.Replica {
	return state.Replica{ID: r.Id, Address: r.Address, Voter: r.Voter}
}

func claimsToProto(claims []state.Claim) []*pb.Claim {
	return convertAll(claims, func(c state.Claim) *pb.Claim {
		return &pb.Claim{Rank: uint32(c.Rank), Excluded: c.Excluded, Decided: c.Decided}
	})
}

func claimsFromProto(claims []*pb.Claim) []state.Claim {
	return convertAll(claims, func(c *pb.Claim) state.Claim {
		return state.Claim{Rank: state.Rank(c.Rank), Excluded: c.Excluded, Decided: c.Decided}
	})
}

func membershipToProto(m state.Membership) *pb.Membership {
	return &pb.Membership{
		SystemId: m.SystemID, ServerId: m.ServerID, Address: m.Address, Replica: m.Replica,
		Epoch: epochToProto(m.Epoch), Replicas: convertAll(m.Replicas, replicaToProto),
		Claims: claimsToProto(m.Claims), NextRank: uint32(m.NextRank),
	}
}

func membershipFromProto(m *pb.Membership) state.Membership {
	return state.Membership{
		SystemID: m.GetSystemId(), ServerID: m.GetServerId(), Address: m.GetAddress(), Replica: m.GetReplica(),
		Epoch: epochFromProto(m.GetEpoch()), Replicas: convertAll(m.GetReplicas(), replicaFromProto),
		Claims: claimsFromProto(m.GetClaims()), NextRank: state.Rank(m.GetNextRank()),
	}
}

// PeerStatusToProto answers a server that looks for the leader.
func PeerStatusToProto(s state.PeerStatus, version string) *pb.FindLeaderResponse {
	return &pb.FindLeaderResponse{
		Protocol: Protocol, Version: version,
		SystemId: s.SystemID, Established: s.Established, Epoch: epochToProto(s.Epoch),
		ServerId: s.ServerID, Process: s.Process, Listed: s.Listed, Entry: s.Entry,
		Replica: s.Replica, Problem: reportText(s.Problem), LastIndex: s.LastIndex, Leading: s.Leading, Leader: s.Leader,
		Replicas: convertAll(s.Replicas, replicaToProto),
	}
}

// PeerStatusFromProto is the inverse of PeerStatusToProto.
func PeerStatusFromProto(s *pb.FindLeaderResponse) state.PeerStatus {
	return state.PeerStatus{
		SystemID: s.SystemId, Established: s.Established, Epoch: epochFromProto(s.Epoch),
		ServerID: s.ServerId, Process: s.Process, Listed: s.Listed, Entry: s.Entry,
		Replica: s.Replica, Problem: s.Problem, LastIndex: s.LastIndex, Leading: s.Leading, Leader: s.Leader,
		Replicas: convertAll(s.Replicas, replicaFromProto),
	}
}

// OutsiderToProto describes a server of another system.
func OutsiderToProto(o state.Outsider) *mgmtpb.Outsider {
	return &mgmtpb.Outsider{
		Addr: o.Server, Hostname: reportText(o.Hostname), SystemId: o.SystemID, Ranks: o.Ranks, ExcludedRanks: o.Excluded,
	}
}

// OutsiderFromProto is the inverse of OutsiderToProto. It shortens what no server would send, as the leader keeps it.
func OutsiderFromProto(o *mgmtpb.Outsider) state.Outsider {
	return state.Outsider{
		Server: reportText(o.Addr), Hostname: reportText(o.Hostname), SystemID: reportText(o.SystemId),
		Ranks: reportText(o.Ranks), Excluded: reportText(o.ExcludedRanks),
	}
}
