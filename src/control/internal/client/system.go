package client

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/system/state"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// System makes calls about a whole system. Any of its servers answers them, by asking the leader.
type System struct {
	*Client
	Name  string
	Hosts []string
}

// askAny puts a question that changes nothing to the first host that can answer it.
func askAny[Request, Reply any](
	ctx context.Context, s System,
	call func(mgmtpb.MgmtSvcClient, context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (reply Reply, host string, err error) {
	return First(ctx, s.Client, s.Hosts, func(ctx context.Context, conn grpc.ClientConnInterface) (Reply, error) {
		return call(mgmtpb.NewMgmtSvcClient(conn), ctx, request)
	})
}

// Query lists members.
func (s System) Query(ctx context.Context, query state.Query) (state.QueryResult, error) {
	reply, _, err := askAny(ctx, s, mgmtpb.MgmtSvcClient.SystemQuery, rpc.QueryToProto(s.Name, query))
	return rpc.QueryResultFromProto(reply), err
}

// Replicas says who holds the record and who leads.
func (s System) Replicas(ctx context.Context) (state.ReplicaSet, error) {
	reply, _, err := askAny(ctx, s, mgmtpb.MgmtSvcClient.LeaderQuery, &mgmtpb.LeaderQueryReq{Sys: s.Name})
	return rpc.ReplicaSetFromProto(reply), err
}

// Version is that of the leading server.
func (s System) Version(ctx context.Context) (string, error) {
	reply, _, err := askAny(ctx, s, mgmtpb.MgmtSvcClient.GetAttachInfo, &mgmtpb.GetAttachInfoReq{Sys: s.Name})
	return rpc.VersionFromProto(reply.GetBuildInfo()), err
}

// Act does something to ranks, and waits up to wait for the outcome.
func (s System) Act(ctx context.Context, action state.Action, wait time.Duration) (state.ActionResult, error) {
	var reply *mgmtpb.SystemResults
	err := s.change(ctx, wait, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		switch service := mgmtpb.NewMgmtSvcClient(conn); action.Kind {
		case state.KindStart:
			reply, err = service.SystemStart(ctx, rpc.StartToProto(s.Name, action))
		case state.KindStop:
			reply, err = service.SystemStop(ctx, rpc.StopToProto(s.Name, action))
		case state.KindRemove:
			reply, err = pb.NewSystemClient(conn).Remove(ctx, rpc.ActionToProto(s.Name, action, state.Caller{}))
		default:
			reply, err = service.SystemExclude(ctx, rpc.ExcludeToProto(s.Name, action))
		}
		return err
	})
	return rpc.ActionResultFromProto(reply), err
}

// Adopt lets the servers of another system on the given hosts join this one, or all that wait to.
func (s System) Adopt(ctx context.Context, hosts string, wait time.Duration) (state.Adoption, error) {
	var reply *pb.AdoptResponse
	err := s.change(ctx, wait, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		reply, err = pb.NewSystemClient(conn).Adopt(ctx, rpc.AdoptToProto(s.Name, hosts, state.Caller{}))
		return err
	})
	return rpc.AdoptionFromProto(reply), err
}

// ChangeReplicas adds or removes a replica, and gives the replicas after that.
func (s System) ChangeReplicas(
	ctx context.Context, change state.ReplicaChange, wait time.Duration,
) (state.ReplicaSet, error) {
	var reply *mgmtpb.LeaderQueryResp
	err := s.change(ctx, wait, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		reply, err = pb.NewSystemClient(conn).ChangeReplicas(ctx, rpc.ReplicaChangeToProto(s.Name, change, state.Caller{}))
		return err
	})
	return rpc.ReplicaSetFromProto(reply), err
}

// Reach finds a host that is in touch with the leader.
func (s System) Reach(ctx context.Context) (host string, err error) {
	// A query for joined ranks would wait for their servers.
	probe := rpc.QueryToProto(s.Name, state.Query{Selection: state.Selection{Ranks: "0"}, StateMask: state.Stopped.Mask()})
	_, host, err = askAny(ctx, s, mgmtpb.MgmtSvcClient.SystemQuery, probe)
	return host, err
}

// change makes a call that changes the system, through one host only.
func (s System) change(
	ctx context.Context, wait time.Duration, call func(context.Context, grpc.ClientConnInterface) error,
) error {
	host, err := s.Reach(ctx)
	if err != nil {
		return err
	}
	patient := *s.Client
	patient.Timeout = wait
	err = patient.Call(ctx, host, call)
	if rpc.Temporary(err) || rpc.CodeOf(err) == rpc.CodeCanceled {
		return state.OutcomeUnknown(host + ": " + err.Error())
	}
	return err
}
