package testbed

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
)

// Packet is a RoCE v2 packet over IPv4, as seen on a guest's cable.
type Packet struct {
	TrafficClass uint8 // the ToS byte
	VLAN         int   // 0 if untagged
	QueuePair    int   // the destination; 1 is the kernel's connection manager
	Opcode       uint8 // of the base transport header
}

// Capture returns the packets that crossed a NIC's cable, either way, while during ran.
func (g *Guest) Capture(t testing.TB, nic string, during func()) []Packet {
	t.Helper()
	read := func() []Packet {
		pcap, err := os.ReadFile(filepath.Join(g.work, g.Name+"-"+nic+".pcap"))
		check(t, err)
		return parseCapture(pcap)
	}
	before := len(read())
	during()
	return read()[before:]
}

func parseCapture(pcap []byte) (packets []Packet) {
	const fileHeader, recordHeader = 24, 16
	for rest := pcap[fileHeader:]; len(rest) >= recordHeader; {
		end := recordHeader + int(binary.NativeEndian.Uint32(rest[8:]))
		if end > len(rest) { // still being written
			break
		}
		if packet, ok := parseFrame(rest[recordHeader:end]); ok {
			packets = append(packets, packet)
		}
		rest = rest[end:]
	}
	return packets
}

func parseFrame(frame []byte) (p Packet, ok bool) {
	const (
		shortestRoCE       = 58
		typeVLAN, typeIPv4 = 0x8100, 0x0800
		udp, rocePort      = 17, 4791
	)
	if len(frame) < shortestRoCE {
		return p, false
	}
	if binary.BigEndian.Uint16(frame[12:]) == typeVLAN {
		p.VLAN = int(binary.BigEndian.Uint16(frame[14:]) & 0xfff)
		frame = frame[4:]
	}
	ip, datagram, transport := frame[14:], frame[34:], frame[42:] // Soft-RoCE sets no IP options
	p.TrafficClass = ip[1]
	p.Opcode = transport[0]
	p.QueuePair = int(binary.BigEndian.Uint32(transport[4:]) & 0xffffff)
	isUDP := binary.BigEndian.Uint16(frame[12:]) == typeIPv4 && ip[9] == udp
	return p, isUDP && binary.BigEndian.Uint16(datagram[2:]) == rocePort
}
