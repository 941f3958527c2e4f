package rpc

import (
	"context"
	"time"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/text"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// maxRelayTime bounds a relayed call on a member, whatever its caller would wait.
const maxRelayTime = 5 * time.Minute

// Call is a gRPC call that is passed on without being decoded.
type Call struct {
	Method  string
	Request []byte
}

// Answerer answers a Call with the encoded reply.
type Answerer func(context.Context, Call) ([]byte, error)

// RelayedCallToProto gives the call the time that is left of ctx.
func RelayedCallToProto(ctx context.Context, id uint64, call Call) *pb.RelayedCall {
	left := maxRelayTime
	if deadline, ok := ctx.Deadline(); ok {
		left = min(max(time.Until(deadline), 0), left)
	}
	return &pb.RelayedCall{Id: id, Method: call.Method, Request: call.Request, TimeoutMs: uint32(left.Milliseconds())}
}

// AnswerRelayedCall runs a call within its time, and gives the message that carries its outcome.
func AnswerRelayedCall(ctx context.Context, m *pb.RelayedCall, answer Answerer) *pb.RelayedAnswer {
	const envelope = 64 // bytes
	ctx, cancel := context.WithTimeout(ctx, time.Duration(m.GetTimeoutMs())*time.Millisecond)
	defer cancel()
	reply, err := answer(ctx, Call{Method: m.GetMethod(), Request: m.GetRequest()})
	if len(reply) > MaxMessage-envelope { // the leader would end the whole session over it
		err = errTooLarge
	}
	if err == nil {
		return &pb.RelayedAnswer{Id: m.GetId(), Reply: reply}
	}
	failure := status.Convert(Fault(Decode(err))).Proto()
	failure.Message = text.Valid(failure.GetMessage())
	encoded, _ := proto.Marshal(failure) // it fails only on text that is not valid
	return &pb.RelayedAnswer{Id: m.GetId(), Error: encoded}
}

// RelayedAnswerFromProto gives the reply, or the error as the member's own control port would have sent it.
func RelayedAnswerFromProto(m *pb.RelayedAnswer) ([]byte, error) {
	if len(m.GetError()) == 0 {
		return m.GetReply(), nil
	}
	var failure statuspb.Status
	if len(m.GetError()) > maxErrorSize || proto.Unmarshal(m.GetError(), &failure) != nil || failure.GetCode() == 0 {
		return nil, Errorf(CodeUnknown, "the server sent an error that cannot be read")
	}
	return nil, status.ErrorProto(&failure)
}
