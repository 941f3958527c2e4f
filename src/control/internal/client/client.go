// Package client makes typed calls to one host or to thousands. A Route says how the hosts are reached.
package client

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

// Conn carries calls to one host.
type Conn interface {
	grpc.ClientConnInterface
	Close() error
}

// Route is a way to reach hosts. Each leads to the same gRPC services, so a call is written once.
type Route interface {
	// Connect opens a connection, which outlives ctx. If that takes time, the route bounds it.
	// Its error does not name the host.
	Connect(ctx context.Context, host string) (Conn, error)
	// MaxOpen is how many hosts may be asked at once.
	MaxOpen() int
	// CheckSessions says why connections to so many hosts cannot all be held open, if so.
	CheckSessions(hosts int) error
}

// Client holds what every call of one command shares.
type Client struct {
	Route   Route
	Timeout time.Duration // for each host, from when its turn comes
	Log     logrus.FieldLogger

	// Progress, if set, is told when many hosts are asked. The client calls step as each ends, and finish at the end.
	Progress func(what string, total int) (step, finish func())
}

// New returns a Client that calls each host's control port and shows id, or uses no TLS if id is nil.
func New(id *security.Identity, timeout time.Duration) *Client {
	return &Client{Route: Direct{Identity: id}, Timeout: timeout, Log: logrus.StandardLogger()}
}

// Connect opens a connection for several calls or a stream. Pass their errors through Explain.
func (c *Client) Connect(ctx context.Context, host string) (Conn, error) {
	conn, err := c.Route.Connect(ctx, host)
	return conn, c.Explain(ctx, err)
}

// Call connects to one host and runs call there, within the timeout. Its error has been through Explain.
func (c *Client) Call(
	ctx context.Context, host string, call func(context.Context, grpc.ClientConnInterface) error,
) error {
	began := time.Now()
	conn, err := c.Connect(ctx, host)
	if err == nil {
		defer conn.Close()
		ctx, cancel := context.WithTimeout(ctx, c.Timeout)
		defer cancel()
		err = c.Explain(ctx, call(ctx, conn))
	}
	c.Log.Debugf("asked %s in %v, with the error %v", host, time.Since(began), err)
	return err
}

// errInterrupted is the error of each host that had not answered at Ctrl-C.
var errInterrupted = rpc.Errorf(rpc.CodeCanceled, "interrupted before an answer came")

// Explain puts the error of a call under ctx in plain words, with what to do.
// The words do not name the host, so that equal errors fold. rpc.CodeOf gives the code.
func (c *Client) Explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	err = rpc.Decode(err)
	if fault, ok := errors.AsType[finding.Finding](err); ok {
		return fault
	}
	deadline, bounded := ctx.Deadline()
	expired := bounded && !time.Now().Before(deadline) // a server may notice before our own timer does
	switch code := rpc.CodeOf(err); {
	case errors.Is(ctx.Err(), context.Canceled):
		return errInterrupted
	case code == rpc.CodeTimeout, expired:
		return rpc.Errorf(rpc.CodeTimeout,
			"no answer within %s; check the host and its firewall, or raise --timeout", c.Timeout)
	case code == rpc.CodeUnimplemented:
		return rpc.Errorf(code, "the server does not have this call; of stock DAOS, only `network scan` can be asked, "+
			"and an older Railyard needs an upgrade")
	}
	return err
}

func (c *Client) progress(what string, total int) (step, finish func()) {
	if c.Progress == nil {
		return func() {}, func() {}
	}
	return c.Progress(what, total)
}
