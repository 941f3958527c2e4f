package security

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const validYears = 10

type pemFile struct {
	name string
	mode fs.FileMode
	pem.Block
}

// Generate writes an authority's certificate and a pair for each role into dir, and returns their
// paths. It writes all or nothing and replaces no file. The authority's key is thrown away, so that nobody can steal it.
func Generate(dir string) ([]string, error) {
	files, err := issueAll()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("%w; name a folder that you can write with --dir", err)
	}
	var written []string
	for _, file := range files {
		path := filepath.Join(dir, file.name)
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.mode)
		if err == nil {
			written = append(written, path)
			err = errors.Join(pem.Encode(f, &file.Block), f.Close())
		}
		if err != nil {
			for _, path := range written {
				_ = os.Remove(path)
			}
			return nil, fmt.Errorf("%w; nothing was written, so name an empty folder that you can write with --dir", err)
		}
	}
	return written, nil
}

func issueAll() ([]pemFile, error) {
	ca := &x509.Certificate{IsCA: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign}
	caDER, caKey, err := issue("DAOS CA", ca, nil, nil)
	if err == nil {
		ca, err = x509.ParseCertificate(caDER)
	}
	if err != nil {
		return nil, err
	}
	files := []pemFile{{"daosCA.crt", 0o644, pem.Block{Type: "CERTIFICATE", Bytes: caDER}}}
	for _, role := range []Role{Server, Admin, Agent} {
		leaf := &x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
		if role == Server {
			leaf.ExtKeyUsage = append(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
			leaf.DNSNames = []string{string(Server)} // for general gRPC tools, which want a name to check
		}
		der, key, err := issue(string(role), leaf, ca, caKey)
		if err != nil {
			return nil, err
		}
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return nil, err
		}
		files = append(files,
			pemFile{string(role) + ".crt", 0o644, pem.Block{Type: "CERTIFICATE", Bytes: der}},
			pemFile{string(role) + ".key", 0o400, pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}})
	}
	return files, nil
}

// issue signs template under a new key. Without a signer it signs itself.
func issue(name string, template, signer *x509.Certificate, signerKey *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer, signerKey = template, key
	}
	template.Subject = pkix.Name{Organization: []string{"DAOS"}, CommonName: name}
	template.NotBefore = time.Now().AddDate(0, 0, -1) // for hosts whose clocks lag
	template.NotAfter, template.BasicConstraintsValid = time.Now().AddDate(validYears, 0, 0), true
	der, err := x509.CreateCertificate(rand.Reader, template, signer, &key.PublicKey, signerKey)
	return der, key, err
}
