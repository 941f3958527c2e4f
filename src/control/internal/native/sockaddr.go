package native

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Where the fields lie in a sockaddr_in and a sockaddr_in6.
const portOffset, ipv4Offset, ipv6Offset = 2, 4, 8

// EncodeSockaddr returns the bytes of a sockaddr_in or a sockaddr_in6.
func EncodeSockaddr(address netip.AddrPort) []byte {
	family, size, ipOffset := unix.AF_INET6, unix.SizeofSockaddrInet6, ipv6Offset
	if address.Addr().Is4() {
		family, size, ipOffset = unix.AF_INET, unix.SizeofSockaddrInet4, ipv4Offset
	}
	raw := make([]byte, size)
	binary.NativeEndian.PutUint16(raw, uint16(family))
	binary.BigEndian.PutUint16(raw[portOffset:], address.Port())
	copy(raw[ipOffset:], address.Addr().AsSlice())
	return raw
}

// DecodeSockaddr is the reverse. Its result is invalid for any other kind of address.
func DecodeSockaddr(raw []byte) netip.AddrPort {
	if len(raw) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}
	}
	port := binary.BigEndian.Uint16(raw[portOffset:])
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[ipv4Offset:])), port)
	case family == unix.AF_INET6 && len(raw) >= unix.SizeofSockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[ipv6Offset:])), port)
	}
	return netip.AddrPort{}
}
