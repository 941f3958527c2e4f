package client

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/railyard-hpc/railyard/src/proto/ctl"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func TestTheHeaviestRepliesGoWhateverTheOrder(t *testing.T) {
	var replies []rawReply
	for _, share := range []float64{0, 0.1, 0.3, 0.4, 0.5, 0.9, 1.1} {
		reply, _ := proto.Marshal(devices(make([]string, int(share*sharedWeight/messageWeight))...))
		replies = append(replies, reply)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 4 {
		order, f := random.Perm(len(replies)), newFolder[*ctl.NetworkScanResp](nil)
		for _, n := range order {
			if err := f.add(strconv.Itoa(n), replies[n]); err != nil {
				f.fail(strconv.Itoa(n), err)
			}
		}
		got := f.replies()
		if dropped := slices.Sorted(slices.Values(got.Errors[errTooHeavy.Error()])); len(got.Groups) != 4 || !slices.Equal(dropped, []string{"4", "5", "6"}) {
			t.Errorf("in the order %v: kept %d and dropped %v", order, len(got.Groups), dropped)
		}
	}
}

// entries counts the messages within m.
func entries(m protoreflect.Message) (count int) {
	for field, value := range m.Range {
		if field.IsMap() {
			count += value.Map().Len()
		} else if field.IsList() && field.Message() != nil {
			for i := range value.List().Len() {
				count += 1 + entries(value.List().Get(i).Message())
			}
		}
	}
	return count
}

func FuzzWeightCoversEveryEntry(f *testing.F) {
	seed, _ := proto.Marshal(&pb.PlanReply{Engines: []*pb.EnginePlan{{Env: []*pb.Variable{{Name: "A"}, {}}}}, Contract: map[string]string{"a": "b"}})
	f.Add(seed)
	f.Add([]byte("\x0a\x00\x0a\x80\x00\x0b\x0c\x0a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, reply := range []proto.Message{&pb.PlanReply{}, &pb.CheckReply{}, &ctl.NetworkScanResp{}} {
			excess, err := decode(data, reply)
			if count := entries(reply.ProtoReflect()); err == nil && excess+allowance < count*messageWeight {
				t.Errorf("%d entries weigh only %d", count, excess+allowance)
			}
		}
	})
}
