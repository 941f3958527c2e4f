package endpoint

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	railyardv1 "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Dial returns a connection to the engine at a socket, whose folder is what guards it.
func Dial(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:engine", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}))
}

// Describe asks the engine at a socket for its URI and addresses.
func Describe(ctx context.Context, socket string) (*railyardv1.DescribeResponse, error) {
	conn, err := Dial(socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return railyardv1.NewEngineClient(conn).Describe(ctx, new(railyardv1.DescribeRequest))
}

// Party is one of two engines that meet.
type Party struct {
	Rank uint32
	// Meet opens the call, to the engine or to a server that stands in for it.
	Meet func(context.Context, ...grpc.CallOption) (railyardv1.Engine_MeetClient, error)
	// PeerAddress is left out for a server, which takes none from its caller.
	PeerAddress []byte
}

// LostError means that an engine or its server failed, rather than the fabric.
type LostError struct {
	Rank   uint32
	Reason string
}

func (e *LostError) Error() string { return fmt.Sprintf("rank %d %s", e.Rank, e.Reason) }

func (p Party) lost(err error) error {
	switch s := status.Convert(err); s.Code() {
	case codes.DeadlineExceeded, codes.Canceled: // the second, if the deadline strikes first at the far end
		return &LostError{p.Rank, "does not answer"}
	case codes.Unavailable:
		return &LostError{p.Rank, "is gone: " + s.Message()}
	default:
		return fmt.Errorf("rank %d: %s", p.Rank, s.Message())
	}
}

// Meet has two engines exchange traffic, which the first leads, and returns what each says.
func Meet(ctx context.Context, parties [2]Party, options nettest.Options) (outcomes [2]*railyardv1.MeetResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, options.PairTimeout)
	defer cancel()

	// In the order of rank, or two tests at once could each wait for the other.
	order := []int{0, 1}
	if parties[0].Rank > parties[1].Rank {
		order = []int{1, 0}
	}
	var streams [2]railyardv1.Engine_MeetClient
	var reserved [2]*railyardv1.MeetResponse
	for _, i := range order {
		if streams[i], err = parties[i].Meet(ctx); err == nil {
			_ = streams[i].Send(&railyardv1.MeetRequest{Rank: parties[i].Rank, PeerRank: parties[1-i].Rank}) // Recv gives the error
			reserved[i], err = streams[i].Recv()
		}
		if err != nil {
			return outcomes, parties[i].lost(err)
		}
	}

	id, results := rand.Uint64(), make(chan error)
	for i, p := range parties {
		_ = streams[i].Send(&railyardv1.MeetRequest{Meeting: &railyardv1.Meeting{ // Recv gives the error
			Id: id, Leads: i == 0, Size: uint32(options.Size), Duration: durationpb.New(options.Duration),
			PeerRank: parties[1-i].Rank, PeerAddress: p.PeerAddress, PeerCalls: reserved[1-i].Calls,
		}})
		go func() {
			var err error
			if outcomes[i], err = streams[i].Recv(); err != nil {
				err = p.lost(err)
			} else if outcomes[i].Error != "" {
				err = errors.New(outcomes[i].Error)
			}
			results <- err
		}()
	}
	// One failure calls the meeting off.
	if err = <-results; err != nil {
		_, _ = streams[0].CloseSend(), streams[1].CloseSend()
	}
	return outcomes, cause(err, <-results)
}

// cause makes one error of the two engines', in the order in which they came.
// The first need not be the cause: an engine that finds a bad payload hangs up
// as it reports. One that is lost is the cause, whatever the other saw of it.
func cause(first, second error) error {
	_, firstLost := errors.AsType[*LostError](first)
	_, secondLost := errors.AsType[*LostError](second)
	switch {
	case first == nil || secondLost:
		return second
	case second == nil || firstLost || strings.HasSuffix(second.Error(), errCalledOff.Error()) || strings.Contains(first.Error(), second.Error()):
		return first
	case strings.Contains(second.Error(), first.Error()):
		return second
	}
	return fmt.Errorf("%w; at the other end: %w", first, second)
}
