package rpc

import (
	"bytes"
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/railyard-hpc/railyard/src/proto/ctl"
	"github.com/railyard-hpc/railyard/src/proto/mgmt"
	pb "github.com/railyard-hpc/railyard/src/proto/railyard/v1"
)

func TestUnmarshalTakesItemsUpToTheLimit(t *testing.T) {
	emptyItem := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), nil)
	var scan ctl.NetworkScanResp
	if err := Unmarshal(bytes.Repeat(emptyItem, MaxItems), &scan); err != nil || len(scan.GetInterfaces()) != MaxItems {
		t.Errorf("at the limit: %d items, and %v", len(scan.GetInterfaces()), err)
	}
	if err := Unmarshal(bytes.Repeat(emptyItem, MaxItems+1), &scan); !errors.Is(err, errTooManyItems) {
		t.Errorf("past the limit: %v", err)
	}
}

// decodedItems counts what CountItems must foresee.
func decodedItems(m protoreflect.Message) (items int) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap():
			items += value.Map().Len()
		case field.IsList():
			items += value.List().Len()
			for i := 0; field.Message() != nil && i < value.List().Len(); i++ {
				items += decodedItems(value.List().Get(i).Message())
			}
		case field.Message() != nil:
			items += decodedItems(value.Message())
		}
		return true
	})
	return items
}

func FuzzCountItems(f *testing.F) {
	for _, m := range []proto.Message{
		&pb.PlanReply{Engines: []*pb.EnginePlan{{Interface: "ib0"}, {}}},
		&pb.CheckReply{Findings: []*pb.Finding{{Message: "down"}}, Traits: []*pb.Trait{{}, {}}},
		&mgmt.SystemQueryResp{Members: []*mgmt.SystemMember{{Rank: 1}}},
	} {
		data, err := proto.Marshal(m)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, m := range []proto.Message{
			&ctl.NetworkScanResp{}, &pb.PlanReply{}, &pb.CheckReply{}, &mgmt.SystemQueryResp{},
		} {
			counted := CountItems(data, m)
			_ = proto.Unmarshal(data, m) // what it has built before an error costs memory too
			// The item in which the decoder fails may be built, once for each level of nesting.
			const levels = 4
			if decoded := decodedItems(m.ProtoReflect()); counted <= MaxItems && decoded > counted+levels {
				t.Errorf("%T: counted %d items, but %d were decoded", m, counted, decoded)
			}
		}
	})
}
