package coordinator

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

const (
	// openTimeout is how long a library may take to open. That is no matter of the fabric, so it is generous.
	openTimeout = 30 * time.Second
	// grace is how long one end may take to report after the other has failed. A crash shows at its peer first.
	grace = 500 * time.Millisecond
)

// pairRun measures one pair, phase by phase. After a failure the later phases only clean up and explain.
type pairRun struct {
	nettest.Measurement
	record   *nettest.Record
	agents   [2]*agentClient
	seed     uint64
	oneSided bool
}

func (t *test) newPairRun(pair nettest.Pair) *pairRun {
	return &pairRun{
		Measurement: nettest.Measurement{Pair: pair}, record: t.record, seed: rand.Uint64(),
		agents: [2]*agentClient{t.agents[pair.Ends[0].Host], t.agents[pair.Ends[1].Host]},
	}
}

// sharedMachine is the machine that both ends run on, or nothing.
func (p *pairRun) sharedMachine() string {
	if machine := p.record.Hosts[p.Ends[0].Host].Machine; machine == p.record.Hosts[p.Ends[1].Host].Machine {
		return machine
	}
	return ""
}

// precedence orders the kinds of failure from effect to cause.
var precedence = []nettest.FailureKind{
	nettest.NoAnswer, nettest.Refused, nettest.Corrupted, nettest.Crashed, nettest.WouldNotOpen, nettest.Interrupted,
	nettest.HostLost,
}

func (p *pairRun) note(side int, failure nettest.Failure) {
	isCause := slices.Index(precedence, failure.Kind) > slices.Index(precedence, p.Failure.Kind)
	if failure.Failed() && (isCause || !p.Failure.Failed()) {
		failure.Side = side
		p.Failure = failure
	}
}

// both runs a call at each end. If one fails, the other is soon called off.
func (p *pairRun) both(ctx context.Context, do func(ctx context.Context, side int) nettest.Outcome) [2]nettest.Outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var outcomes [2]nettest.Outcome
	ended := make(chan int)
	for side := range 2 {
		go func() {
			outcomes[side] = do(ctx, side)
			ended <- side
		}()
	}
	for range 2 {
		side := <-ended
		p.note(side, outcomes[side].Failure)
		if p.Failure.Failed() {
			time.AfterFunc(grace, cancel)
		}
	}
	return outcomes
}

func (p *pairRun) start(ctx context.Context, side int, role nettest.Role) nettest.Outcome {
	options, a := p.record.Options, p.agents[side]
	start := nettest.Start{
		Role: role, End: p.Ends[side], Seed: p.seed, Size: options.Size, Timeout: options.PairTimeout, Ports: options.Ports,
	}
	if p.sharedMachine() != "" {
		start.CPUs = [2]nettest.CPUShare{nettest.FirstHalf, nettest.SecondHalf}[side]
	}
	return a.outcome(call(ctx, a, openTimeout, a.client.StartEndpoint, rpc.EndpointStartToProto(a.side(side), start)))
}

func (p *pairRun) step(ctx context.Context, side int, step nettest.Step) nettest.Outcome {
	// An endpoint gives up by itself. This is for a library that hangs, and allows for a few bursts that just made it.
	work := step.Duration + p.record.Options.PairTimeout
	if step.Operation != "" {
		work += 3 * p.record.Options.PairTimeout
	}
	a := p.agents[side]
	return a.outcome(call(ctx, a, work, a.client.RunStep, rpc.StepToProto(a.side(side), step)))
}

func (p *pairRun) connect(ctx context.Context) {
	if p.Purpose == nettest.TestListener {
		p.knock(ctx)
		return
	}
	opened := p.both(ctx, func(ctx context.Context, side int) nettest.Outcome {
		return p.start(ctx, side, nettest.Exchange)
	})
	if p.Failure.Failed() {
		return
	}
	p.oneSided = opened[0].OneSided && opened[1].OneSided
	p.both(ctx, func(ctx context.Context, side int) nettest.Outcome {
		peer, end := opened[1-side], p.Ends[1-side]
		step := nettest.Step{Peer: peer.FullAddress, PeerKey: peer.Key, Leads: side == 0}
		// A peer on another host has no use for UCX's description of shared memory.
		hasNetOnly := p.record.Hosts[end.Host].NetOnly && strings.HasPrefix(p.record.Port(end).Provider, "ucx+")
		if hasNetOnly && !p.record.Local(p.Ends) {
			step.Peer, p.Flows[side].NetOnly = peer.NetAddress, true
		}
		p.Flows[side].AddressBytes = len(step.Peer)
		return p.step(ctx, side, step)
	})
}

func (p *pairRun) knock(ctx context.Context) {
	listening := p.start(ctx, 1, nettest.Listen)
	p.note(1, listening.Failure)
	p.Listener = listening.Listener
	if listening.ListenPort == 0 {
		return
	}
	p.ListenPort = int(listening.ListenPort)
	p.note(0, p.start(ctx, 0, nettest.Knock).Failure)
	if p.Failure.Failed() {
		return
	}
	target := netip.AddrPortFrom(p.record.Port(p.Ends[1]).IP(), listening.ListenPort)
	knocked := p.step(ctx, 0, nettest.Step{Target: target})
	p.note(0, knocked.Failure)
	if knocked.Listener == nettest.NoListener {
		p.Listener = nettest.NoListener
	}
}

// transfer moves payloads each way: the sender puts them, and then the receiver gets them.
func (p *pairRun) transfer(ctx context.Context) {
	if p.Failure.Failed() || p.Purpose == nettest.TestListener {
		return
	}
	duration := p.record.Options.Duration
	if p.Alone {
		duration = max(duration, nettest.Defaults.Duration) // a shorter one confirms nothing
	}
	for sender := range 2 {
		if p.oneSided {
			p.move(ctx, sender, nettest.Put, duration/3)
			p.move(ctx, sender, nettest.Get, duration/6)
		} else {
			p.move(ctx, sender, nettest.Message, duration/2)
		}
	}
	p.Failure.Connected = p.Failure.Failed()
}

func (p *pairRun) move(ctx context.Context, sender int, operation nettest.Operation, duration time.Duration) {
	if p.Failure.Failed() {
		return
	}
	leader := sender
	if operation == nettest.Get {
		leader = 1 - sender
	}
	outcomes := p.both(ctx, func(ctx context.Context, side int) nettest.Outcome {
		return p.step(ctx, side, nettest.Step{Operation: operation, Leads: side == leader, Duration: duration})
	})
	for side, outcome := range outcomes {
		if outcome.Sockets.Packets > 0 {
			p.Flows[side].Sockets = outcome.Sockets
		}
	}
	if p.Failure.Failed() {
		return
	}
	flow := &p.Flows[sender]
	if leader == sender {
		flow.LatencyUS, flow.Lanes = outcomes[leader].LatencyUS, outcomes[leader].Lanes
	}
	flow.Transfers = append(flow.Transfers, nettest.Transfer{
		Operation: operation, Speed: outcomes[leader].Speed,
		Sender: outcomes[sender].Devices, Receiver: outcomes[1-sender].Devices,
	})
}

func (p *pairRun) stop(ctx context.Context) {
	each([]int{0, 1}, func(side int) {
		a := p.agents[side]
		call(ctx, a, 0, a.client.StopEndpoint, a.side(side))
	})
}
