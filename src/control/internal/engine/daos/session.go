package daos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/engine/supervisor"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
	"github.com/railyard-hpc/railyard/src/proto/drpc"
)

const (
	defaultCallTimeout = 30 * time.Second
	// An engine that exits closes its socket first. This is the time for its exit status to come in,
	// which is the better reason.
	exitDelay = 2 * time.Second
)

// session is the server's side of dRPC for one run of an engine.
//
// The engine calls NotifyReady with its address. Once the system's record has that, the session calls SetRank and
// SetUp, and the engine is ready. From then on the session keeps the engine's group up to date (group.go).
type session struct {
	Engine
	listener     net.Listener
	awaitsLeader atomic.Bool
}

// hello is an engine's NotifyReady, and the framing that it came in.
type hello struct {
	*drpc.NotifyReady
	framing framing
}

func (s *session) NotReady() string {
	if s.awaitsLeader.Load() {
		return "the system's leader did not record its address"
	}
	return "it did not get ready over dRPC"
}

func (s *session) Close() {
	s.listener.Close()
	s.cleanUp()
}

func (s *session) Serve(outer context.Context, ready func(supervisor.Address)) error {
	tasks, ctx := errgroup.WithContext(outer)
	defer context.AfterFunc(ctx, func() { s.listener.Close() })()
	hellos := make(chan hello, 1)
	tasks.Go(func() error {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return err
			}
			tasks.Go(func() error { return s.answer(ctx, conn, hellos) })
		}
	})
	tasks.Go(func() error {
		select {
		case h := <-hellos:
			return s.drive(ctx, h, ready)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	err := tasks.Wait()
	select {
	case <-outer.Done():
	case <-time.After(exitDelay):
	}
	return err
}

// answer serves the calls of one connection.
func (s *session) answer(ctx context.Context, conn net.Conn, hellos chan<- hello) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for {
		var call drpc.Call
		framing, err := readMessage(conn, &call)
		if _, hungUp := errors.AsType[*net.OpError](err); hungUp || errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("it does not speak dRPC: %w", err)
		}
		response := &drpc.Response{Sequence: call.Sequence}
		var notice *drpc.NotifyReady
		switch call.Method {
		case drpc.Method_NOTIFY_READY:
			if notice, err = s.parseNotifyReady(call.Body); err != nil {
				return err
			}
		case drpc.Method_CLUSTER_EVENT:
			s.logEvent(call.Body)
		default: // the others concern pools
			response.Status = drpc.Status_UNKNOWN_METHOD
		}
		_ = writeMessage(conn, framing, response) // the sender of an event does not wait for this
		if notice != nil {
			select {
			case hellos <- hello{notice, framing}:
			default: // only the first counts
			}
		}
	}
}

func (s *session) parseNotifyReady(body []byte) (*drpc.NotifyReady, error) {
	notice := &drpc.NotifyReady{}
	if err := proto.Unmarshal(body, notice); err != nil {
		return nil, fmt.Errorf("its NotifyReady cannot be read: %w", err)
	}
	if notice.Uri == "" || notice.Incarnation == 0 || filepath.Dir(notice.Socket) != s.SocketDir {
		return nil, errors.New("its NotifyReady lacks a URI, an incarnation, or a socket in the folder that it was given")
	}
	return notice, supervisor.CheckURI(notice.Uri)
}

// logEvent passes on what the engine has noticed, such as a rank that no longer answers over the fabric.
func (s *session) logEvent(body []byte) {
	var message drpc.ClusterEvent
	if proto.Unmarshal(body, &message) == nil {
		event := message.GetEvent()
		s.Log.WithFields(logrus.Fields{"event": event.GetId(), "about_rank": event.GetRank()}).
			Warnf("daos_engine reports: %.300s", text.Printable(s.Redact(event.GetText())))
	}
}

// drive sets the engine up, and returns only if it fails or hangs.
func (s *session) drive(ctx context.Context, h hello, ready func(supervisor.Address)) error {
	engine := client{socket: h.Socket, framing: h.framing, timeout: cmp.Or(s.CallTimeout, defaultCallTimeout)}
	address := supervisor.Address{URI: h.Uri, RunNumber: h.Incarnation}
	s.awaitsLeader.Store(true)
	s.Announce(address)

	// An engine kills itself if it hears of a group that lacks it and is newer than the version of its SetRank.
	// So that has to be a version that has it.
	joined, err := s.awaitGroup(ctx, h.Incarnation)
	if err != nil {
		return err
	}
	s.awaitsLeader.Store(false)
	setRank := &drpc.SetRank{Rank: uint32(s.Rank), GroupVersion: joined.Version}
	if err := engine.call(ctx, drpc.Method_SET_RANK, setRank); err != nil {
		return err
	}
	if err := engine.call(ctx, drpc.Method_SET_UP, nil); err != nil {
		return err
	}
	ready(address)
	return s.followGroup(ctx, engine, h.Incarnation, joined)
}
