package security

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	validYears = 10
	rsaBits    = 3072 // as in stock DAOS's own sets
)

// BothAuthorities is the file of a renewal that holds the old authority and the new one.
const BothAuthorities = "daosCA-both.crt"

// KeyType is the kind of key in a set. It can be the value of a flag.
type KeyType string

// The kinds of key.
const (
	ECDSA KeyType = "ecdsa"
	RSA   KeyType = "rsa" // the only kind that stock DAOS accepts
)

// Set implements pflag.Value.
func (k *KeyType) Set(value string) error {
	*k = KeyType(strings.ToLower(strings.TrimSpace(value)))
	if *k != ECDSA && *k != RSA {
		return fmt.Errorf("use %s or %s", ECDSA, RSA)
	}
	return nil
}

func (k *KeyType) String() string { return string(*k) }

// Type implements pflag.Value.
func (*KeyType) Type() string { return "TYPE" }

func (k *KeyType) newKey() (crypto.Signer, error) {
	if *k == RSA {
		return rsa.GenerateKey(rand.Reader, rsaBits)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// GenerateOptions describe a set. The zero value is a first set with ECDSA keys.
type GenerateOptions struct {
	KeyType KeyType // if empty, that of the renewed authority, or else ECDSA
	Renew   string  // the file of the authority that the new set is to replace
}

type outputFile struct {
	name string
	mode fs.FileMode
	data []byte
}

// Generate writes an authority's certificate and a pair for each role into dir, and returns their paths. It writes
// all or nothing and replaces no file. The authority's key is thrown away, so that nobody can steal it.
func Generate(dir string, options GenerateOptions) ([]string, error) {
	var renewed []*x509.Certificate
	if options.Renew != "" {
		var err error
		renewed, err = readAuthorities(options.Renew)
		if err == nil && !slices.ContainsFunc(renewed, func(c *x509.Certificate) bool { return c.IsCA }) {
			err = fmt.Errorf("%s holds no authority", options.Renew)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; give --renew the daosCA.crt that the servers use now", err)
		}
		if options.KeyType == "" && renewed[0].PublicKeyAlgorithm == x509.RSA {
			options.KeyType = RSA
		}
	}
	files, err := issueSet(options.KeyType, renewed)
	if err != nil {
		return nil, err
	}
	return writeAll(dir, files)
}

func writeAll(dir string, files []outputFile) ([]string, error) {
	var written []string
	for _, file := range files {
		path := filepath.Join(dir, file.name)
		if err := writeNew(path, file); err != nil {
			for _, path := range written {
				_ = os.Remove(path) // the first error is the one to report
			}
			return nil, fmt.Errorf("%w; nothing was written, so name an empty folder that you can write with --dir", err)
		}
		written = append(written, path)
	}
	return written, nil
}

func writeNew(path string, file outputFile) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.mode)
	if err != nil {
		return err
	}
	_, err = f.Write(file.data)
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func issueSet(keyType KeyType, renewed []*x509.Certificate) ([]outputFile, error) {
	authority, err := issue(authorityTemplate(), keyType, nil)
	if err != nil {
		return nil, err
	}
	files := []outputFile{{"daosCA.crt", 0o644, encodeCertificates(authority.certificate)}}
	if renewed != nil {
		both := encodeCertificates(append(renewed, authority.certificate)...)
		files = append(files, outputFile{BothAuthorities, 0o644, both})
	}
	for _, role := range []Role{Server, Admin, Agent} {
		pair, err := issue(roleTemplate(role, keyType), keyType, authority)
		if err != nil {
			return nil, err
		}
		key, err := pair.encodeKey()
		if err != nil {
			return nil, err
		}
		certificate := outputFile{string(role) + ".crt", 0o644, encodeCertificates(pair.certificate)}
		files = append(files, certificate, outputFile{string(role) + ".key", 0o400, key})
		if keyType == RSA && role != Server {
			// Stock daos_server does not start without this folder, and checks its clients' signatures against it.
			certificate.name = filepath.Join("clients", certificate.name)
			files = append(files, certificate)
		}
	}
	return files, nil
}

func newTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"DAOS"}, CommonName: name},
		NotBefore:             time.Now().AddDate(0, 0, -1), // for hosts whose clocks lag
		NotAfter:              time.Now().AddDate(validYears, 0, 0),
		BasicConstraintsValid: true,
	}
}

func authorityTemplate() *x509.Certificate {
	template := newTemplate("DAOS CA")
	template.IsCA = true
	template.MaxPathLenZero = true
	template.KeyUsage = x509.KeyUsageCertSign
	return template
}

func roleTemplate(role Role, keyType KeyType) *x509.Certificate {
	template := newTemplate(string(role))
	template.KeyUsage = x509.KeyUsageDigitalSignature
	if keyType == RSA {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment // stock DAOS's cipher suite encrypts to the key
	}
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	if role == Server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		template.DNSNames = []string{string(Server)} // for general gRPC tools, which want a name to check
	}
	return template
}

// issued is a new certificate with its key.
type issued struct {
	certificate *x509.Certificate
	key         crypto.Signer
}

// issue makes a key and has signer certify it. Without a signer the certificate signs itself.
func issue(template *x509.Certificate, keyType KeyType, signer *issued) (*issued, error) {
	key, err := keyType.newKey()
	if err != nil {
		return nil, err
	}
	if signer == nil {
		signer = &issued{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, key.Public(), signer.key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &issued{certificate, key}, err
}

func (i *issued) encodeKey() ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(i.key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func encodeCertificates(certificates ...*x509.Certificate) []byte {
	var data []byte
	for _, certificate := range certificates {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return data
}
