package rpc

import (
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// MaxItems is the limit on the list items in one reply. An empty item is two bytes on the wire and hundreds once it is
// decoded, so the limit on bytes alone would let one reply take gigabytes.
const MaxItems = 1 << 18

var errTooManyItems = Errorf(CodeTooLarge,
	"the reply has more list items than the limit of %d; narrow a scan with -p, or see that host's log", MaxItems)

// Unmarshal decodes a reply, unless it is past MaxItems.
func Unmarshal(data []byte, reply proto.Message) error {
	if len(data) > MaxItems && CountItems(data, reply) > MaxItems {
		return errTooManyItems
	}
	return proto.Unmarshal(data, reply)
}

// CountItems counts the items of all lists and maps in data, which encodes a message of the same type as m.
// It stops once it is past MaxItems, and at damage, which is left for the decoder to report.
func CountItems(data []byte, m proto.Message) int {
	return countItems(data, m.ProtoReflect().Descriptor().Fields(), protowire.DefaultRecursionLimit)
}

func countItems(data []byte, fields protoreflect.FieldDescriptors, depth int) (items int) {
	for len(data) > 0 && items <= MaxItems && depth > 0 {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		encoded, field := data[:size], fields.ByNumber(number)
		data = data[size:]
		if field == nil {
			continue
		}
		var content []byte
		if wireType == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			content, _ = protowire.ConsumeBytes(encoded[tagSize:])
		}
		switch {
		case field.IsPacked():
			items += max(len(content), 1) // a number may be as short as one byte
		case field.Cardinality() == protoreflect.Repeated:
			items++
		}
		if field.Message() != nil {
			items += countItems(content, field.Message().Fields(), depth-1)
		}
	}
	return items
}

// replyCodec is gRPC's codec with the limit of Unmarshal, for one call or stream.
type replyCodec struct {
	encoding.CodecV2
	refused bool // gRPC passes on only the text of a codec's error
}

func newReplyCodec() *replyCodec { return &replyCodec{CodecV2: encoding.GetCodecV2(protocodec.Name)} }

// Unmarshal implements encoding.CodecV2.
func (c *replyCodec) Unmarshal(data mem.BufferSlice, reply any) error {
	message, ok := reply.(proto.Message)
	if !ok || data.Len() <= MaxItems {
		return c.CodecV2.Unmarshal(data, reply)
	}
	err := Unmarshal(data.Materialize(), message)
	c.refused = CodeOf(err) == CodeTooLarge
	return err
}

// explain gives the codec's own error, if that is what ended the call.
func (c *replyCodec) explain(err error) error {
	if c.refused {
		return errTooManyItems
	}
	return err
}
