package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sockets is builtin+tcp. It has messages only.
type sockets struct {
	listener        *net.TCPListener
	file            *os.File // the connection, in blocking mode
	fd              int
	sends, receives [][]byte
}

// wakeInterval is how often a blocked call looks at its context.
const wakeInterval = 50 * time.Millisecond

func listenTCP(ip netip.Addr, port uint16) (*net.TCPListener, error) {
	if !ip.IsValid() {
		return nil, errors.New("the interface has no IP address")
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, port)))
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("listen on port %d: %w", port, ErrPortInUse)
	}
	return listener, err
}

func dialTCP(ctx context.Context, from netip.Addr, to netip.AddrPort) (*net.TCPConn, error) {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPortFrom(from, 0), to)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return conn, nil
}

// listenInRange listens on the first free one of c.Ports.
func listenInRange(c Config) (*net.TCPListener, error) {
	for port := c.Ports.First; ; port++ {
		listener, err := listenTCP(c.IP, port)
		if !errors.Is(err, ErrPortInUse) || port >= c.Ports.Last {
			return listener, err
		}
	}
}

func openSockets(c Config, _ []byte) (Transport, error) {
	listener, err := listenInRange(c)
	if err != nil {
		return nil, err
	}
	return &sockets{listener: listener}, nil
}

func (s *sockets) address() netip.AddrPort { return s.listener.Addr().(*net.TCPAddr).AddrPort() }

func (s *sockets) Addresses() (full, netOnly []byte) {
	address := []byte(s.address().String())
	return address, address
}

func (s *sockets) Connect(ctx context.Context, peer []byte, leads bool) error {
	address, err := netip.ParseAddrPort(string(peer))
	if err != nil {
		return errors.New("the peer's address is of another provider")
	}
	var conn *net.TCPConn
	if leads {
		conn, err = dialTCP(ctx, s.address().Addr(), address)
	} else {
		conn, err = s.accept(ctx)
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	if s.file, err = conn.File(); err != nil {
		return err
	}
	// Blocking calls keep the work on the caller's thread, whose waits for a CPU the test measures.
	s.fd = int(s.file.Fd())
	timeout := unix.NsecToTimeval(wakeInterval.Nanoseconds())
	return errors.Join(
		unix.SetNonblock(s.fd, false),
		unix.SetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &timeout),
		unix.SetsockoptTimeval(s.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &timeout),
	)
}

func (s *sockets) accept(ctx context.Context) (*net.TCPConn, error) {
	defer context.AfterFunc(ctx, func() { s.listener.Close() })()
	conn, err := s.listener.AcceptTCP()
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return conn, nil
}

func (s *sockets) Send(message []byte)   { s.sends = append(s.sends, message) }
func (s *sockets) Receive(buffer []byte) { s.receives = append(s.receives, buffer) }

// Wait can send before it receives, because the peers never both have much to send.
func (s *sockets) Wait(ctx context.Context) error {
	sends, receives := s.sends, s.receives
	s.sends, s.receives = sends[:0], receives[:0]
	return cmp.Or(s.move(ctx, unix.Write, sends), s.move(ctx, unix.Read, receives))
}

func (s *sockets) move(ctx context.Context, call func(int, []byte) (int, error), buffers [][]byte) error {
	for _, rest := range buffers {
		for len(rest) > 0 {
			count, err := call(s.fd, rest)
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			case err != nil:
				return fmt.Errorf("connection lost: %w", err)
			case count == 0:
				return fmt.Errorf("connection lost: %w", io.EOF)
			default:
				rest = rest[count:]
			}
		}
	}
	return nil
}

// Lanes names no device, because the kernel chooses it.
func (s *sockets) Lanes() []string { return []string{"tcp"} }

type socketListener struct{ *net.TCPListener }

func listenSockets(c Config, port uint16) (Listener, error) {
	listener, err := listenTCP(c.IP, port)
	if err != nil {
		return nil, err
	}
	return socketListener{listener}, nil
}

func (l socketListener) Port() uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

func (l socketListener) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		conn.Close()
	}
}

func knockSockets(ctx context.Context, c Config, listener netip.AddrPort) error {
	conn, err := dialTCP(ctx, c.IP, listener)
	if err != nil {
		return err
	}
	return conn.Close()
}
