package store

import (
	"context"

	raftpb "github.com/Jille/raft-grpc-transport/proto"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

// Register adds the service through which the other replicas reach this one.
// Current gives the open store, or nil while this server is no replica.
func Register(server grpc.ServiceRegistrar, current func(context.Context) *Store) {
	raftpb.RegisterRaftTransportServer(server, service{current: current})
}

// service checks each of raft's messages and then hands it to the transport library.
type service struct {
	raftpb.UnimplementedRaftTransportServer
	current func(context.Context) *Store
}

type inbox = raftpb.RaftTransportServer

func deliver[Request, Reply any](
	ctx context.Context, s service, handle func(inbox, context.Context, Request) (*Reply, error), request Request,
) (reply *Reply, err error) {
	store := s.current(ctx)
	if store == nil {
		return nil, rpc.Errorf(rpc.CodeUnavailable, "this server holds no record")
	}
	if err := store.transport.admit(ctx, request); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil { // the library panics on a message that lacks a part
			err = rpc.Errorf(rpc.CodeInvalid, "not a whole raft message: %v", cause)
		}
	}()
	return handle(store.transport.inbox, ctx, request)
}

func (s service) AppendEntries(
	ctx context.Context, request *raftpb.AppendEntriesRequest,
) (*raftpb.AppendEntriesResponse, error) {
	return deliver(ctx, s, inbox.AppendEntries, request)
}

func (s service) RequestVote(
	ctx context.Context, request *raftpb.RequestVoteRequest,
) (*raftpb.RequestVoteResponse, error) {
	return deliver(ctx, s, inbox.RequestVote, request)
}

func (s service) RequestPreVote(
	ctx context.Context, request *raftpb.RequestPreVoteRequest,
) (*raftpb.RequestPreVoteResponse, error) {
	return deliver(ctx, s, inbox.RequestPreVote, request)
}

func (s service) TimeoutNow(
	ctx context.Context, request *raftpb.TimeoutNowRequest,
) (*raftpb.TimeoutNowResponse, error) {
	return deliver(ctx, s, inbox.TimeoutNow, request)
}

type snapshotStream = raftpb.RaftTransport_InstallSnapshotServer

func (s service) InstallSnapshot(stream snapshotStream) error {
	install := func(to inbox, _ context.Context, stream snapshotStream) (*struct{}, error) {
		return nil, to.InstallSnapshot(stream)
	}
	_, err := deliver(stream.Context(), s, install, stream)
	return err
}
