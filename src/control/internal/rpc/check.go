package rpc

import (
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// ReportToProto puts a host's part of a check in a reply. The caller knows the host's name.
func ReportToProto(r check.Report) *pb.CheckReply {
	m := &pb.CheckReply{
		Findings:  findingsToProto(r.Findings),
		Machine:   r.Machine,
		Assumed:   r.Assumed,
		Ports:     portsToProto(r.Ports),
		Unplanned: portsToProto(r.Unplanned),
		Routing:   routingToProto(r.Routing),
	}
	if c := r.Choice; c != nil {
		m.Choice = &pb.PortChoice{Ports: portsToProto(c.Ports), OnManagement: c.OnManagement, Idle: findingsToProto(c.Idle)}
	}
	for _, t := range r.Traits {
		m.Traits = append(m.Traits, &pb.Trait{Code: string(t.Code), Name: t.Name, Value: t.Value, Subject: t.Subject})
	}
	for _, code := range r.Ignore {
		m.Ignore = append(m.Ignore, string(code))
	}
	if !r.Clock.IsZero() {
		m.ClockMs = r.Clock.UnixMilli()
	}
	return m
}

// ReportFromProto is the inverse of ReportToProto.
func ReportFromProto(m *pb.CheckReply) check.Report {
	r := check.Report{
		Findings:  findingsFromProto(m.GetFindings()),
		Machine:   m.GetMachine(),
		Assumed:   m.GetAssumed(),
		Ports:     portsFromProto(m.GetPorts()),
		Unplanned: portsFromProto(m.GetUnplanned()),
		Routing:   routingFromProto(m.GetRouting()),
	}
	if c := m.GetChoice(); c != nil {
		r.Choice = &check.Choice{
			Ports: portsFromProto(c.GetPorts()), OnManagement: c.GetOnManagement(), Idle: findingsFromProto(c.GetIdle()),
		}
	}
	for _, t := range m.GetTraits() {
		r.Traits = append(r.Traits, check.Trait{
			Code: finding.Code(t.GetCode()), Name: t.GetName(), Value: t.GetValue(), Subject: t.GetSubject(),
		})
	}
	for _, code := range m.GetIgnore() {
		r.Ignore = append(r.Ignore, finding.Code(code))
	}
	if m.GetClockMs() != 0 {
		r.Clock = time.UnixMilli(m.GetClockMs())
	}
	return r
}

// findingsToProto puts the findings of one host in a reply.
func findingsToProto(findings finding.List) []*pb.Finding {
	var messages []*pb.Finding
	for _, f := range findings {
		messages = append(messages, &pb.Finding{
			Code:      string(f.Code),
			Severity:  string(f.Severity),
			Message:   f.Message,
			Fix:       f.Fix,
			Source:    f.Position.Source,
			Line:      uint32(f.Position.Line),
			Interface: f.Interface,
		})
	}
	return messages
}

// findingsFromProto is the inverse of findingsToProto. A severity that it does not know counts as an error.
func findingsFromProto(messages []*pb.Finding) finding.List {
	var findings finding.List
	for _, m := range messages {
		severity := finding.Severity(m.GetSeverity())
		if severity != finding.Warning && severity != finding.Info {
			severity = finding.Error
		}
		findings = append(findings, finding.Finding{
			Code:      finding.Code(m.GetCode()),
			Severity:  severity,
			Message:   m.GetMessage(),
			Fix:       m.GetFix(),
			Position:  finding.Position{Source: m.GetSource(), Line: int(m.GetLine())},
			Interface: m.GetInterface(),
		})
	}
	return findings
}
