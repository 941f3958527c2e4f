package rpc

import (
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// PlanToProto puts a host's plan in a reply.
func PlanToProto(p answer.Plan) *pb.PlanReply {
	m := &pb.PlanReply{Contract: p.Contract, Findings: findingsToProto(p.Findings), Inferred: p.Inferred}
	for _, e := range p.Engines {
		engine := &pb.EnginePlan{
			Index:      uint32(e.Index),
			Provider:   e.Provider,
			Interface:  e.Interface,
			Devices:    e.Devices,
			Transports: e.Transports,
			NumaNode:   nodeToProto(e.NUMANode),
		}
		for _, v := range e.Env {
			engine.Env = append(engine.Env, &pb.Variable{
				Name: v.Name, Value: v.Value, Origin: v.Origin, Reason: v.Reason, Position: v.Position,
			})
		}
		m.Engines = append(m.Engines, engine)
	}
	return m
}

// PlanFromProto is the inverse of PlanToProto.
func PlanFromProto(m *pb.PlanReply) answer.Plan {
	p := answer.Plan{Contract: m.GetContract(), Findings: findingsFromProto(m.GetFindings()), Inferred: m.GetInferred()}
	for _, e := range m.GetEngines() {
		engine := answer.Engine{
			Index:      int(e.GetIndex()),
			Provider:   e.GetProvider(),
			Interface:  e.GetInterface(),
			Devices:    e.GetDevices(),
			Transports: e.GetTransports(),
			NUMANode:   nodeFromProto(e.NumaNode),
		}
		for _, v := range e.GetEnv() {
			engine.Env = append(engine.Env, answer.Variable{
				Name: v.GetName(), Value: v.GetValue(), Origin: v.GetOrigin(), Reason: v.GetReason(), Position: v.GetPosition(),
			})
		}
		p.Engines = append(p.Engines, engine)
	}
	return p
}
