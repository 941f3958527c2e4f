package rpc

import (
	"net/netip"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func portsToProto(ports []topology.Port) []*pb.PlannedPort {
	var messages []*pb.PlannedPort
	for _, p := range ports {
		messages = append(messages, &pb.PlannedPort{
			Interface: p.Interface, RdmaDevice: p.RDMA.Device, RdmaPort: uint32(p.RDMA.Number),
			Address: prefixToProto(p.Address), Binding: string(p.Binding),
		})
	}
	return messages
}

func portsFromProto(messages []*pb.PlannedPort) []topology.Port {
	var ports []topology.Port
	for _, m := range messages {
		ports = append(ports, topology.Port{
			Interface: m.GetInterface(), RDMA: host.PortID{Device: m.GetRdmaDevice(), Number: int(m.GetRdmaPort())},
			Address: prefixFromProto(m.GetAddress()), Binding: topology.Binding(m.GetBinding()),
		})
	}
	return ports
}

func routingToProto(routing *host.Routing) *pb.Routing {
	if routing == nil {
		return nil
	}
	message := &pb.Routing{Truncated: routing.Truncated, Vrfs: map[string]uint32{}}
	for name, table := range routing.VRFs {
		message.Vrfs[name] = uint32(table)
	}
	for _, r := range routing.Rules {
		message.Rules = append(message.Rules, &pb.PolicyRule{
			Priority: uint32(r.Priority), Ipv6: r.IPv6, From: prefixToProto(r.From), To: prefixToProto(r.To),
			Interface: r.Interface, Foreign: r.Foreign, Not: r.Not, Action: string(r.Action),
			Table: uint32(r.Table), Target: uint32(r.Target), MinBits: uint32(r.MinBits), Tcp: r.TCP,
		})
	}
	for _, r := range routing.Routes {
		route := &pb.Route{
			Table: uint32(r.Table), To: prefixToProto(r.To), Metric: uint32(r.Metric),
			Kind: string(r.Kind), Connected: r.Connected,
		}
		for _, hop := range r.Hops {
			route.Hops = append(route.Hops, &pb.Hop{Interface: hop.Interface, Gateway: hop.Gateway.AsSlice()})
		}
		message.Routes = append(message.Routes, route)
	}
	return message
}

func routingFromProto(message *pb.Routing) *host.Routing {
	if message == nil {
		return nil
	}
	routing := &host.Routing{Truncated: message.GetTruncated()}
	for name, table := range message.GetVrfs() {
		if routing.VRFs == nil {
			routing.VRFs = map[string]int{}
		}
		routing.VRFs[name] = int(table)
	}
	for _, m := range message.GetRules() {
		routing.Rules = append(routing.Rules, host.Rule{
			Priority: int(m.GetPriority()), IPv6: m.GetIpv6(), From: prefixFromProto(m.GetFrom()),
			To: prefixFromProto(m.GetTo()), Interface: m.GetInterface(), Foreign: m.GetForeign(), Not: m.GetNot(),
			Action: host.RuleAction(m.GetAction()), Table: int(m.GetTable()), Target: int(m.GetTarget()),
			MinBits: int(m.GetMinBits()), TCP: m.GetTcp(),
		})
	}
	for _, m := range message.GetRoutes() {
		route := host.Route{
			Table: int(m.GetTable()), To: prefixFromProto(m.GetTo()), Metric: int(m.GetMetric()),
			Kind: host.RouteKind(m.GetKind()), Connected: m.GetConnected(),
		}
		for _, hop := range m.GetHops() {
			gateway, _ := netip.AddrFromSlice(hop.GetGateway())
			route.Hops = append(route.Hops, host.Hop{Interface: hop.GetInterface(), Gateway: gateway})
		}
		routing.Routes = append(routing.Routes, route)
	}
	return routing
}

func prefixToProto(p netip.Prefix) []byte {
	if !p.IsValid() {
		return nil
	}
	data, _ := p.MarshalBinary() // it cannot fail
	return data
}

// prefixFromProto gives the zero Prefix for anything that is not one.
func prefixFromProto(data []byte) netip.Prefix {
	var p netip.Prefix
	if p.UnmarshalBinary(data) != nil || !p.IsValid() {
		return netip.Prefix{}
	}
	return p
}
