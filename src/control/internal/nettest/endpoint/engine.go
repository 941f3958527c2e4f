// Package endpoint is the built-in engine: a fabric endpoint that exchanges test
// traffic with the peers that its server names.
package endpoint

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/nettest"
	railyardv1 "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

const (
	// idleTidying clears away what strangers left, for some microseconds a time.
	idleTidying = 2 * time.Second
	// replyTime is kept back from a call's deadline, to say what went wrong.
	replyTime = 500 * time.Millisecond
)

var (
	errSilence   = errors.New("no answer over the fabric")
	errCalledOff = errors.New("called off")
)

type engine struct {
	railyardv1.UnimplementedEngineServer
	description *railyardv1.DescribeResponse
	memory      []byte
	free        chan transport // holds the transport while nobody uses it
	calls       calls          // belongs to whoever has the transport
	lost        chan error
}

// Run opens the provider that the environment names, and serves on
// RAILYARD_SOCKET until ctx ends or the provider is lost.
func Run(ctx context.Context) error {
	// Outside Go's heap, as devices write to it. Only pages in use cost memory.
	memory, err := unix.Mmap(-1, 0, memorySize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("allocate message buffers: %w", err)
	}
	t, uri, err := open(memory)
	if err != nil {
		return err
	}
	e := &engine{description: &railyardv1.DescribeResponse{Uri: uri}, memory: memory, calls: calls{}, free: make(chan transport, 1), lost: make(chan error, 1)}
	e.description.FullAddress, e.description.NetAddress = t.Addresses()
	e.free <- t

	socket := os.Getenv("RAILYARD_SOCKET")
	_ = os.Remove(socket) // left by an engine that was killed
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return fmt.Errorf("serve on RAILYARD_SOCKET: %w", err)
	}
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	railyardv1.RegisterEngineServer(server, e)
	defer func() {
		server.Stop()
		e.ifFree(transport.Close)
	}()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	address := e.description.NetAddress
	if os.Getenv("RAILYARD_NET_ONLY") == "false" {
		address = e.description.FullAddress
	}
	ready := fmt.Sprintf("URI=%s\nADDRESS=%s\nREADY=1", uri, base64.StdEncoding.EncodeToString(address))
	if _, err := daemon.SdNotify(false, ready); err != nil {
		return fmt.Errorf("tell the server: %w", err)
	}

	for tick := time.Tick(idleTidying); ; {
		select {
		case <-tick:
			e.ifFree(transport.Tidy)
		case err := <-e.lost:
			return err
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

func (e *engine) ifFree(use func(transport)) {
	select {
	case t := <-e.free:
		use(t)
		e.free <- t
	default:
	}
}

func (e *engine) Describe(context.Context, *railyardv1.DescribeRequest) (*railyardv1.DescribeResponse, error) {
	return e.description, nil
}

func (e *engine) Meet(stream railyardv1.Engine_MeetServer) error {
	deadline, ok := stream.Context().Deadline()
	if !ok || time.Until(deadline) > nettest.MaxPairTimeout {
		return status.Errorf(codes.InvalidArgument, "a meeting needs a deadline within %v", nettest.MaxPairTimeout)
	}
	ctx, cancel := context.WithDeadlineCause(stream.Context(), deadline.Add(-replyTime), errSilence)
	defer cancel()
	reserve, err := stream.Recv()
	if err != nil {
		return err
	}
	var t transport
	select {
	case t = <-e.free:
	case <-ctx.Done():
		return status.Error(codes.ResourceExhausted, "the engine is busy with another test")
	}
	meeting, err := awaitMeeting(stream, e.calls[reserve.PeerRank])
	if err != nil {
		e.free <- t
		return err
	}

	err = e.hold(ctx, stream, t, meeting)
	if lost := t.Disconnect(); lost != nil {
		e.lost <- lost // the supervisor starts a new engine, and publishes its address
	} else {
		e.free <- t
	}
	return err
}

func awaitMeeting(stream railyardv1.Engine_MeetServer, earlier *railyardv1.Calls) (*railyardv1.Meeting, error) {
	if err := stream.Send(&railyardv1.MeetResponse{Calls: earlier}); err != nil {
		return nil, err
	}
	request, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	m := request.GetMeeting()
	if m.GetSize() < 1 || m.GetSize() > nettest.MaxSize || len(m.GetPeerAddress()) == 0 {
		return nil, status.Errorf(codes.InvalidArgument, "a meeting needs a peer, and a size between 1 and %d bytes", nettest.MaxSize)
	}
	return m, nil
}

// hold runs a meeting, reports it, and stays until the server closes the stream.
func (e *engine) hold(ctx context.Context, stream railyardv1.Engine_MeetServer, t transport, m *railyardv1.Meeting) error {
	ctx, callOff := context.WithCancelCause(ctx)
	go func() {
		_, _ = stream.Recv()
		callOff(errCalledOff)
	}()

	outcome, err := e.converse(ctx, t, m)
	if err != nil {
		return stream.Send(&railyardv1.MeetResponse{Error: err.Error()})
	}
	if err := stream.Send(outcome); err != nil {
		return err
	}
	for tick := time.Tick(time.Millisecond); ; {
		select {
		case <-tick:
			t.Tidy() // the peer may need our last message again
		case <-ctx.Done():
			return nil
		}
	}
}

func (e *engine) converse(ctx context.Context, t transport, m *railyardv1.Meeting) (*railyardv1.MeetResponse, error) {
	d := newDialogue(t, e.memory, m.Id, int(m.Size))
	counters := func() sentPackets {
		return readSentPackets(os.DirFS("/sys/class/infiniband"), os.Getenv("UCX_NET_DEVICES"))
	}
	e.calls.add(m, e.description, func() bool {
		if ctx.Err() != nil {
			return false
		}
		t.Skip(m.PeerAddress)
		return true
	})
	before := counters()
	if err := t.Connect(ctx, m.PeerAddress, m.Id, m.Leads); err != nil {
		return nil, err
	}
	if !m.Leads {
		return new(railyardv1.MeetResponse), d.follow(ctx)
	}
	measured, err := d.lead(ctx, m.Duration.AsDuration())
	if err != nil {
		return nil, err
	}
	return &railyardv1.MeetResponse{
		LatencyUs:    float64(measured.latency) / float64(time.Microsecond),
		BandwidthMbS: measured.bytesPerSecond / 1e6,
		Transports:   carriers(t.Transports(), before, counters(), d.fewestPackets()),
	}, nil
}
