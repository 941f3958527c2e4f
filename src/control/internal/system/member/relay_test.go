package member

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func TestNoRelayedCallEndsASession(t *testing.T) {
	testbed.Long(t)
	nodes := newNodes(t, 2, 1)
	nodes[1].cfg.Answer = func(ctx context.Context, call rpc.Call) ([]byte, error) {
		switch call.Method {
		case "hang":
			<-ctx.Done()
			return nil, ctx.Err()
		case "huge":
			return make([]byte, rpc.MaxMessage), nil
		case "fail":
			return nil, rpc.Errorf(rpc.CodeNotFound, "not valid text: \xff")
		}
		return call.Request, nil
	}
	for _, n := range nodes {
		n.start()
		testbed.WaitFor(t, "the join", n.service.self.joined.Load)
	}
	conn := must(grpc.NewClient(nodes[0].addr, plain))
	defer conn.Close()
	call := func(method string, timeout time.Duration) (*pb.RelayReply, error) {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		request := &pb.RelayRequest{Address: nodes[1].addr, Method: method, Request: []byte("a")}
		return pb.NewRelayClient(conn).Call(ctx, request)
	}
	testbed.WaitFor(t, "an echo", func() bool {
		reply, _ := call("echo", time.Minute)
		return string(reply.GetReply()) == "a"
	})
	// Each of these would get another code if the session ended meanwhile.
	codes := map[string]rpc.Code{"hang": rpc.CodeTimeout, "huge": rpc.CodeTooLarge, "fail": rpc.CodeNotFound}
	for method, want := range codes {
		if _, err := call(method, 2*quick.Session); rpc.CodeOf(err) != want {
			t.Errorf("%s gives %v", method, err)
		}
	}
}
