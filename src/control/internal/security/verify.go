package security

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Why a certificate of a trusted authority is refused.
var (
	ErrNotAServer  = errors.New(`the common name of its certificate is not "server"`)
	ErrExpired     = errors.New("has expired")
	ErrNotYetValid = errors.New("is not valid yet")
)

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

// verify checks a certificate, followed by its intermediate authorities, for one use.
func (m *material) verify(presented []*x509.Certificate, usage x509.ExtKeyUsage) error {
	if err := checkDates("the certificate", presented[0]); err != nil {
		return err
	}
	_, err := presented[0].Verify(x509.VerifyOptions{
		Roots:         m.pool,
		Intermediates: poolOf(presented[1:]),
		KeyUsages:     []x509.ExtKeyUsage{usage},
	})
	return err
}

func (m *material) verifyServer(presented []*x509.Certificate) error {
	if err := m.verify(presented, x509.ExtKeyUsageServerAuth); err != nil {
		return err
	}
	if Role(presented[0].Subject.CommonName) != Server {
		return ErrNotAServer
	}
	return nil
}

// issuer returns the authority that signed our certificate, or nothing if the file does not hold it.
// An authority that was issued again under the same key may be there twice, and the later end counts.
func (m *material) issuer() []*x509.Certificate {
	top := m.own.chain[len(m.own.chain)-1]
	signers := slices.DeleteFunc(slices.Clone(m.authorities), func(authority *x509.Certificate) bool {
		return top.CheckSignatureFrom(authority) != nil
	})
	if len(signers) == 0 {
		return nil
	}
	return []*x509.Certificate{slices.MaxFunc(signers, byEnd)}
}

func (m *material) expiry() time.Time {
	return slices.MinFunc(slices.Concat(m.own.chain, m.issuer()), byEnd).NotAfter
}

func byEnd(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

// checkDates tells a certificate that has ended from one that has not begun, which x509 reports alike.
func checkDates(name string, certificates ...*x509.Certificate) error {
	now := time.Now()
	for _, certificate := range certificates {
		if now.After(certificate.NotAfter) {
			return fmt.Errorf("%s %w: it ended on %s", name, ErrExpired, formatTime(certificate.NotAfter))
		}
		if now.Before(certificate.NotBefore) {
			return fmt.Errorf("%s %w: it begins on %s", name, ErrNotYetValid, formatTime(certificate.NotBefore))
		}
	}
	return nil
}

func formatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
