package rpc

import (
	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// TestRanks puts the ranks of a network test on the wire.
func TestRanks(ranks []nettest.Rank) (out []*pb.TestRank) {
	for _, r := range ranks {
		out = append(out, &pb.TestRank{Rank: uint32(r.Rank), Host: r.Host, Interface: r.Interface, Untested: r.Untested, Faulty: r.Faulty})
	}
	return out
}

// TestRanksIn is the reverse of TestRanks.
func TestRanksIn(ranks []*pb.TestRank) (in []nettest.Rank) {
	for _, r := range ranks {
		in = append(in, nettest.Rank{Rank: state.Rank(r.GetRank()), Host: r.GetHost(), Interface: r.GetInterface(), Untested: r.GetUntested(), Faulty: r.GetFaulty()})
	}
	return in
}

// TestPair puts the outcome of a pair on the wire.
func TestPair(p nettest.Pair) *pb.TestPair {
	return &pb.TestPair{
		From: uint32(p.From), To: uint32(p.To), Error: p.Error, LostRank: (*uint32)(p.Lost), LatencyUs: p.LatencyUS, BandwidthMbS: p.BandwidthMBs,
		NetOnly: p.Address == nettest.NetOnly, AddressBytes: uint32(p.AddressBytes), Transports: p.Transports,
	}
}

// TestPairIn is the reverse of TestPair.
func TestPairIn(p *pb.TestPair) nettest.Pair {
	in := nettest.Pair{
		From: state.Rank(p.From), To: state.Rank(p.To), OK: p.Error == "", Error: p.Error, Lost: (*state.Rank)(p.LostRank), LatencyUS: p.LatencyUs, BandwidthMBs: p.BandwidthMbS,
		Address: nettest.Full, AddressBytes: int(p.AddressBytes), Transports: append([]string{}, p.Transports...),
	}
	if p.NetOnly {
		in.Address = nettest.NetOnly
	}
	return in.Vetted()
}
