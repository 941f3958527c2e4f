package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	transport "github.com/Jille/raft-grpc-transport"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// link carries raft between the replicas, over the control port.
type link struct {
	raft.Transport
	raft.WithPreVote
	manager *transport.Manager

	// group goes with every call. Raft itself would take entries from any leader,
	// even one of another system that holds the same certificates.
	group string
	// forgetful reports a replica whose record was emptied, and that no leader has filled again.
	forgetful func() bool
}

const (
	groupHeader = "railyard-replicas-bin"
	callTimeout = 5 * time.Second
	firstEntry  = 1 // the list of replicas, which every new record starts with
)

func newLink(id identity, dial []grpc.DialOption) *link {
	l := &link{group: fmt.Sprintf("system %q, format %d, replicas %s", id.System, id.Format, strings.Join(id.Replicas, ","))}
	l.manager = transport.New(raft.ServerAddress(id.Self), append(slices.Clip(dial),
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			return call(metadata.AppendToOutgoingContext(ctx, groupHeader, l.group), method, req, reply, conn, opts...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			return open(metadata.AppendToOutgoingContext(ctx, groupHeader, l.group), desc, conn, method, opts...)
		})))
	l.Transport = l.manager.Transport()
	l.WithPreVote = l.Transport.(raft.WithPreVote)
	return l
}

// AppendEntriesPipeline declines: a pipeline has no deadline, and batches already keep the link busy.
func (*link) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// ballot is a request for a vote or a pre-vote.
type ballot interface {
	GetTerm() uint64
	GetLastLogIndex() uint64
}

// guard runs the handler of a call from another replica, if it may run. A stream has no request.
func (l *link) guard(ctx context.Context, request any, handle func() error) (err error) {
	if theirs := strings.Join(metadata.ValueFromIncomingContext(ctx, groupHeader), " "); theirs != l.group {
		return status.Errorf(codes.FailedPrecondition, "this replica has %s, but the caller has %.300q: give all replicas the same name and mgmt_svc_replicas", l.group, theirs)
	}
	// Raft counts on voters never forgetting. This one's vote could elect a replica that missed an acknowledged join.
	if vote, ok := request.(ballot); ok && vote.GetLastLogIndex() > firstEntry && l.forgetful() {
		return status.Error(codes.FailedPrecondition, "this replica has lost its record, and votes again once a leader has sent it")
	}
	defer func() {
		if cause := recover(); cause != nil { // the transport library panics on a message that lacks a part
			err = status.Errorf(codes.InvalidArgument, "not a whole raft message: %v", cause)
		}
	}()
	return handle()
}

func (l *link) register(server grpc.ServiceRegistrar) { l.manager.Register(checked{server, l}) }

// checked registers services so that guard runs after the server's own interceptors and before each handler.
type checked struct {
	grpc.ServiceRegistrar
	*link
}

func (c checked) RegisterService(original *grpc.ServiceDesc, impl any) {
	desc := *original
	desc.Methods, desc.Streams = slices.Clone(desc.Methods), slices.Clone(desc.Streams)
	for i, method := range original.Methods {
		desc.Methods[i].Handler = func(srv any, ctx context.Context, decode func(any) error, outer grpc.UnaryServerInterceptor) (any, error) {
			return method.Handler(srv, ctx, decode, func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
				guarded := func(ctx context.Context, req any) (reply any, err error) {
					err = c.guard(ctx, req, func() error {
						reply, err = handle(ctx, req)
						return err
					})
					return reply, err
				}
				if outer == nil {
					return guarded(ctx, req)
				}
				return outer(ctx, req, info, guarded)
			})
		}
	}
	for i, stream := range original.Streams {
		desc.Streams[i].Handler = func(srv any, s grpc.ServerStream) error {
			return c.guard(s.Context(), nil, func() error { return stream.Handler(srv, s) })
		}
	}
	c.ServiceRegistrar.RegisterService(&desc, impl)
}

// raftLogger sends raft's log to the debug level. It repeats each failed call every
// second, while what an administrator needs is reported once, by those who use the store.
func raftLogger(log *logrus.Entry) hclog.Logger {
	if !log.Logger.IsLevelEnabled(logrus.DebugLevel) {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Info, DisableTime: true, Output: debugWriter{log}})
}

type debugWriter struct{ log *logrus.Entry }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}
