// Package security is the control plane's mutual TLS, its roles and its certificates.
package security

import (
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// CodeCertificate marks certificate files that cannot be used.
const CodeCertificate finding.Code = "certificate"

// ErrNotAServer is a peer whose certificate is from our CA, but has another role.
var ErrNotAServer = errors.New(`the common name of its certificate is not "server"`)

// Identity is one side's certificate and the authority that it trusts.
type Identity struct {
	own   tls.Certificate
	roots *x509.CertPool
}

// Load reads the files of a transport_config for a role. Without TLS the Identity is nil.
func Load(t config.Transport, role Role) (*Identity, error) {
	if t.Insecure {
		return nil, nil
	}
	id := &Identity{roots: x509.NewCertPool()}
	ca, err := os.ReadFile(t.CA)
	if err == nil && !id.roots.AppendCertsFromPEM(ca) {
		err = fmt.Errorf("%s holds no PEM certificate", t.CA)
	}
	if err == nil {
		if id.own, err = tls.LoadX509KeyPair(t.Cert, t.Key); err != nil {
			err = fmt.Errorf("%s with %s: %w", t.Cert, t.Key, err)
		}
	}
	if err != nil {
		fix := "name them under transport_config, or make a set with `daos_server certs generate --dir /etc/daos/certs`"
		if ca != nil { // a new set would have another authority
			fix = fmt.Sprintf("copy %s.crt and %[1]s.key from the set that %s belongs to, for this user to read", role, t.CA)
		}
		return nil, finding.New(finding.Error, CodeCertificate, "cannot load the certificates: %v", err).WithFix("%s", fix)
	}
	if role == Server {
		own, err := x509.ParseCertificates(slices.Concat(id.own.Certificate...))
		if err == nil {
			_, err = id.verifyServer(own)
		}
		if err != nil {
			return nil, finding.New(finding.Error, CodeCertificate, "no client would accept %s: %v", t.Cert, err).WithFix("use the server.crt that %s signed", t.CA)
		}
	}
	return id, checkPrivate(t.Key, role)
}

// checkPrivate follows stock DAOS: only an admin's key may be shared with a group.
func checkPrivate(path string, role Role) error {
	forbidden := fs.FileMode(0o077)
	if role == Admin {
		forbidden = 0o037
	}
	info, err := os.Stat(path)
	if err == nil && info.Mode().Perm()&forbidden != 0 {
		return finding.New(finding.Error, CodeCertificate, "others can read or change the key %s (mode %04o)", path, info.Mode().Perm()).
			WithFix("chmod 0400 %s", text.Shell(path))
	}
	return err
}

// base needs TLS 1.3, unless the key is RSA: a site's DAOS certificates may meet stock DAOS, which has one suite.
func (id *Identity) base() *tls.Config {
	c := &tls.Config{Certificates: []tls.Certificate{id.own}, MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, SessionTicketsDisabled: true}
	if _, isRSA := id.own.PrivateKey.(*rsa.PrivateKey); isRSA {
		c.MinVersion = tls.VersionTLS12
		c.CipherSuites = []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, tls.TLS_RSA_WITH_AES_256_GCM_SHA384}
	}
	return c
}

// ServerTLS accepts only clients with a certificate from the authority.
func (id *Identity) ServerTLS() *tls.Config {
	c := id.base()
	c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, id.roots
	return c
}

// ClientTLS accepts only a peer that the authority has named "server".
func (id *Identity) ClientTLS() *tls.Config {
	c := id.base()
	// Always offer our certificate, so that a server of another CA says so, not that there was none.
	c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.own, nil }
	// DAOS certificates name a role and no host, so VerifyConnection replaces the default check.
	c.InsecureSkipVerify = true
	var accepted atomic.Pointer[acceptance]
	c.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		if accepted.Load().covers(leaf) {
			return nil
		}
		chain, err := id.verifyServer(state.PeerCertificates)
		if err == nil {
			accepted.Store(&acceptance{chain})
		}
		return err
	}
	return c
}

// acceptance is a verified chain. A cluster's servers share one certificate, and
// its signature need be checked but once; each still proves that it holds the key.
type acceptance struct{ chain []*x509.Certificate }

func (a *acceptance) covers(leaf *x509.Certificate) bool {
	return a != nil && a.chain[0].Equal(leaf) && !slices.ContainsFunc(a.chain, func(c *x509.Certificate) bool { return time.Now().After(c.NotAfter) })
}

func (id *Identity) verifyServer(presented []*x509.Certificate) ([]*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: id.roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range presented[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := presented[0].Verify(options)
	if err != nil {
		return nil, err
	}
	if Role(presented[0].Subject.CommonName) != Server {
		return nil, ErrNotAServer
	}
	return chains[0], nil
}
