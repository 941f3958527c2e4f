package daos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/proto/drpc"
)

// dRPC is protobuf over a Unix socket that keeps the bounds of packets.
const (
	network    = "unixpacket"
	maxPacket  = 128 << 10
	headerSize = 24 // the sizes of the message and of this chunk, in 8 bytes each; its index and their count, in 4
	maxMessage = 4 << 20
)

// framing is how messages are put into packets.
type framing int

const (
	chunked framing = iota // from DAOS 2.8 on: each packet has a header
	bare                   // DAOS 2.6: a packet is a message
)

// detectFraming judges a message's first packet. Nothing else tells an engine's release before it is set up.
func detectFraming(packet []byte) framing {
	if len(packet) >= headerSize && binary.NativeEndian.Uint64(packet[8:]) == uint64(len(packet)-headerSize) {
		return chunked
	}
	return bare
}

// readMessage reads one message in either framing. Each Read must give one packet.
func readMessage(conn io.Reader, message proto.Message) (framing, error) {
	buffer := make([]byte, maxPacket)
	var whole []byte
	for index := uint32(0); ; index++ {
		n, err := conn.Read(buffer)
		if err != nil {
			return chunked, err
		}
		packet := buffer[:n]
		if detectFraming(packet) == bare {
			if index > 0 {
				return chunked, errors.New("a dRPC chunk has a wrong header")
			}
			return bare, proto.Unmarshal(packet, message)
		}
		order := binary.NativeEndian
		size, count := order.Uint64(packet), order.Uint32(packet[20:])
		whole = append(whole, packet[headerSize:]...)
		last := index+1 == count
		switch {
		case size > maxMessage:
			return chunked, fmt.Errorf("a dRPC message of %d bytes is over the limit of %d", size, maxMessage)
		case order.Uint32(packet[16:]) != index || index >= count || !last && n == headerSize:
			return chunked, errors.New("a dRPC chunk is empty or out of order")
		case uint64(len(whole)) > size || last && uint64(len(whole)) < size:
			return chunked, errors.New("the chunks of a dRPC message do not add up to its size")
		case last:
			return chunked, proto.Unmarshal(whole, message)
		}
	}
}

func writeMessage(conn io.Writer, f framing, message proto.Message) error {
	whole, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	if f == bare {
		if len(whole) > maxPacket {
			return fmt.Errorf("DAOS 2.6 takes messages of up to %d bytes, and this one has %d", maxPacket, len(whole))
		}
		_, err := conn.Write(whole)
		return err
	}
	const chunkSize = maxPacket - headerSize
	count := max(1, (len(whole)+chunkSize-1)/chunkSize)
	for index := range count {
		chunk := whole[index*chunkSize : min(len(whole), (index+1)*chunkSize)]
		order := binary.NativeEndian
		packet := order.AppendUint64(order.AppendUint64(nil, uint64(len(whole))), uint64(len(chunk)))
		packet = order.AppendUint32(order.AppendUint32(packet, uint32(index)), uint32(count))
		if _, err := conn.Write(append(packet, chunk...)); err != nil {
			return err
		}
	}
	return nil
}

// errRefused is an answer that says no, as opposed to none.
var errRefused = errors.New("it refused")

// client calls one engine.
type client struct {
	socket  string
	framing framing
	timeout time.Duration
}

// call makes one call, on a connection of its own.
func (c client) call(ctx context.Context, method drpc.Method, request proto.Message) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	response, err := c.exchange(ctx, method, request)
	var result drpc.Result
	if err == nil {
		err = proto.Unmarshal(response.Body, &result)
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("it hangs: the dRPC call %v had no answer within %v", method, c.timeout)
	case err != nil:
		return fmt.Errorf("the dRPC call %v failed: %w", method, err)
	case response.Status != drpc.Status_SUCCESS:
		return fmt.Errorf("%w the dRPC call %v with the status %v", errRefused, method, response.Status)
	case result.Error != 0:
		return fmt.Errorf("%w the dRPC call %v with DAOS's error %d", errRefused, method, result.Error)
	}
	return nil
}

func (c client) exchange(ctx context.Context, method drpc.Method, request proto.Message) (*drpc.Response, error) {
	body, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, c.socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	call := &drpc.Call{Module: int32(method / 100), Method: method, Sequence: 1, Body: body}
	if err := writeMessage(conn, c.framing, call); err != nil {
		return nil, err
	}
	response := &drpc.Response{}
	_, err = readMessage(conn, response)
	return response, err
}
