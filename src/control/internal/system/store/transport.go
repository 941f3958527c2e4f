package store

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	grpctransport "github.com/Jille/raft-grpc-transport"
	raftpb "github.com/Jille/raft-grpc-transport/proto"
	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
)

// transport carries raft's messages between the replicas, over the control port.
type transport struct {
	raft.Transport
	store   *Store
	manager *grpctransport.Manager
	inbox   raftpb.RaftTransportServer // hands a message to this replica's raft
	ready   chan struct{}              // closed once the store has its raft
	alive   context.Context            // ends when the transport is closed
	end     context.CancelFunc
}

// The headers of every message. Raft itself would take entries from any leader, and merge two records into one.
const (
	systemHeader = "railyard-system"
	configHeader = "railyard-config-index"
)

const callTimeout = 5 * time.Second

func newTransport(store *Store, dial []grpc.DialOption) *transport {
	t := &transport{store: store, ready: make(chan struct{})}
	t.alive, t.end = context.WithCancel(context.Background())
	dial = append(slices.Clip(dial),
		grpc.WithChainUnaryInterceptor(t.interceptCall), grpc.WithChainStreamInterceptor(t.interceptStream))
	t.manager = grpctransport.New(raft.ServerAddress(store.opened.Self), dial)
	t.manager.Register(t)
	t.Transport = t.manager.Transport()
	return t
}

func (t *transport) close() error {
	defer t.end()
	return t.manager.Close()
}

// RegisterService takes the library's service, so that it is reached only through Register's checks.
func (t *transport) RegisterService(_ *grpc.ServiceDesc, service any) {
	t.inbox = service.(raftpb.RaftTransportServer)
}

func (t *transport) interceptCall(
	_ context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	ctx, cancel := context.WithTimeout(t.alive, callTimeout)
	defer cancel()
	// Raft doubles its delay after each failure, up to 10 s. Waiting here finds a replica as soon as it is back.
	return invoke(t.withHeaders(ctx), method, request, reply, conn, append(options, grpc.WaitForReady(true))...)
}

func (t *transport) interceptStream(
	_ context.Context, description *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return open(t.withHeaders(t.alive), description, conn, method, options...)
}

// system tells this record from every other, also from what it was before `ms recover`.
func (t *transport) system() string {
	return fmt.Sprintf("%s/%d", t.store.opened.SystemID, t.store.opened.Recovery)
}

func (t *transport) withHeaders(ctx context.Context) context.Context {
	config := strconv.FormatUint(t.store.Epoch().Config, 10)
	return metadata.AppendToOutgoingContext(ctx, systemHeader, t.system(), configHeader, config)
}

// errBehind keeps a replica that is still copying the record out of elections. Raft counts on voters
// never forgetting, and this one's vote could elect a replica that missed an acknowledged join.
var errBehind = rpc.Errorf(rpc.CodeWrongState, "this replica takes part in elections once it has the whole record")

// admit says why a message from another replica must not reach raft.
func (t *transport) admit(ctx context.Context, request any) error {
	header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), " ") }
	if theirs := header(systemHeader); theirs != t.system() {
		return rpc.Errorf(rpc.CodeWrongSystem, "this replica is of the system %s, the caller of %.80q", t.system(), theirs)
	}
	config, _ := strconv.ParseUint(header(configHeader), 10, 64)
	if t.store.Outdated(state.Epoch{Recovery: t.store.opened.Recovery, Config: config}, false) {
		return rpc.Errorf(rpc.CodeWrongState, "this replica's record is an old copy")
	}
	switch request.(type) {
	case *raftpb.RequestVoteRequest, *raftpb.RequestPreVoteRequest:
		if t.store.Behind() {
			return errBehind
		}
	}
	return nil
}

// send makes a call at the replica's present address. It drops an answer from any other replica,
// as comes when two have swapped their addresses, because raft would count that one twice.
func (t *transport) send(id raft.ServerID, reply raft.WithRPCHeader, call func(raft.ServerAddress) error) error {
	<-t.ready
	address := t.store.Address(string(id))
	if err := call(raft.ServerAddress(address)); err != nil {
		return err
	}
	if answered := raft.ServerID(reply.GetRPCHeader().ID); answered != id {
		return fmt.Errorf("the replica at %s is %q, not %q", address, answered, id)
	}
	return nil
}

func (t *transport) AppendEntries(
	id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse,
) error {
	return t.send(id, reply, func(to raft.ServerAddress) error {
		return t.Transport.AppendEntries(id, to, request, reply)
	})
}

func (t *transport) RequestVote(
	id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, reply *raft.RequestVoteResponse,
) error {
	return t.send(id, reply, func(to raft.ServerAddress) error {
		if t.store.Behind() {
			return errBehind
		}
		return t.Transport.RequestVote(id, to, request, reply)
	})
}

func (t *transport) RequestPreVote(
	id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, reply *raft.RequestPreVoteResponse,
) error {
	return t.send(id, reply, func(to raft.ServerAddress) error {
		if t.store.Behind() {
			return errBehind
		}
		return t.Transport.(raft.WithPreVote).RequestPreVote(id, to, request, reply)
	})
}

// InstallSnapshot and TimeoutNow do not go through send: raft's replies to them do not say who answers.
// Both follow an AppendEntries that the same address has just answered.
func (t *transport) InstallSnapshot(
	id raft.ServerID, _ raft.ServerAddress,
	request *raft.InstallSnapshotRequest, reply *raft.InstallSnapshotResponse, data io.Reader,
) error {
	return t.Transport.InstallSnapshot(id, raft.ServerAddress(t.store.Address(string(id))), request, reply, data)
}

func (t *transport) TimeoutNow(
	id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, reply *raft.TimeoutNowResponse,
) error {
	return t.Transport.TimeoutNow(id, raft.ServerAddress(t.store.Address(string(id))), request, reply)
}

// AppendEntriesPipeline declines: a pipeline has no deadline, and batches already keep the connection busy.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}
