package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	grpctransport "github.com/Jille/raft-grpc-transport"
	raftpb "github.com/Jille/raft-grpc-transport/proto"
	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

// transport carries raft's messages between the replicas, over the control port.
type transport struct {
	raft.Transport
	raft.WithPreVote
	manager *grpctransport.Manager
	inbox   raftpb.RaftTransportServer // hands a message to this replica's raft
	closed  chan struct{}
	close   func() error

	// group goes with every call. Raft itself would take entries from any leader,
	// even one of another system that holds the same certificates.
	group string
	// lostRecord reports a replica whose record was emptied, and that no leader has filled again.
	lostRecord func() bool
}

const (
	groupHeader = "railyard-replicas-bin"
	callTimeout = 5 * time.Second
	firstEntry  = 1 // the list of replicas, which every new record starts with
)

func newTransport(id identity, dial []grpc.DialOption) *transport {
	t := &transport{
		group:  fmt.Sprintf("system %q, format %d, replicas %s", id.System, id.Format, strings.Join(id.Replicas, ",")),
		closed: make(chan struct{}),
	}
	dial = append(slices.Clip(dial),
		grpc.WithChainUnaryInterceptor(t.interceptCall), grpc.WithChainStreamInterceptor(t.interceptStream))
	t.manager = grpctransport.New(raft.ServerAddress(id.Self), dial)
	t.manager.Register(t)
	t.Transport = t.manager.Transport()
	t.WithPreVote = t.Transport.(raft.WithPreVote)
	t.close = sync.OnceValue(func() error {
		defer close(t.closed)
		return t.manager.Close()
	})
	return t
}

// RegisterService takes the library's service, so that it is reached only through Register's checks.
func (t *transport) RegisterService(_ *grpc.ServiceDesc, service any) {
	t.inbox = service.(raftpb.RaftTransportServer)
}

func (t *transport) interceptCall(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return invoke(t.withHeaders(ctx), method, request, reply, conn, options...)
}

func (t *transport) interceptStream(
	ctx context.Context, description *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return open(t.withHeaders(ctx), description, conn, method, options...)
}

func (t *transport) withHeaders(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, groupHeader, t.group)
}

// AppendEntriesPipeline declines: a pipeline has no deadline, and batches already keep the connection busy.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// voteRequest is a request for a vote or a pre-vote.
type voteRequest interface {
	GetTerm() uint64
	GetLastLogIndex() uint64
}

// admit says why a message from another replica must not reach raft.
func (t *transport) admit(ctx context.Context, request any) error {
	if theirs := strings.Join(metadata.ValueFromIncomingContext(ctx, groupHeader), " "); theirs != t.group {
		return rpc.Errorf(rpc.CodeWrongSystem, "this replica has %s, but the caller has %.300q", t.group, theirs)
	}
	// Raft counts on voters never forgetting. This one's vote could elect a replica that missed an acknowledged join.
	if vote, ok := request.(voteRequest); ok && vote.GetLastLogIndex() > firstEntry && t.lostRecord() {
		return rpc.Errorf(rpc.CodeWrongState, "this replica has lost its record, and votes once a leader has sent it")
	}
	return nil
}
