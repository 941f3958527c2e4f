package rpc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"sync"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

// maxErrorSize is the limit, in bytes, for an error with its details. gRPC carries those in headers.
const maxErrorSize = 64 << 10

// Dial prepares a connection to host:port that shows id, or uses no TLS if id is nil. Like grpc.NewClient,
// it connects at the first call. A call that fails because of the connection returns an *Error with the cause.
func Dial(address string, id *security.Identity, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	w := &watcher{TransportCredentials: id.Credentials(), closed: errClosed}
	if id == nil {
		w.closed = errClosedPlain
	}
	return w.newClient(address, options)
}

func (w *watcher) newClient(address string, options []grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
		grpc.WithContextDialer(w.dial),
		grpc.WithTransportCredentials(w),
		grpc.WithChainUnaryInterceptor(w.interceptCall),
		grpc.WithChainStreamInterceptor(w.interceptStream),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
		grpc.WithMaxHeaderListSize(maxErrorSize),
		grpc.WithAuthority("daos"), // an address with an IPv6 zone is no valid authority
	}, options...)...)
}

// watcher remembers why a connection failed, because gRPC reports that only as text.
type watcher struct {
	credentials.TransportCredentials
	closed error // the cause of a connection that just ends

	mu    sync.Mutex
	cause error // nil while the connection works
}

func (w *watcher) setCause(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cause = cause
}

// broke keeps the first cause, unless a TLS alert says more. Under TLS 1.3, that is how a certificate is refused.
func (w *watcher) broke(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if alert := tlsAlert(err); alert != nil {
		w.cause = alert
	} else if w.cause == nil {
		w.cause = w.closed
	}
}

var (
	errClosed = Errorf(CodeConnectionLost,
		"the server closed the connection; see its log, and use a certificate from its authority")
	errClosedPlain = Errorf(CodeConnectionLost,
		"the server closed the connection; if it needs TLS, drop -i and allow_insecure")
)

func (w *watcher) dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		w.setCause(dialError(err))
	}
	return socket, err
}

// ClientHandshake implements credentials.TransportCredentials.
func (w *watcher) ClientHandshake(
	ctx context.Context, authority string, socket net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := w.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err != nil {
		w.setCause(handshakeError(err))
		return nil, nil, err
	}
	w.setCause(nil)
	return &watchedConn{Conn: conn, watcher: w}, info, nil
}

// Clone implements credentials.TransportCredentials. A copy would not report to the interceptors.
func (w *watcher) Clone() credentials.TransportCredentials { return w }

type watchedConn struct {
	net.Conn
	watcher *watcher
}

func (c *watchedConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if err != nil {
		c.watcher.broke(err)
	}
	return n, err
}

func (c *watchedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if err != nil {
		c.watcher.broke(err)
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.watcher.broke(net.ErrClosed)
	return c.Conn.Close()
}

// explain replaces gRPC's own "unavailable" with the cause. One that a server sent has details, and stays.
func (w *watcher) explain(err error) error {
	if status.Code(err) != codes.Unavailable || len(status.Convert(err).Details()) > 0 {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cause != nil {
		return w.cause
	}
	return err
}

func (w *watcher) interceptCall(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	var header metadata.MD
	codec := newReplyCodec()
	err := invoke(ctx, method, request, reply, conn, append(options, grpc.Header(&header), grpc.ForceCodecV2(codec))...)
	// A server that refuses a call sends no header. After one, this status is gRPC refusing the reply.
	if status.Code(err) == codes.ResourceExhausted && header != nil {
		return errTooLarge
	}
	return codec.explain(w.explain(err))
}

func (w *watcher) interceptStream(
	ctx context.Context, description *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	codec := newReplyCodec()
	stream, err := open(ctx, description, conn, method, append(options, grpc.ForceCodecV2(codec))...)
	if err != nil {
		return nil, w.explain(err)
	}
	return watchedStream{ClientStream: stream, watcher: w, codec: codec}, nil
}

type watchedStream struct {
	grpc.ClientStream
	watcher *watcher
	codec   *replyCodec
}

func (s watchedStream) RecvMsg(message any) error {
	return s.codec.explain(s.watcher.explain(s.ClientStream.RecvMsg(message)))
}

func dialError(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return Errorf(CodeNoSuchHost, "the name does not resolve (%s); check the host list", lookup.Err)
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case errno == syscall.ECONNREFUSED:
		return Errorf(CodeRefused, "the server refused the connection; check that daos_server runs there, on this port")
	case ok:
		err = errno // without the address
	case errors.Is(err, context.DeadlineExceeded):
		return Decode(err)
	}
	return Errorf(CodeUnreachable, "cannot connect: %v; check the network to the host", err)
}

func handshakeError(err error) error {
	var (
		plain     tls.RecordHeaderError
		authority x509.UnknownAuthorityError
		errno     syscall.Errno
	)
	if alert := tlsAlert(err); alert != nil {
		return alert
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return Decode(err)
	case errors.As(err, &plain):
		return Errorf(CodeTLS, "the server does not speak TLS; use -i if it runs with allow_insecure")
	case errors.As(err, &authority):
		return Errorf(CodeTLS, "the server's certificate is from another authority; use the same daosCA.crt on both sides")
	case errors.Is(err, security.ErrExpired), errors.Is(err, security.ErrNotYetValid):
		return Errorf(CodeTLS, "the server's certificate cannot be used: %v; check the clocks, or renew it", err)
	case errors.Is(err, security.ErrNotAServer):
		return Errorf(CodeTLS, "the peer is no server: %v; give it server.crt", err)
	case errors.As(err, &errno):
		err = errno // without the addresses
	}
	return Errorf(CodeTLS,
		"the TLS handshake failed: %.200s; check that the port is daos_server's, and both sides' transport_config", err)
}

// alertProtocolVersion is number 70 of RFC 8446.
const alertProtocolVersion tls.AlertError = 70

// tlsAlert explains an alert that the server sent. It gives nil for any other error.
func tlsAlert(err error) error {
	operation, ok := errors.AsType[*net.OpError](err)
	if !ok || operation.Op != "remote error" {
		return nil
	}
	// crypto/tls does not export the type of an alert that it received.
	if operation.Err.Error() == alertProtocolVersion.Error() {
		return Errorf(CodeTLS,
			"the server has no TLS version in common with us; stock DAOS needs RSA certificates on both sides")
	}
	return Errorf(CodeTLS, "the server refused our certificate (%v); use one from the server's authority", operation.Err)
}
