package endpoint

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
)

// sockets is builtin+tcp. The leading peer calls the other and says the id.
type sockets struct {
	listener *net.TCPListener
	address  netip.AddrPort
	callers  chan caller

	conn            net.Conn
	stopWatching    func() bool
	sends, receives [][]byte
}

type caller struct {
	conn net.Conn
	id   uint64
}

// callerPatience is how long a caller may take to say an id that is expected.
const callerPatience = 5 * time.Second

func listen(source netip.AddrPort) (*sockets, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(source))
	if err != nil {
		return nil, err
	}
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	s := &sockets{listener: listener, address: netip.AddrPortFrom(source.Addr(), port), callers: make(chan caller)}
	go s.accept()
	return s, nil
}

func (s *sockets) accept() {
	for {
		conn, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, until some callers are sent away
			time.Sleep(100 * time.Millisecond)
		default:
			go s.greet(conn)
		}
	}
}

func (s *sockets) greet(conn net.Conn) {
	c, deadline := caller{conn: conn}, time.Now().Add(callerPatience)
	if conn.SetDeadline(deadline) == nil && binary.Read(conn, binary.BigEndian, &c.id) == nil {
		select {
		case s.callers <- c:
			return
		case <-time.After(time.Until(deadline)):
		}
	}
	conn.Close()
}

func (s *sockets) Addresses() (full, netOnly []byte) {
	address, _ := s.address.MarshalBinary() // never fails
	return address, address
}

func (s *sockets) Connect(ctx context.Context, peer []byte, id uint64, leads bool) error {
	var address netip.AddrPort
	if err := address.UnmarshalBinary(peer); err != nil || !address.IsValid() {
		return errors.New("the peer's address is of another kind than this engine's")
	}
	if leads {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: s.address.Addr().AsSlice()}}
		conn, err := dialer.DialContext(ctx, "tcp", address.String())
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		s.conn = conn
		s.Send(binary.BigEndian.AppendUint64(nil, id))
	}
	for s.conn == nil {
		select {
		case c := <-s.callers:
			if c.id == id {
				s.conn = c.conn
			} else {
				c.conn.Close()
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	conn := s.conn
	s.stopWatching = context.AfterFunc(ctx, func() { conn.Close() })
	return conn.SetDeadline(time.Time{})
}

func (s *sockets) Send(message []byte)   { s.sends = append(s.sends, message) }
func (s *sockets) Receive(buffer []byte) { s.receives = append(s.receives, buffer) }

// Wait can send before it receives, as the peers never both have much to send.
func (s *sockets) Wait(ctx context.Context) error {
	sends, receives := s.sends, s.receives
	s.sends, s.receives = sends[:0], receives[:0]
	for _, message := range sends {
		if _, err := s.conn.Write(message); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	for _, buffer := range receives {
		if _, err := io.ReadFull(s.conn, buffer); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

// Transports asks for the route, which may leave by another interface than the engine's.
func (s *sockets) Transports() []string {
	routes, err := netlink.RouteGetWithOptions(s.conn.RemoteAddr().(*net.TCPAddr).IP, &netlink.RouteGetOptions{SrcAddr: s.address.Addr().AsSlice()})
	if err == nil && len(routes) > 0 {
		if iface, err := net.InterfaceByIndex(routes[0].LinkIndex); err == nil {
			return []string{"tcp/" + iface.Name}
		}
	}
	return []string{"tcp"}
}

func (s *sockets) Disconnect() error {
	if s.conn != nil {
		s.stopWatching()
		s.conn.Close()
	}
	s.conn, s.sends, s.receives = nil, nil, nil
	return nil
}

func (s *sockets) Skip([]byte) {}
func (s *sockets) Tidy()       {}
func (s *sockets) Close()      { s.listener.Close() }
