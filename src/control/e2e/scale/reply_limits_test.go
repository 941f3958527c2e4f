package scale

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	mgmtpb "github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

// replyCase is a server's reply past a limit of dmg.
type replyCase struct {
	name, args, says string
	reply            func(request proto.Message) (proto.Message, error)
}

func onlyEmptyItems(request proto.Message) (proto.Message, error) {
	return emptyItems(request, rpc.MaxMessage/2), nil
}

// inATest is a system with a rank on each of so many hosts, which all describe themselves alike.
func inATest(hosts, ports int) func(proto.Message) (proto.Message, error) {
	return func(request proto.Message) (proto.Message, error) {
		if _, ok := request.(*pb.TestHeartbeat); ok {
			return &pb.TestHost{
				Ports: slices.Repeat([]*pb.TestPort{{}}, ports), Engines: []*pb.TestEngine{{Ports: []uint32{0}}},
			}, nil
		}
		query := &mgmtpb.SystemQueryResp{}
		for n := range hosts {
			query.Members = append(query.Members, &mgmtpb.SystemMember{Rank: uint32(n), Addr: hostAddress(n), State: "joined"})
		}
		return query, nil
	}
}

const tooManyItems = "more list items than the limit of 262144"

var replyCases = []replyCase{
	{"a reply past 16 MiB", "network scan", "limit of 16 MiB", func(proto.Message) (proto.Message, error) {
		return raw(make([]byte, rpc.MaxMessage+1)), nil
	}},
	{"a scan of empty items", "network scan", tooManyItems, onlyEmptyItems},
	{"a plan of empty items", "network plan", tooManyItems, onlyEmptyItems},
	{"a check of empty items", "network check", tooManyItems, onlyEmptyItems},
	{"a query of empty ranks", "system query", tooManyItems, func(proto.Message) (proto.Message, error) {
		one, err := proto.Marshal(&mgmtpb.SystemQueryResp{Members: []*mgmtpb.SystemMember{{}}})
		return raw(bytes.Repeat(one, rpc.MaxMessage/2)), err
	}},
	{"empty items through the leader", "network scan --all", tooManyItems,
		func(request proto.Message) (proto.Message, error) {
			if _, ok := request.(*pb.ServersRequest); ok {
				return &pb.ServersReply{Addresses: []string{hostAddress(0)}}, nil
			}
			return &pb.RelayReply{Reply: bytes.Repeat([]byte("\x0a\x00"), rpc.MaxMessage/2-8)}, nil
		}},
	{"a snapshot of empty items", "config generate", "limit", func(proto.Message) (proto.Message, error) {
		document := fill(rpc.MaxMessage-8, `{"railyard_snapshot":1,"interfaces":[`, "{},", "{}]}")
		return &pb.SnapshotReply{Document: []byte(document)}, nil
	}},
	{"257 ports in a test", "network test", "could not be tested", inATest(2, 257)},
	{"a test of empty ports", "network test", tooManyItems, inATest(2, rpc.MaxItems)},
	{"513 ranks in all pairs", "network test --all-pairs", "512", inATest(513, 1)},
	{"an error of 8 MiB", "network scan", "1 of 1 host", func(proto.Message) (proto.Message, error) {
		return nil, status.Error(codes.Internal, strings.Repeat("x", 8*mebibyte))
	}},
}

// job has dmg ask one such server, under the memory cap.
func (c replyCase) job(t testing.TB) job {
	reply := func(_ context.Context, _ int, request proto.Message) (proto.Message, error) { return c.reply(request) }
	f := fleet{size: 1, reply: reply}.start(t)
	return job{on: f.admin, command: limited(memoryCap, f.command(c.args+" --timeout 1m")...), status: 1}
}
