package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

// ErrInterrupted is the error of each host that had not answered at Ctrl-C.
var ErrInterrupted = errors.New("interrupted before an answer came")

var errTooLarge = errors.New("the reply is larger than the limit of 16 MiB; narrow a scan with -p")

// Explain puts an error of a call under ctx in plain words, with what to do.
func (c *Client) Explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	deadline, bounded := ctx.Deadline()
	s, fromGRPC := status.FromError(err)
	if fault, ok := rpc.FaultIn(s); ok {
		return fault
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ErrInterrupted
	case s.Code() == codes.DeadlineExceeded, bounded && !time.Now().Before(deadline):
		return fmt.Errorf("no answer within %s; check the host and its firewall, or raise --timeout", c.Timeout)
	case fromGRPC:
		return c.explainStatus(s)
	}
	return explainConnect(err)
}

func explainConnect(err error) error {
	var (
		lookup    *net.DNSError
		plain     tls.RecordHeaderError
		authority x509.UnknownAuthorityError
		invalid   x509.CertificateInvalidError
		operation *net.OpError
		errno     syscall.Errno
	)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("the server refused the connection; check that daos_server runs there, on this port")
	case errors.As(err, &lookup):
		return fmt.Errorf("the name does not resolve (%s); check the host list", lookup.Err)
	case errors.As(err, &plain):
		return errors.New("the server does not speak TLS; use -i if it runs with allow_insecure")
	case errors.As(err, &authority):
		return errors.New("the server's certificate is from another authority; use the same daosCA.crt on both sides")
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return errors.New("the server's certificate has expired or is not valid yet; check the clocks, or make new certificates")
	case errors.Is(err, security.ErrNotAServer):
		return fmt.Errorf("the peer is no server: %w; give it server.crt", err)
	case errors.As(err, &operation) && operation.Op == "remote error":
		return refusedTLS(operation.Err.Error())
	case errors.As(err, &errno):
		return fmt.Errorf("cannot connect: %w; check the network to the host", errno)
	}
	return fmt.Errorf("the TLS handshake failed: %.200s; check that the port is daos_server's, and both sides' transport_config", err.Error())
}

func refusedTLS(alert string) error {
	if strings.Contains(alert, "protocol version") {
		return errors.New("the server has no TLS version in common with us; stock DAOS needs its site's RSA certificates on both sides")
	}
	return fmt.Errorf("the server refused our certificate (%s); use an admin.crt from the server's authority", alert)
}

func (c *Client) explainStatus(s *status.Status) error {
	switch message := s.Message(); s.Code() {
	case codes.Unavailable:
		// Under TLS 1.3 the server's verdict on our certificate comes after the handshake, as gRPC's text.
		if _, alert, ok := strings.Cut(message, "remote error: "); ok {
			return refusedTLS(strings.Trim(alert, `"`))
		}
		if !strings.Contains(message, "connection") && !strings.Contains(message, "error reading") && !strings.Contains(message, "write") {
			break
		}
		if c.tls == nil {
			return errors.New("the server closed the connection; if it needs TLS, drop -i and allow_insecure")
		}
		return errors.New("the server closed the connection; see its log, and use an admin.crt from its authority")
	case codes.Unimplemented:
		return errors.New("the server does not have this call; of stock DAOS, only `network scan` can be asked")
	case codes.ResourceExhausted:
		return errTooLarge
	}
	return errors.New(s.Message())
}
