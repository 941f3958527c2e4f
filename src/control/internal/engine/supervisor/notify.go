package supervisor

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// MaxSocketPath is the longest path that a Unix socket can have.
	MaxSocketPath = len(unix.RawSockaddrUnix{}.Path) - 1

	maxNotifyBytes = 4096 // as in systemd
	maxURI         = 1000
)

// CheckURI refuses what a program cannot give as its address, since that goes to every host and into their logs.
func CheckURI(uri string) error {
	if len(uri) > maxURI || strings.ContainsFunc(uri, func(r rune) bool { return r < '!' || r > '~' }) {
		return fmt.Errorf("it sent the URI %.60q, but a URI is up to 1,000 ASCII characters without spaces", uri)
	}
	return nil
}

// notifySocket is the receiving end of systemd's sd_notify protocol, with one more variable: URI.
type notifySocket struct{ conn *net.UnixConn }

func listenForNotify(path string) (Handshake, error) {
	if len(path) > MaxSocketPath {
		return nil, fmt.Errorf("the socket path %s is longer than %d bytes: choose a shorter socket_dir",
			path, MaxSocketPath)
	}
	_ = os.Remove(path) // left by a server that was killed
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, fmt.Errorf("making NOTIFY_SOCKET: %w", err)
	}
	return notifySocket{conn}, nil
}

func (notifySocket) NotReady() string { return "it sent no READY=1 to NOTIFY_SOCKET" }

// Serve reads on after READY=1, or a program that reports its status would block on a full socket.
func (s notifySocket) Serve(ctx context.Context, ready func(Address)) error {
	defer context.AfterFunc(ctx, func() { s.conn.Close() })()
	var heard notification
	message := make([]byte, maxNotifyBytes)
	for {
		n, err := s.conn.Read(message)
		if err != nil {
			return err
		}
		if heard.ready {
			continue
		}
		if err := heard.add(string(message[:n])); err != nil {
			return err
		}
		if heard.ready {
			ready(heard.address)
		}
	}
}

func (s notifySocket) Close() {
	s.conn.Close()
	os.Remove(s.conn.LocalAddr().String())
}

// notification is what a program has said so far.
type notification struct {
	ready   bool
	address Address
}

func (n *notification) add(message string) error {
	for line := range strings.Lines(message) {
		name, value, _ := strings.Cut(strings.TrimRight(line, " \t\r\n\x00"), "=")
		switch name {
		case "READY":
			n.ready = n.ready || value == "1"
		case "URI":
			if err := CheckURI(value); err != nil {
				return err
			}
			n.address.URI = value
		}
	}
	return nil
}
