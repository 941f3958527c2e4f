// Package client calls one server or thousands.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

// Client holds what every call of one command shares.
type Client struct {
	Timeout time.Duration // for each host, from when its turn comes
	tls     *tls.Config   // nil without TLS
}

// New returns a Client that shows id, or uses no TLS if id is nil.
func New(id *security.Identity, timeout time.Duration) *Client {
	c := &Client{Timeout: timeout}
	if id != nil {
		c.tls = id.ClientTLS()
	}
	return c
}

// Call connects to one host and runs call there, within the timeout. Its error
// is in plain words that do not name the host, so that equal errors fold.
func (c *Client) Call(ctx context.Context, address string, call func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	conn, err := c.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return c.Explain(ctx, call(ctx, conn))
}

// Connect opens a connection that is not made again if it breaks. It dials and
// shakes hands itself, because gRPC reports those errors only as text.
func (c *Client) Connect(ctx context.Context, address string) (*grpc.ClientConn, error) {
	socket, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", address)
	if err == nil && c.tls != nil {
		secured := tls.Client(socket, c.tls)
		if err = secured.HandshakeContext(ctx); err != nil {
			socket.Close()
		}
		socket = secured
	}
	if err != nil {
		return nil, c.Explain(ctx, err)
	}
	unused := make(chan net.Conn, 1)
	unused <- &frugalConn{Conn: socket}
	close(unused)
	conn, err := grpc.NewClient("passthrough:///daos",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if socket, ok := <-unused; ok {
				return socket, nil
			}
			return nil, errors.New("connection closed")
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // the socket has its TLS already
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: c.Timeout}),
		// Replies are small and hosts are many: small buffers, and no pings to size the window.
		grpc.WithReadBufferSize(2<<10), grpc.WithWriteBufferSize(2<<10),
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(1<<20),
		grpc.WithMaxHeaderListSize(64<<10), grpc.WithDisableServiceConfig(), grpc.WithDisableRetry(), grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(codec{}), grpc.MaxCallRecvMsgSize(rpc.MaxMessage)))
	if err != nil {
		socket.Close()
		return nil, err
	}
	conn.Connect()
	return conn, nil
}

// frugalConn saves each host a packet: gRPC writes HTTP/2's preface alone, and its settings straight after.
// It also hides the descriptor, whose options gRPC would read for statistics.
type frugalConn struct {
	net.Conn
	held []byte
}

func (c *frugalConn) Write(data []byte) (int, error) {
	if string(data) == http2.ClientPreface {
		c.held = append(c.held, data...)
		return len(data), nil
	}
	held := len(c.held)
	if held > 0 {
		data, c.held = append(c.held, data...), nil
	}
	n, err := c.Conn.Write(data)
	return max(n-held, 0), err
}
