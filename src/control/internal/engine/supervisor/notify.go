package supervisor

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// notifySocket is the receiving end of systemd's sd_notify protocol.
type notifySocket struct {
	conn  *net.UnixConn
	ready chan struct{} // closed at the first READY=1
}

func listenForReady(path string) (*notifySocket, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket path %s is longer than %d bytes: choose a shorter socket_dir", path, limit)
	}
	_ = os.Remove(path) // left by a server that was killed
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, fmt.Errorf("making NOTIFY_SOCKET: %w", err)
	}
	s := &notifySocket{conn: conn, ready: make(chan struct{})}
	go s.receive()
	return s, nil
}

// receive reads on after READY=1, or a program that reports its status would block on a full socket.
func (s *notifySocket) receive() {
	setReady := sync.OnceFunc(func() { close(s.ready) })
	message := make([]byte, 4096)
	for {
		n, err := s.conn.Read(message)
		if err != nil {
			return
		}
		if slices.Contains(strings.Split(string(message[:n]), "\n"), "READY=1") {
			setReady()
		}
	}
}

func (s *notifySocket) close() {
	s.conn.Close()
	os.Remove(s.conn.LocalAddr().String())
}
