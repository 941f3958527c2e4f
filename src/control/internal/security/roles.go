package security

import (
	"context"
	"path"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// Role is the common name of a certificate.
type Role string

// DAOS's roles.
const (
	Admin  Role = "admin"
	Agent  Role = "agent"
	Server Role = "server"
)

// rules says who may call what. A method without a rule is denied.
var rules = map[string][]Role{
	"/grpc.health.v1.Health/Check": {Admin, Agent, Server},
	"/grpc.health.v1.Health/List":  {Admin, Agent, Server},
	"/grpc.health.v1.Health/Watch": {Admin, Agent, Server},

	"/ctl.CtlSvc/NetworkScan":       {Admin},
	"/railyard.v1.Network/Plan":     {Admin},
	"/railyard.v1.Network/Check":    {Admin},
	"/railyard.v1.Network/Snapshot": {Admin},

	"/railyard.v1.Traffic/Test":         {Admin},
	"/railyard.v1.TrafficPeer/Meet":     {Server},
	"/railyard.v1.TrafficPeer/Describe": {Server},

	"/mgmt.MgmtSvc/SystemQuery":   {Admin},
	"/mgmt.MgmtSvc/SystemStart":   {Admin},
	"/mgmt.MgmtSvc/SystemStop":    {Admin},
	"/mgmt.MgmtSvc/SystemExclude": {Admin},
	"/mgmt.MgmtSvc/LeaderQuery":   {Admin},
	"/mgmt.MgmtSvc/GetAttachInfo": {Admin, Agent},

	"/railyard.v1.Replica/FindLeader": {Server},
	"/railyard.v1.Replica/Join":       {Server},
	"/railyard.v1.Replica/Query":      {Server},
	"/railyard.v1.Replica/Start":      {Server},
	"/railyard.v1.Replica/Stop":       {Server},
	"/railyard.v1.Replica/Exclude":    {Server},
	"/railyard.v1.Replica/AttachInfo": {Server},

	"/RaftTransport/AppendEntriesPipeline": {Server},
	"/RaftTransport/AppendEntries":         {Server},
	"/RaftTransport/RequestVote":           {Server},
	"/RaftTransport/RequestPreVote":        {Server},
	"/RaftTransport/TimeoutNow":            {Server},
	"/RaftTransport/InstallSnapshot":       {Server},
}

// ServerOptions make a gRPC server demand a certificate and check its role. A nil Identity has no TLS and no roles.
func (id *Identity) ServerOptions() []grpc.ServerOption {
	creds := insecure.NewCredentials()
	if id != nil {
		creds = credentials.NewTLS(id.ServerTLS())
	}
	return []grpc.ServerOption{
		grpc.Creds(creds),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := id.authorize(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if err := id.authorize(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return handle(service, stream)
		}),
	}
}

// DialOption secures a lasting connection to another server.
func (id *Identity) DialOption() grpc.DialOption {
	if id == nil {
		return grpc.WithTransportCredentials(insecure.NewCredentials())
	}
	return grpc.WithTransportCredentials(credentials.NewTLS(id.ClientTLS()))
}

func (id *Identity) authorize(ctx context.Context, method string) error {
	allowed, ok := rules[method]
	if !ok {
		return status.Errorf(codes.PermissionDenied, "no role may call %s", method)
	}
	if id == nil {
		return nil
	}
	if role := callerRole(ctx); !slices.Contains(allowed, role) {
		return status.Errorf(codes.PermissionDenied, "the role %.40q may not call %s; use the certificate of %s", role, path.Base(method), allowed[0])
	}
	return nil
}

func callerRole(ctx context.Context) Role {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			return Role(info.State.VerifiedChains[0][0].Subject.CommonName)
		}
	}
	return ""
}
