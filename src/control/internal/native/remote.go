package native

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// RemoteMemory is what a peer needs for its puts and gets.
type RemoteMemory struct {
	Base uint64 // the address of the first byte, as the library counts
	Size uint64
	Key  []byte // the library's own
}

// ErrForeignKey means that a key was not made by a peer of the same provider.
var ErrForeignKey = errors.New("the peer's memory key is of another provider")

// Encode returns m as it is sent to the peer.
func (m RemoteMemory) Encode() []byte {
	header := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, m.Base), m.Size)
	return append(header, m.Key...)
}

// DecodeRemoteMemory is the reverse of Encode.
func DecodeRemoteMemory(data []byte) (RemoteMemory, error) {
	if len(data) <= 16 {
		return RemoteMemory{}, ErrForeignKey
	}
	return RemoteMemory{Base: binary.BigEndian.Uint64(data), Size: binary.BigEndian.Uint64(data[8:]), Key: data[16:]}, nil
}

// Address returns where a range of m starts. Over tcp, UCX would write outside the peer's memory unchecked.
func (m RemoteMemory) Address(offset, length int) (uint64, error) {
	if offset < 0 || uint64(offset)+uint64(length) > m.Size {
		return 0, fmt.Errorf("%d bytes at offset %d lie outside the peer's %d bytes", length, offset, m.Size)
	}
	return m.Base + uint64(offset), nil
}
