// Package coordinator runs a network test from dmg. It has each host's agent start endpoints, pairs them up, and
// records what they observe. It judges nothing: package diagnose says what to measure next, and what it all means.
package coordinator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/diagnose"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/schedule"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// Host is one host to test.
type Host struct {
	Name string
	Conn grpc.ClientConnInterface
	Err  error // why there is no Conn
	// Members are its engines that take part. Without a system this is nil: all do, numbered in the order of the hosts.
	Members []Member
}

// Member is an engine that has a rank.
type Member struct {
	Rank      state.Rank
	Index     int // in its host's config
	Interface string
}

// Progress is told of each stage and its number of steps. It calls for step after each, and for finish at the end.
type Progress func(stage string, steps int) (step, finish func())

// test is one run.
type test struct {
	id       uint64
	record   *nettest.Record
	agents   []*agentClient // one for each host of the record
	progress Progress
}

// Run tests the hosts. If ctx ends first, every endpoint ends and the record has the rounds that were finished.
func Run(ctx context.Context, roster Roster, options nettest.Options, progress Progress) (*nettest.Record, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &test{id: rand.Uint64(), progress: progress}
	t.record = &nettest.Record{Options: options, Absent: roster.Absent, Unjoined: roster.Unjoined}
	if err := t.reserve(ctx, roster.Hosts); err != nil {
		return nil, err
	}
	defer t.release()
	adoptDownLinks(t.record.Hosts)
	t.number(roster.Hosts)
	if err := t.checkSize(); err != nil {
		return nil, err
	}

	diagnose.Investigate(t.record, func(stage string, pairs []nettest.Pair) bool {
		t.measure(ctx, stage, pairs)
		return ctx.Err() == nil
	})
	t.readErrors(ctx)
	t.record.Interrupted = ctx.Err() != nil
	return t.record, nil
}

// checkSize refuses too many engines, and too few unless a host's own failure explains that.
func (t *test) checkSize() error {
	engines := 0
	explained := slices.ContainsFunc(t.record.Absent, func(rank nettest.Rank) bool { return rank.Faulty })
	for _, h := range t.record.Hosts {
		explained = explained || h.Error != "" || h.Findings.Err() != nil
		for _, e := range h.Engines {
			if e.Selected {
				engines++
			}
		}
	}
	switch {
	case engines < 2 && !explained:
		return errors.New("a test needs two engines, and has " + text.Count(engines, "engine") +
			": name more hosts or ranks, and see that the hosts' configs have engines")
	case engines > nettest.MaxAllPairsRanks && t.record.Options.AllPairs:
		return fmt.Errorf("--all-pairs takes at most %d ranks, not %d: choose some with --ranks",
			nettest.MaxAllPairsRanks, engines)
	}
	return nil
}

func (t *test) measure(ctx context.Context, stage string, pairs []nettest.Pair) {
	step, finish := t.progress(stage, len(pairs))
	defer finish()
	for _, round := range schedule.Rounds(pairs) {
		measurements := t.runRound(ctx, round, step)
		if ctx.Err() != nil {
			return // pairs that were cut short mean nothing
		}
		t.record.Measurements = append(t.record.Measurements, measurements...)
		t.noteLostHosts(ctx)
	}
}

// runRound takes all pairs through each phase together, so that no endpoint starts or ends while another measures.
func (t *test) runRound(ctx context.Context, round []nettest.Pair, step func()) []nettest.Measurement {
	pairs := make([]*pairRun, len(round))
	for i, pair := range round {
		pairs[i] = t.newPairRun(pair)
	}
	each(pairs, func(p *pairRun) { p.connect(ctx) })
	turns := t.cpuTurns()
	each(pairs, func(p *pairRun) {
		if turn := turns[p.sharedMachine()]; turn != nil && p.Purpose == nettest.TestPorts {
			turn <- struct{}{}
			defer func() { <-turn }()
		}
		p.transfer(ctx)
	})
	each(pairs, func(p *pairRun) {
		p.stop(ctx)
		p.probe(ctx)
		for side, a := range p.agents {
			p.note(side, a.outcome(nil).Failure) // what was seen of a host that is now lost means nothing
		}
		step()
	})
	measurements := make([]nettest.Measurement, len(pairs))
	for i, p := range pairs {
		measurements[i] = p.Measurement
	}
	return measurements
}

// cpuTurns limits the pairs that measure at once on a machine that holds several hosts, as with containers.
// Each pair gets half of the CPUs for either end, so there is one turn.
func (t *test) cpuTurns() map[string]chan struct{} {
	turns := map[string]chan struct{}{}
	for _, h := range t.record.Hosts {
		if h.Machine != "" && turns[h.Machine] == nil {
			turns[h.Machine] = make(chan struct{}, 1)
		}
	}
	return turns
}

func each[T any](items []T, do func(T)) {
	var all sync.WaitGroup
	for _, item := range items {
		all.Go(func() { do(item) })
	}
	all.Wait()
}

// noteLostHosts blames no host once ctx has ended, since that ends every session. So it looks at ctx last.
func (t *test) noteLostHosts(ctx context.Context) {
	for h, agent := range t.agents {
		if err := agent.lost(); err != nil && t.record.Hosts[h].Error == "" && ctx.Err() == nil {
			t.record.Hosts[h].Error = err.Error()
		}
	}
}

func (t *test) readErrors(ctx context.Context) {
	each(t.agents, func(agent *agentClient) {
		ports := t.record.Hosts[agent.host].Ports
		for p, change := range agent.readErrors(ctx) {
			if p < len(ports) {
				ports[p].Errors = change
			}
		}
	})
	t.noteLostHosts(ctx)
}
