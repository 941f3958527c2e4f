package inspect

import (
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/plan"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// PlanReply is a plan as it may be shown: without the auth key.
func PlanReply(p plan.Plan) *pb.PlanReply {
	reply := &pb.PlanReply{Contract: p.Contract.Shown(), Findings: rpc.Findings(p.Findings)}
	for _, e := range p.Engines {
		engine := &pb.EnginePlan{
			Index: uint32(e.Index), Provider: e.Fabric.Provider.Name, Interface: e.Fabric.Link.Name,
			Devices: e.Fabric.Devices, Transports: e.Fabric.Transports, NumaNode: nodeID(e.NUMANode),
		}
		for _, v := range e.Env {
			engine.Env = append(engine.Env, &pb.Variable{
				Name: v.Name, Value: text.Valid(v.Shown()), Origin: string(v.Origin), Reason: v.Reason, Position: v.At.String(),
			})
		}
		reply.Engines, reply.Inferred = append(reply.Engines, engine), e.Host.Inferred
	}
	return reply
}
