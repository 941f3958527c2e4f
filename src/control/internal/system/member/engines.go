package mgmt

import (
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Engines is all that membership knows of this server's engines. The engines never call back.
type Engines interface {
	// ApplyOrders takes one order for each engine and returns at once.
	// Orders for an instance other than that of the latest Report are ignored.
	ApplyOrders(instance string, orders []state.Order)
	// Report gives Instance, Contract, Engines and Leaving. The caller adds which server this is.
	// A new Instance means that the server joins again, as if it had been restarted.
	Report() state.Report
	// Changed delivers a value whenever Report may have changed. It has one reader.
	Changed() <-chan struct{}
	// ShutDown stops all engines for good and waits for them. Report then says Leaving.
	ShutDown()
}

func ordersFromProto(answer *pb.JoinResponse) []state.Order {
	var orders []state.Order
	for _, o := range answer.Orders {
		orders = append(orders, state.Order{Rank: state.Rank(o.Rank), Launch: o.Launch, Run: o.Run, Kill: o.Kill})
	}
	return orders
}

func reportToProto(r state.Report) *pb.ServerReport {
	report := &pb.ServerReport{Instance: r.Instance, Contract: map[string]string{}, Leaving: r.Leaving}
	for field, value := range r.Contract {
		report.Contract[string(field)] = strings.ToValidUTF8(value, "?")
	}
	for _, e := range r.Engines {
		report.Engines = append(report.Engines, &pb.EngineReport{
			Interface: wireText(e.Interface), State: string(e.State), Reason: wireText(e.Reason),
			Restarts: e.Restarts, Uri: wireText(e.URI), Address: e.Address, Launch: e.Launch,
		})
	}
	return report
}

// wireText makes text fit for a report. A reason may quote an engine's output, and protobuf refuses broken UTF-8.
func wireText(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "?")
}
