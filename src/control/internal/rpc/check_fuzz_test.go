package rpc

import (
	"net/netip"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/check"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/fabric/topology"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Whatever one host replies, the comparison with the others must end.
func FuzzCheckReply(f *testing.F) {
	sound := func(name, address string) check.Report {
		port := topology.Port{Interface: "fab0", Address: netip.MustParsePrefix(address), Binding: topology.ToAddress}
		return check.Report{
			Hosts: []string{name}, Machine: name, Ports: []topology.Port{port},
			Unplanned: []topology.Port{{Interface: "mgmt", Address: netip.MustParsePrefix("192.0.2.1/24")}},
			Traits:    []check.Trait{{Code: "mtu-differs", Name: "MTU", Value: "9000", Subject: "fab0"}},
			Routing: &host.Routing{
				Rules: []host.Rule{{Priority: 9, Action: host.RuleLookup, Table: host.MainTable}},
				Routes: []host.Route{
					{Table: host.MainTable, To: port.Address.Masked(), Connected: true, Hops: []host.Hop{{Interface: "fab0"}}},
					{Table: host.MainTable, To: netip.MustParsePrefix("0.0.0.0/0"), Hops: []host.Hop{{Interface: "mgmt"}}},
				},
			},
		}
	}
	for _, address := range []string{"10.0.0.3/24", "10.0.0.3/16", "10.9.0.3/24", "fd00::3/64"} {
		data, _ := proto.Marshal(ReportToProto(sound("c", address)))
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var reply pb.CheckReply
		if proto.Unmarshal(data, &reply) != nil {
			return
		}
		odd := ReportFromProto(&reply)
		odd.Hosts = []string{"c"}
		for _, found := range check.Across([]check.Report{sound("a", "10.0.0.1/24"), sound("b", "10.0.0.2/24"), odd}) {
			if found.Hosts == "" {
				t.Errorf("a finding names no host: %v", found)
			}
		}
	})
}
