package security

import (
	"context"
	"crypto/rsa"
	"crypto/tls"
	"errors"
	"net"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// baseTLS needs TLS 1.3 unless the key is RSA. Then the peer may be stock DAOS, which has one suite of TLS 1.2.
func (m *material) baseTLS() *tls.Config {
	c := &tls.Config{
		Certificates:           []tls.Certificate{m.own.tls},
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"h2"},
		SessionTicketsDisabled: true,
	}
	if _, isRSA := m.own.tls.PrivateKey.(*rsa.PrivateKey); isRSA {
		c.MinVersion = tls.VersionTLS12
		c.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_RSA_WITH_AES_256_GCM_SHA384}
	}
	return c
}

// serverTLS accepts only clients with a certificate from a trusted authority.
func (m *material) serverTLS() *tls.Config {
	c := m.baseTLS()
	c.ClientAuth = tls.RequireAndVerifyClientCert
	c.ClientCAs = m.pool
	return c
}

// clientTLS accepts only a peer that a trusted authority has named "server".
func (m *material) clientTLS() *tls.Config {
	c := m.baseTLS()
	// Always offer our certificate, so that a server of another authority says so, and not that there was none.
	c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &m.own.tls, nil }
	// DAOS certificates name a role and no host, so VerifyConnection replaces the default check.
	c.InsecureSkipVerify = true
	c.VerifyConnection = func(state tls.ConnectionState) error { return m.verifyServer(state.PeerCertificates) }
	return c
}

// DialOption secures a lasting connection to a server. Each new handshake uses the files as they are then.
func (id *Identity) DialOption() grpc.DialOption {
	return grpc.WithTransportCredentials(id.Credentials())
}

// Credentials are for either side of a gRPC connection. Each handshake uses the files as they are then.
func (id *Identity) Credentials() credentials.TransportCredentials {
	if id == nil {
		return insecure.NewCredentials()
	}
	return reloadingCredentials{credentials.NewTLS(nil), id}
}

// reloadingCredentials are gRPC's TLS credentials, made anew for each handshake.
type reloadingCredentials struct {
	credentials.TransportCredentials // only describes the protocol
	id                               *Identity
}

func (c reloadingCredentials) Clone() credentials.TransportCredentials { return c }

func (c reloadingCredentials) ClientHandshake(
	ctx context.Context, authority string, conn net.Conn,
) (net.Conn, credentials.AuthInfo, error) {
	m := c.id.current()
	secured, info, err := credentials.NewTLS(m.clientTLS()).ClientHandshake(ctx, authority, conn)
	return c.id.track(secured, conn, info, m), info, err
}

func (c reloadingCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	m := c.id.current()
	secured, info, err := credentials.NewTLS(m.serverTLS()).ServerHandshake(conn)
	// Other failures are not logged: a port scan or a load balancer's probe would fill the log.
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		certificate := refused.UnverifiedCertificates[0]
		cause := checkDates("the certificate", certificate)
		if cause == nil {
			cause = refused.Err
		}
		caller := describeCaller(Role(certificate.Subject.CommonName), conn.RemoteAddr())
		c.id.log.WithFields(logrus.Fields{"caller": caller, "cause": cause}).Warn("refused a certificate")
	}
	return c.id.track(secured, conn, info, m), info, err
}
