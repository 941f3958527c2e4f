package member

import (
	"context"

	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// Members is Query in stock DAOS's form, for the network test's coordinator.
func (m *Member) Members(ctx context.Context, ranks, hosts string) (*mgmtpb.SystemQueryResp, error) {
	return forward(ctx, m, pb.ReplicaClient.Query, &mgmtpb.SystemQueryReq{Ranks: ranks, Hosts: hosts})
}
