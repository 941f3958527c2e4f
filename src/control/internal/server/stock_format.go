package server

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
)

const (
	stockTimeout   = 5 * time.Minute // of a query by stock dmg, over all its tries
	stockAllStates = 0xFFFF
	// firstTry is the age up to which a query counts as stock dmg's first try.
	firstTry = 250 * time.Millisecond
)

// deferStockQuery lets stock dmg's `storage format` and `system erase` reach the server, which then says that it
// has no storage.
//
// Those commands begin with the same call as `system query`. If it succeeds, they send nothing more, and advise
// the admin to stop and erase the system. The one difference is that `system query` tries again when told to.
// So a first try is held until it is too old to be one, and is then told to try again.
func deferStockQuery(
	ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	query, isQuery := request.(*mgmtpb.SystemQueryReq)
	if !isQuery || !mayPrecedeFormat(ctx, query) {
		return handle(ctx, request)
	}
	deadline, _ := ctx.Deadline()
	age := stockTimeout - time.Until(deadline)
	reply, err := handle(ctx, request)
	if err != nil || age < 0 || age > firstTry {
		return reply, err
	}
	// Stock dmg asks several servers, and heeds only the last error. That of a dead server would end the query.
	if slices.ContainsFunc(reply.(*mgmtpb.SystemQueryResp).GetMembers(), (*mgmtpb.SystemMember).GetServerDown) {
		return reply, nil
	}
	time.Sleep(firstTry)
	return nil, rpc.StockTryAgain()
}

// mayPrecedeFormat reports whether stock dmg asks for all ranks.
func mayPrecedeFormat(ctx context.Context, query *mgmtpb.SystemQueryReq) bool {
	isStock := len(metadata.ValueFromIncomingContext(ctx, "x-daos-component")) > 0
	return isStock && query.GetStateMask() == stockAllStates && query.GetRanks() == "" && query.GetHosts() == ""
}
