package server

import (
	"strings"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

// codeNoStorage is a command of stock dmg that needs disks or pools.
const codeNoStorage finding.Code = "no-storage"

// answerUnknown handles the calls that the server does not have.
func answerUnknown(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if !strings.HasPrefix(method, "/ctl.CtlSvc/") && !strings.HasPrefix(method, "/mgmt.MgmtSvc/") {
		return rpc.Errorf(rpc.CodeUnimplemented, "this server does not have the call %.200s", method)
	}
	return rpc.Fault(finding.New(finding.Error, codeNoStorage,
		"this server is Railyard, which manages only the network and the engines, so it has no storage or pools").
		WithFix("send this command to stock DAOS's servers; to write a config, use `config generate` of Railyard's dmg"))
}

// unknownCalls make a server answer the calls that it does not have. That happens before roles are checked,
// since no rule names such a call and it runs nothing.
func unknownCalls(answer grpc.StreamHandler) []grpc.ServerOption {
	intercept := func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		if service == nil {
			return answer(nil, stream)
		}
		return next(service, stream)
	}
	// gRPC runs the interceptor of this option before any that are chained.
	return []grpc.ServerOption{grpc.UnknownServiceHandler(answer), grpc.StreamInterceptor(intercept)}
}
