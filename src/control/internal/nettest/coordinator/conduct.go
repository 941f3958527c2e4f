package coordinator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	"github.com/railyard-hpc/railyard/src/control/internal/nettest/endpoint"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// pairsAtOnce keeps a round's lookups from swamping the system's leader.
const pairsAtOnce = 256

type conductor struct {
	pb.UnimplementedTrafficServer
	*Service
}

// run is one test.
type run struct {
	options nettest.Options
	netOnly bool // as far as is known before a server says so of itself
	members map[state.Rank]*mgmtpb.SystemMember
	servers map[string]pb.TrafficPeerClient
	tally   *nettest.Tally
}

func (c conductor) Test(request *pb.TestRequest, admin pb.Traffic_TestServer) error {
	r := run{
		options: nettest.Options{Size: int(request.Size), Duration: request.Duration.AsDuration(), PairTimeout: request.PairTimeout.AsDuration()},
		netOnly: c.NetOnly, members: map[state.Rank]*mgmtpb.SystemMember{}, servers: map[string]pb.TrafficPeerClient{},
	}
	if err := r.options.Check(); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	ctx, cancel := context.WithTimeout(admin.Context(), r.options.PairTimeout)
	defer cancel()
	record, err := c.System.Members(ctx, request.Ranks, request.RankHosts)
	if err != nil {
		return err
	}
	if absent := cmp.Or(record.Absentranks, record.Absenthosts); absent != "" {
		return status.Errorf(codes.NotFound, "%s is not in the system; dmg system query -v lists its ranks and hosts", absent)
	}

	var ranks []nettest.Rank
	for _, m := range record.Members {
		rank := nettest.Rank{Rank: state.Rank(m.Rank), Host: strings.TrimPrefix(m.FaultDomain, "/"), Interface: m.FabricIface}
		rank.Untested, rank.Faulty = untested(m)
		rank.Faulty = rank.Faulty || rank.Untested != "" && request.Ranks != "" // it was asked for by name
		ranks, r.members[state.Rank(m.Rank)] = append(ranks, rank), m
		if r.servers[m.Addr] == nil && rank.Untested == "" {
			conn, err := c.dial(m.Addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			r.servers[m.Addr] = pb.NewTrafficPeerClient(conn)
		}
	}
	rounds, err := nettest.Rounds(ranks, request.AllPairs)
	if err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	start := &pb.TestResponse{Provider: strings.Join(record.Providers, ","), Ranks: rpc.TestRanks(ranks), PairCount: uint32(len(slices.Concat(rounds...)))}
	if request.Ranks+request.RankHosts == "" {
		start.UnjoinedReplicas = record.UnjoinedReplicas
	}
	if err := admin.Send(start); err != nil {
		return err
	}
	r.tally = nettest.NewTally(ranks)
	for _, round := range rounds {
		if err := r.play(round, admin); err != nil {
			return err
		}
	}
	return nil
}

// untested says why a member cannot take part, and whether that is a fault.
func untested(m *mgmtpb.SystemMember) (why string, faulty bool) {
	switch s := state.State(m.State); {
	case s == state.Stopped && m.ServerDown: // nobody asked for that
		return "its server is down", true
	case s != state.Joined:
		return m.State, !slices.Contains([]state.State{state.Stopping, state.Stopped, state.Excluded, state.AdminExcluded}, s)
	case len(m.FabricAddress) == 0:
		return "not the built-in engine", false
	}
	return "", false
}

func (r *run) play(round nettest.Round, admin pb.Traffic_TestServer) error {
	var mu sync.Mutex // for the tally and the stream
	tasks, ctx := errgroup.WithContext(admin.Context())
	tasks.SetLimit(pairsAtOnce)
	for _, pair := range round {
		tasks.Go(func() error {
			r.address(&pair, r.netOnly, 0)
			mu.Lock()
			pair, hopeless := r.tally.Hopeless(pair)
			mu.Unlock()
			if !hopeless {
				r.meet(ctx, &pair)
				pair = pair.Vetted()
			}
			mu.Lock()
			defer mu.Unlock()
			if !hopeless {
				r.tally.Add(pair)
			}
			return admin.Send(&pb.TestResponse{Pair: rpc.TestPair(pair)})
		})
	}
	return tasks.Wait()
}

// address notes which of To's addresses From gets. Its size is 0 while unknown.
func (r *run) address(pair *nettest.Pair, publishesNetOnly bool, size uint32) {
	from, to := r.members[pair.From], r.members[pair.To]
	pair.Address, pair.AddressBytes = nettest.Full, int(size)
	if from.FaultDomain != to.FaultDomain {
		pair.AddressBytes = cmp.Or(int(size), len(to.FabricAddress))
		if publishesNetOnly && strings.HasPrefix(to.FabricUri, "ucx+") {
			pair.Address = nettest.NetOnly
		}
	}
}

func (r *run) meet(ctx context.Context, pair *nettest.Pair) {
	party := func(rank state.Rank) endpoint.Party {
		return endpoint.Party{Rank: uint32(rank), Meet: r.servers[r.members[rank].Addr].Meet}
	}
	outcomes, err := endpoint.Meet(ctx, [2]endpoint.Party{party(pair.From), party(pair.To)}, r.options)
	from, to := outcomes[0], outcomes[1]
	if to != nil {
		r.address(pair, to.PublishesNetOnly, from.GetPeerAddressBytes())
	}
	if lost, ok := errors.AsType[*endpoint.LostError](err); ok {
		pair.Lost = new(state.Rank(lost.Rank))
	}
	if err != nil {
		pair.Error = err.Error()
		return
	}
	pair.OK, pair.LatencyUS, pair.BandwidthMBs, pair.Transports = true, from.LatencyUs, from.BandwidthMbS, from.Transports
}
