package rpc

import "google.golang.org/grpc/codes"

// Code says why a call failed, so that neither end has to search an error's text.
type Code string

// The codes that a server sends.
const (
	CodeInvalid       Code = "invalid-request"
	CodeNotFound      Code = "not-found"
	CodeConflict      Code = "conflict"      // another caller holds the same identity
	CodeWrongState    Code = "wrong-state"   // asking again will not help until something is changed
	CodeWrongSystem   Code = "wrong-system"  // the server belongs to another system
	CodeWrongRelease  Code = "wrong-release" // the two servers speak different protocols
	CodeBusy          Code = "busy"
	CodeNotLeader     Code = "not-leader"
	CodeUnavailable   Code = "unavailable" // asking again later may help
	CodeDenied        Code = "denied"
	CodeUnimplemented Code = "unimplemented"
	CodeUnknown       Code = "unknown" // a plain error, such as stock DAOS sends
)

// The codes that the caller finds for itself.
const (
	CodeTimeout        Code = "timeout"
	CodeCanceled       Code = "canceled"
	CodeTooLarge       Code = "reply-too-large"
	CodeRefused        Code = "connection-refused"
	CodeNoSuchHost     Code = "no-such-host"
	CodeUnreachable    Code = "unreachable"
	CodeConnectionLost Code = "connection-lost"
	CodeTLS            Code = "tls-failed"
)

// statusCodes is the table of all codes, with the gRPC status that each travels under.
var statusCodes = map[Code]codes.Code{
	CodeInvalid:        codes.InvalidArgument,
	CodeNotFound:       codes.NotFound,
	CodeConflict:       codes.AlreadyExists,
	CodeWrongState:     codes.FailedPrecondition,
	CodeWrongSystem:    codes.FailedPrecondition,
	CodeWrongRelease:   codes.FailedPrecondition,
	CodeBusy:           codes.Aborted,
	CodeNotLeader:      codes.Unavailable,
	CodeUnavailable:    codes.Unavailable,
	CodeDenied:         codes.PermissionDenied,
	CodeUnimplemented:  codes.Unimplemented,
	CodeUnknown:        codes.Unknown,
	CodeTimeout:        codes.DeadlineExceeded,
	CodeCanceled:       codes.Canceled,
	CodeTooLarge:       codes.ResourceExhausted,
	CodeRefused:        codes.Unavailable,
	CodeNoSuchHost:     codes.Unavailable,
	CodeUnreachable:    codes.Unavailable,
	CodeConnectionLost: codes.Unavailable,
	CodeTLS:            codes.Unavailable,
}

// bareCodes reads a status that carries no code of ours: one from gRPC itself, or from stock DAOS.
var bareCodes = map[codes.Code]Code{
	codes.InvalidArgument:    CodeInvalid,
	codes.NotFound:           CodeNotFound,
	codes.AlreadyExists:      CodeConflict,
	codes.FailedPrecondition: CodeWrongState,
	codes.Unavailable:        CodeUnavailable,
	codes.PermissionDenied:   CodeDenied,
	codes.Unimplemented:      CodeUnimplemented,
	codes.DeadlineExceeded:   CodeTimeout,
	codes.Canceled:           CodeCanceled,
}
