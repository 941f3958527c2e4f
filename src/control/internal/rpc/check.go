// Package rpc carries findings and errors through gRPC.
package rpc

import (
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// MaxMessage is the limit of a gRPC message, either way.
const MaxMessage = 16 << 20

// ErrTooLarge is a reply past MaxMessage.
var ErrTooLarge = Errorf(CodeTooLarge, "the reply is larger than the limit of 16 MiB; narrow a scan with -p")

// Findings puts findings in a reply.
func Findings(findings finding.List) []*pb.Finding {
	var messages []*pb.Finding
	for _, f := range findings {
		messages = append(messages, &pb.Finding{
			Code: string(f.Code), Severity: string(f.Severity), Message: f.Message, Fix: f.Fix, Source: f.Position.Source, Line: uint32(f.Position.Line),
		})
	}
	return messages
}

// Report puts a host's part of a check in a reply.
func Report(r check.Report) *pb.CheckReply {
	reply := &pb.CheckReply{Findings: Findings(r.Findings), Machine: r.Machine, Assumed: r.Assumed}
	reply.Ports, reply.Routing = portsToProto(r.Ports), routingToProto(r.Routing)
	for _, t := range r.Traits {
		reply.Traits = append(reply.Traits, &pb.Trait{Code: string(t.Code), Name: t.Name, Value: t.Value, Subject: t.Subject})
	}
	return reply
}

// ReportIn is the inverse of Report.
func ReportIn(reply *pb.CheckReply, hosts []string) check.Report {
	r := check.Report{Hosts: hosts, Findings: FindingsIn(reply.GetFindings()), Machine: reply.GetMachine(), Assumed: reply.GetAssumed()}
	r.Ports, r.Routing = portsFromProto(reply.GetPorts()), routingFromProto(reply.GetRouting())
	for _, t := range reply.GetTraits() {
		r.Traits = append(r.Traits, check.Trait{Code: finding.Code(t.GetCode()), Name: t.GetName(), Value: t.GetValue(), Subject: t.GetSubject()})
	}
	return r
}

// FindingsIn is the inverse of Findings. A severity that it does not know counts as an error.
func FindingsIn(messages []*pb.Finding) finding.List {
	var findings finding.List
	for _, m := range messages {
		severity := finding.Severity(m.GetSeverity())
		if severity != finding.Warning && severity != finding.Info {
			severity = finding.Error
		}
		findings = append(findings, finding.Finding{
			Code: finding.Code(m.GetCode()), Severity: severity, Message: m.GetMessage(), Fix: m.GetFix(),
			Position: finding.Position{Source: m.GetSource(), Line: int(m.GetLine())},
		})
	}
	return findings
}
