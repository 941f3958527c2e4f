package security

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"path"
	"slices"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// ServerOptions make a gRPC server demand a certificate and check its role. A nil Identity has no TLS and no roles.
func (id *Identity) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(id.Credentials()),
		grpc.ChainUnaryInterceptor(id.interceptCall),
		grpc.ChainStreamInterceptor(id.interceptStream),
	}
}

func (id *Identity) interceptCall(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	if err := id.authorize(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

func (id *Identity) interceptStream(
	service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler,
) error {
	if err := id.authorize(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return handle(service, stream)
}

func (id *Identity) authorize(ctx context.Context, method string) error {
	cause := id.checkRule(ctx, method)
	if cause == nil {
		return nil
	}
	if id != nil {
		id.log.WithFields(logrus.Fields{"caller": Caller(ctx), "method": method, "cause": cause}).Warn("denied a call")
	}
	return status.Error(codes.PermissionDenied, cause.Error())
}

func (id *Identity) checkRule(ctx context.Context, method string) error {
	allowed, ok := rules[method]
	if !ok {
		return fmt.Errorf("no role may call %s", method)
	}
	if id == nil {
		return nil
	}
	chain := callerChain(ctx)
	role := roleOf(chain)
	if !slices.Contains(allowed, role) {
		return fmt.Errorf("the role %.40q may not call %s; use the certificate of %s", role, path.Base(method), allowed[0])
	}
	// A connection must not outlive the trust in its authority. For those of servers, see serverConn.
	if role != Server && !slices.ContainsFunc(id.current().authorities, chain[len(chain)-1].Equal) {
		return fmt.Errorf("the authority of this connection is no longer trusted; connect with a current %s.crt", role)
	}
	return nil
}

// Caller names the peer of a call for a log, as in "admin at 10.0.0.9:40312". Without TLS it gives the address alone.
func Caller(ctx context.Context) string {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return "this server"
	}
	return describeCaller(roleOf(callerChain(ctx)), p.Addr)
}

func describeCaller(role Role, address net.Addr) string {
	switch role {
	case "":
		return address.String()
	case Admin, Agent, Server:
		return fmt.Sprintf("%s at %s", role, address)
	}
	return fmt.Sprintf("%.40q at %s", role, address)
}

// callerChain returns the caller's verified certificate, followed by its authorities. It is empty without TLS.
func callerChain(ctx context.Context) []*x509.Certificate {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return nil
	}
	info, ok := p.AuthInfo.(credentials.TLSInfo)
	if !ok || len(info.State.VerifiedChains) == 0 {
		return nil
	}
	return info.State.VerifiedChains[0]
}

func roleOf(chain []*x509.Certificate) Role {
	if len(chain) == 0 {
		return ""
	}
	return Role(chain[0].Subject.CommonName)
}
