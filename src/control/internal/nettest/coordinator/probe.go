package coordinator

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	// A few batches of small packets show whether any are lost, and many more give the rate.
	firstBatches, allBatches = 4, 32
	// A packet counts as lost after this long. A full queue in a switch holds one for less.
	packetLifetime = 150 * time.Millisecond
	sizesAtOnce    = 8
	openingSize    = 100
)

// probe has the two hosts send plain packets between the pair's ports.
func (p *pairRun) probe(ctx context.Context) {
	from, to := p.record.Port(p.Ends[0]).IP(), p.record.Port(p.Ends[1]).IP()
	if p.Purpose == nettest.TestListener || p.record.Local(p.Ends) || !from.IsValid() || from.BitLen() != to.BitLen() {
		return
	}
	var addresses [2]netip.AddrPort
	for side, a := range p.agents {
		reply := call(ctx, a, 0, a.client.OpenProbe, &pb.OpenProbeRequest{
			Side: a.side(side), Port: uint32(p.Ends[side].Port), Seed: p.seed,
			Ports: rpc.PortRangeToProto(p.record.Options.Ports),
		})
		addresses[side] = netip.AddrPortFrom(p.record.Port(p.Ends[side]).IP(), uint16(reply.GetPort()))
	}
	var paths [2]pathProbe
	opened := addresses[0].Port() != 0 && addresses[1].Port() != 0
	for side := range paths {
		paths[side] = pathProbe{Path: &p.Paths[side], from: p.agents[side], to: p.agents[1-side], target: addresses[1-side]}
		// A stateful firewall drops packets until its own host has sent one, and that must not count as loss.
		paths[side].send(ctx, nettest.Probe{Sizes: []int{openingSize}})
	}
	each([]int{0, 1}, func(side int) {
		path := paths[side]
		if opened {
			path.countLoss(ctx)
			path.findMTU(ctx, min(p.record.Port(p.Ends[0]).MTU, p.record.Port(p.Ends[1]).MTU, nettest.MaxPacket))
		}
		var last nettest.Probe
		if p.Failure.Failed() && path.Received > 0 {
			last.TCP = min(p.record.Options.PairTimeout, 2*time.Second)
		}
		if reply := path.send(ctx, last); reply != nil {
			path.Route, path.TCP = rpc.RouteFromProto(reply)
		}
	})
}

// pathProbe fills in a Path.
type pathProbe struct {
	*nettest.Path
	from, to *agentClient
	target   netip.AddrPort
}

func (p pathProbe) send(ctx context.Context, probe nettest.Probe) *pb.SendProbeReply {
	probe.Target = p.target
	p.Sent += probe.Small
	return call(ctx, p.from, probe.TCP, p.from.client.SendProbe, rpc.ProbeToProto(p.from.side(0), probe))
}

// collect counts arrivals until there are enough, or the rest are lost.
func (p pathProbe) collect(ctx context.Context, enough func() bool) {
	for deadline := time.Now().Add(packetLifetime); ; time.Sleep(packetLifetime / 15) {
		late := time.Now().After(deadline)
		reply := call(ctx, p.to, 0, p.to.client.ReadProbe, p.to.side(0))
		if reply == nil {
			return
		}
		arrivals := rpc.ArrivalsFromProto(reply)
		p.Received += arrivals.Small
		p.Largest, p.Arrival = max(p.Largest, arrivals.Largest), cmp.Or(arrivals.Interface, p.Arrival)
		if enough() || late {
			return
		}
	}
}

func (p pathProbe) countLoss(ctx context.Context) {
	for batch := 1; batch <= allBatches; batch++ {
		p.send(ctx, nettest.Probe{Small: nettest.MaxProbes})
		isCheckpoint := batch == 1 || batch == firstBatches || batch == allBatches
		p.collect(ctx, func() bool { return !isCheckpoint || p.Received >= p.Sent })
		if p.Received == 0 || batch == firstBatches && p.Received >= p.Sent {
			return
		}
	}
}

// findMTU narrows down the largest packet that passes, if one of the ports' own size does not.
func (p pathProbe) findMTU(ctx context.Context, mtu int) {
	if p.Received == 0 || mtu == 0 {
		return
	}
	p.MTU = mtu
	tryFullSize := func() {
		p.send(ctx, nettest.Probe{Sizes: slices.Repeat([]int{mtu}, sizesAtOnce/2)})
		p.collect(ctx, func() bool { return p.Largest >= mtu })
	}
	tryFullSize()
	if p.Largest >= mtu {
		return
	}
	for tooLarge := mtu; p.Largest+1 < tooLarge; {
		var sizes []int
		stride := (tooLarge-p.Largest)/(sizesAtOnce+1) + 1
		for size := p.Largest + stride; size < tooLarge; size += stride {
			sizes = append(sizes, size)
		}
		p.send(ctx, nettest.Probe{Sizes: sizes})
		p.collect(ctx, func() bool { return p.Largest >= sizes[len(sizes)-1] })
		tooLarge = min(tooLarge, p.Largest+stride)
	}
	tryFullSize() // in case the first ones were only unlucky
}
