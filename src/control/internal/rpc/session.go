package rpc

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/contract"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Protocol is raised by every release whose servers cannot form a system with those of the one before.
const Protocol = 1

// CheckProtocol refuses a server of a release with another protocol. Its message reads the same at either end.
func CheckProtocol(theirs uint32, theirVersion, ourVersion string) error {
	if theirs == Protocol {
		return nil
	}
	return Errorf(CodeWrongRelease,
		"servers of the releases %.40s and %s cannot work together: run the same release on all servers",
		cmp.Or(theirVersion, "0.1.0"), ourVersion)
}

// reportText makes text fit for a report. A reason may quote an engine's output, and protobuf refuses broken UTF-8.
func reportText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), state.MaxText)], "?")
}

// ServerReportToProto makes a session's message of a report to the named system.
func ServerReportToProto(system, systemID string, r state.Report) *pb.JoinRequest {
	report := &pb.ServerReport{
		System: system, Server: r.Server, Hostname: reportText(r.Hostname), Replica: r.Replica,
		Instance: r.Instance, Contract: map[string]string{}, Leaving: r.Leaving,
		SystemId: systemID, ServerId: r.ID, Endpoint: r.Endpoint, Version: r.Version,
		Claims: claimsToProto(r.Claims), NextRank: uint32(r.NextRank),
	}
	for field, value := range r.Contract {
		report.Contract[string(field)] = strings.ToValidUTF8(value, "?")
	}
	for _, e := range r.Engines {
		report.Engines = append(report.Engines, &pb.EngineReport{
			Interface: reportText(e.Interface), State: string(e.State), Reason: reportText(e.Reason),
			Restarts: e.Restarts, Uri: reportText(e.URI), Launch: e.Launch, FabricIp: e.FabricIP,
			Stuck: reportText(e.Stuck), RunNumber: e.RunNumber, LibraryVersion: reportText(e.LibraryVersion),
		})
	}
	return &pb.JoinRequest{Message: &pb.JoinRequest_Report{Report: report}}
}

// ServerReportFromProto refuses a report that the record must not store.
func ServerReportFromProto(message *pb.ServerReport) (*state.Report, error) {
	_, _, badAddress := net.SplitHostPort(message.GetServer())
	switch {
	case badAddress != nil || message.Instance == "":
		return nil, errors.New("it does not say which server sent it")
	case proto.Size(message) > state.MaxReport || len(message.Engines) > config.MaxEngines:
		return nil, fmt.Errorf("it has more than %d bytes or %d engines", state.MaxReport, config.MaxEngines)
	case len(message.Claims) > config.MaxEngines || state.Rank(message.NextRank) > state.MaxRank ||
		slices.ContainsFunc(message.Claims, impossibleClaim):
		return nil, errors.New("it claims ranks that no system gives")
	case len(message.Engines) > 0 && len(message.Contract) == 0:
		return nil, errors.New("it has engines but no contract")
	}
	report := &state.Report{Leaving: message.Leaving, Host: state.Host{
		Server: message.Server, Hostname: message.Hostname, Replica: message.Replica,
		Instance: message.Instance, Contract: contract.Contract{},
		ID: message.ServerId, Endpoint: message.Endpoint, Version: message.Version,
	}}
	report.Claims, report.NextRank = claimsFromProto(message.Claims), state.Rank(message.NextRank)
	for _, e := range message.Engines {
		reported := state.State(e.State)
		if !slices.Contains([]state.State{state.Starting, state.Joined, state.Stopped, state.Errored}, reported) {
			return nil, fmt.Errorf("an engine cannot be %.20q", reported)
		}
		report.Engines = append(report.Engines, state.Engine{
			Interface: e.Interface, State: reported, Reason: e.Reason,
			Restarts: e.Restarts, URI: e.Uri, Launch: e.Launch, FabricIP: e.FabricIp,
			Stuck: e.Stuck, RunNumber: e.RunNumber, LibraryVersion: e.LibraryVersion,
		})
	}
	if len(report.Engines) > 0 {
		for field, value := range message.Contract {
			report.Contract[contract.Field(field)] = value
		}
	}
	return report, nil
}

func impossibleClaim(claim *pb.Claim) bool {
	rank := state.Rank(claim.Rank)
	return rank >= state.MaxRank && rank != state.NoRank
}

// OrdersToProto makes a session's message of the leader's orders.
func OrdersToProto(o state.Orders) *pb.JoinResponse {
	orders := &pb.Orders{Instance: o.Instance, Refusal: o.Refusal, Applied: o.Applied}
	orders.Membership = membershipToProto(o.Membership)
	for _, e := range o.Engines {
		orders.Engines = append(orders.Engines,
			&pb.EngineOrder{Rank: uint32(e.Rank), Launch: e.Launch, Run: e.Run, Kill: e.Kill})
	}
	return &pb.JoinResponse{Message: &pb.JoinResponse_Orders{Orders: orders}}
}

// OrdersFromProto is the inverse of OrdersToProto.
func OrdersFromProto(message *pb.Orders) state.Orders {
	orders := state.Orders{Instance: message.Instance, Refusal: message.Refusal, Applied: message.Applied}
	orders.Membership = membershipFromProto(message.Membership)
	for _, e := range message.Engines {
		orders.Engines = append(orders.Engines,
			state.Order{Rank: state.Rank(e.Rank), Launch: e.Launch, Run: e.Run, Kill: e.Kill})
	}
	return orders
}
