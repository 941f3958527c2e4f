package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// stockFault marks the errors that stock dmg prints cleanly. All of ours travel in that form.
const stockFault = "proto.fault.Fault"

// Error is a failed call. A handler returns it as it is, and the caller gets it back from Decode.
type Error struct {
	Code    Code
	Message string // a plain sentence that does not name the host, so that equal errors fold
}

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// GRPCStatus is how gRPC sends the error.
func (e *Error) GRPCStatus() *status.Status {
	known := cmp.Or(statusCodes[e.Code], codes.Unknown)
	return faultStatus(known, finding.Finding{Code: finding.Code(e.Code), Message: e.Message})
}

// Fault gives a finding in err the form of a stock DAOS fault. Other errors pass unchanged.
func Fault(err error) error {
	f, ok := errors.AsType[finding.Finding](err)
	if !ok {
		return err
	}
	return faultStatus(codes.Internal, f).Err()
}

func faultStatus(code codes.Code, f finding.Finding) *status.Status {
	valid := func(s string) string { return strings.ToValidUTF8(s, "\uFFFD") } // protobuf refuses other text
	plain := status.New(code, f.Error())
	detailed, err := plain.WithDetails(&errdetails.ErrorInfo{
		Reason: stockFault,
		Domain: "DAOS",
		Metadata: map[string]string{
			"Domain":      "railyard",
			"Code":        "0",
			"Reason":      string(f.Code),
			"Description": valid(f.Message),
			"Resolution":  valid(f.Fix),
		},
	})
	if err != nil {
		return plain
	}
	return detailed
}

// Decode gives the error of a call as an *Error, or as the finding.Finding that the server sent through Fault.
// An error that did not come from gRPC or from a context passes unchanged.
func Decode(err error) error {
	if ours, ok := errors.AsType[*Error](err); ok {
		return ours
	}
	s, fromGRPC := status.FromError(err)
	switch {
	case err == nil:
		return nil
	case fromGRPC:
		return decodeStatus(s)
	case errors.Is(err, context.DeadlineExceeded):
		return Errorf(CodeTimeout, "no answer came in time")
	case errors.Is(err, context.Canceled):
		return Errorf(CodeCanceled, "interrupted before an answer came")
	}
	return err
}

func decodeStatus(s *status.Status) error {
	for _, detail := range s.Details() {
		info, ok := detail.(*errdetails.ErrorInfo)
		if !ok || info.GetReason() != stockFault {
			continue
		}
		fields := info.GetMetadata()
		code := Code(fields["Reason"])
		// Fault sends a finding as Internal, which no code of the table uses.
		if _, known := statusCodes[code]; known && s.Code() != codes.Internal {
			return &Error{Code: code, Message: fields["Description"]}
		}
		return finding.Finding{
			Severity: finding.Error,
			Code:     finding.Code(code),
			Message:  fields["Description"],
			Fix:      fields["Resolution"],
		}
	}
	return &Error{Code: cmp.Or(bareCodes[s.Code()], CodeUnknown), Message: s.Message()}
}

// CodeOf gives the code of a call's error. A finding gives its own code, and nil gives "".
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	err = Decode(err)
	if ours, ok := errors.AsType[*Error](err); ok {
		return ours.Code
	}
	if f, ok := errors.AsType[finding.Finding](err); ok {
		return Code(f.Code)
	}
	return CodeUnknown
}

// Temporary reports whether the same call may succeed later, or on another server.
func Temporary(err error) bool {
	code := CodeOf(err)
	return statusCodes[code] == codes.Unavailable || code == CodeTimeout || code == CodeBusy
}
