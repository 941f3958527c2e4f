package client

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/provider"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

// Scan lists the providers and interfaces of each host. Stock DAOS's servers answer too.
// The error is for a provider's name that is mistyped; the errors of hosts are in the Set.
func (c *Client) Scan(
	ctx context.Context, hosts []string, request answer.ScanRequest,
) (answer.Set[answer.Scan], error) {
	var err error
	if request.Provider, err = canonicalProvider(request.Provider); err != nil {
		return answer.Set[answer.Scan]{}, err
	}
	ask := func(ctx context.Context, conn grpc.ClientConnInterface) (answer.Scan, proto.Message, error) {
		scan, err := scanHost(ctx, conn, request)
		scan.Normalize()
		return scan, rpc.ScanToProto(scan), err
	}
	return gather(ctx, c, hosts, ask), nil
}

// canonicalProvider resolves an alias, since stock servers know none.
// They do know providers that we cannot run, which pass as written.
func canonicalProvider(name string) (string, error) {
	providers, bad := provider.ParseFilter(name)
	switch {
	case name == "":
		return "", nil
	case bad != nil && bad.Code == provider.CodeUnknown:
		return "", *bad
	case bad != nil:
		return name, nil
	case len(providers) > 1:
		return answer.AllProviders, nil
	}
	return providers[0].Name, nil
}

// scanHost works around stock DAOS, which lists ucx+all but cannot be asked for it: it answers with a plain
// error, where Railyard would send a finding. Such a host is asked for all providers, and filtered here.
func scanHost(ctx context.Context, conn grpc.ClientConnInterface, request answer.ScanRequest) (answer.Scan, error) {
	service := ctl.NewCtlSvcClient(conn)
	reply, err := service.NetworkScan(ctx, rpc.ScanRequestToProto(request))
	wanted := request.Provider
	unexplained := rpc.CodeOf(err) == rpc.CodeUnknown || err == nil && len(reply.GetInterfaces()) == 0
	if wanted == "" || wanted == answer.AllProviders || !unexplained {
		return rpc.ScanFromProto(reply), err
	}
	request.Provider = answer.AllProviders
	if reply, err = service.NetworkScan(ctx, rpc.ScanRequestToProto(request)); err != nil {
		return answer.Scan{}, err
	}
	scan := rpc.ScanFromProto(reply)
	scan.Offers = slices.DeleteFunc(scan.Offers, func(o answer.Offer) bool { return o.Provider != wanted })
	if len(scan.Offers) == 0 {
		return answer.Scan{}, fmt.Errorf("no interface offers %s; -p all lists what the host has", wanted)
	}
	return scan, nil
}
