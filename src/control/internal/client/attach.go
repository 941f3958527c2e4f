package client

import (
	"context"
	"net/netip"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/railyard-hpc/railyard/src/control/internal/agent/attach"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

// stockAgentVersion is the DAOS release whose attach call we speak. A stock server refuses this call without a
// version, and accepts an agent within two minor releases of its own.
const stockAgentVersion = "2.8.0"

// Attach asks, as an agent, what a client needs. Without allRanks, only the ranks on the replicas are listed.
func (s System) Attach(ctx context.Context, allRanks bool) (attach.Info, error) {
	ctx = metadata.AppendToOutgoingContext(ctx, "x-daos-component", "agent", "x-daos-version", stockAgentVersion)
	request := &mgmtpb.GetAttachInfoReq{Sys: s.Name, AllRanks: allRanks}
	ask := func(ctx context.Context, conn grpc.ClientConnInterface) (attach.Info, error) {
		var server peer.Peer
		reply, err := mgmtpb.NewMgmtSvcClient(conn).GetAttachInfo(ctx, request, grpc.Peer(&server))
		if err != nil {
			return attach.Info{}, err
		}
		info := rpc.AttachInfoFromProto(reply)
		if from, err := netip.ParseAddrPort(server.Addr.String()); err == nil {
			info.From = from.Addr().Unmap().WithZone("")
		}
		return info, nil
	}
	info, _, err := First(ctx, s.Client, s.Hosts, ask)
	return info, err
}
