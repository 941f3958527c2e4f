package client

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
)

// A reply's weight is about the bytes that it takes to hold and to print. Its
// size says little: an empty entry is two bytes on the wire and hundreds here.
const (
	// allowance is the weight that each distinct reply may have, whatever the others weigh.
	allowance = 512 << 10
	// sharedWeight is what all of them together may have beyond that.
	sharedWeight = 32 << 20

	messageWeight = 200
	entryWeight   = 400 // in a JSON document
	valueWeight   = 32
	escapeWeight  = len(`\u001b`)
)

var errTooHeavy = errors.New("the reply holds too many entries to keep in memory; ask fewer hosts at once, or narrow a scan with -p")

// codec weighs each reply before it is decoded.
type codec struct{}

// rawReply is left undecoded: most hosts send the same bytes, which are then decoded once.
type rawReply []byte

func (codec) Name() string { return "proto" }

func (codec) Marshal(request any) ([]byte, error) { return proto.Marshal(request.(proto.Message)) }

func (codec) Unmarshal(data []byte, reply any) (err error) {
	if raw, ok := reply.(*rawReply); ok {
		*raw = data
	} else {
		_, err = decode(data, reply.(proto.Message))
	}
	return err
}

// decode fills reply, and tells how far its weight is past the allowance.
func decode(data []byte, reply proto.Message) (excess int, err error) {
	if excess = weigh(data, reply.ProtoReflect().Descriptor()) - allowance; excess > sharedWeight {
		return 0, errTooHeavy
	}
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, reply) != nil {
		return 0, errors.New("the reply cannot be decoded; check that the port is daos_server's")
	}
	return excess, nil
}

// Weigh gives the weight of one of a stream's replies, for a caller that keeps them all.
func Weigh(reply proto.Message) int {
	data, _ := proto.Marshal(reply) // it has just been decoded
	return weigh(data, reply.ProtoReflect().Descriptor())
}

// weigh reads data without decoding it. It stops at malformed bytes, as decoding then will.
func weigh(data []byte, message protoreflect.MessageDescriptor) (weight int) {
	for len(data) > 0 {
		number, encoding, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		field, value := message.Fields().ByNumber(number), data[:size]
		if data = data[size:]; field == nil || encoding != protowire.BytesType {
			continue
		}
		_, _, tag := protowire.ConsumeTag(value)
		value, _ = protowire.ConsumeBytes(value[tag:])
		switch field.Kind() {
		case protoreflect.MessageKind:
			weight += messageWeight + weigh(value, field.Message())
		case protoreflect.BytesKind: // a snapshot, at worst
			weight += 2*len(value) + entryWeight*max(host.CountEntries(value), 0)
		default:
			weight += valueWeight + weighText(value)
		}
	}
	return weight
}

func weighText(text []byte) (weight int) {
	for _, c := range text {
		if c < ' ' || c > '~' || strings.IndexByte(`"\<>&`, c) >= 0 {
			weight += escapeWeight
		} else {
			weight++
		}
	}
	return weight
}
