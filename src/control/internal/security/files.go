package security

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/text"
)

// maxFileSize leaves room for a distribution's whole bundle of authorities.
const maxFileSize = 1 << 20

// readPEM reads a file of certificates or a key, without the byte order marks that editors leave.
func readPEM(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileSize || info.Mode()&fs.ModeDevice != 0 {
		return nil, fmt.Errorf("%s is not a file of at most 1 MiB", path)
	}
	data, err := os.ReadFile(path)
	return bytes.ReplaceAll(data, []byte("\ufeff"), nil), err
}

// parseCertificates refuses a file that is cut short or damaged, where using the rest would drop an authority.
func parseCertificates(path string, data []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) < bytes.Count(data, []byte("-----BEGIN CERTIFICATE-----")) {
		return nil, fmt.Errorf("%s holds a certificate that is cut short or damaged", path)
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return certificates, nil
}

func readAuthorities(path string) ([]*x509.Certificate, error) {
	data, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	return parseCertificates(path, data)
}

// keyPair is a key with its certificate, which is followed by any intermediate authorities.
type keyPair struct {
	tls   tls.Certificate
	chain []*x509.Certificate
}

func readKeyPair(files config.Transport) (keyPair, error) {
	certificate, err := readPEM(files.Cert)
	if err != nil {
		return keyPair{}, err
	}
	key, err := readPEM(files.Key)
	if err != nil {
		return keyPair{}, err
	}
	var pair keyPair
	if pair.chain, err = parseCertificates(files.Cert, certificate); err != nil {
		return keyPair{}, err
	}
	if pair.tls, err = tls.X509KeyPair(certificate, key); err != nil {
		return keyPair{}, fmt.Errorf("%s with %s: %w", files.Cert, files.Key, err)
	}
	return pair, nil
}

// checkPrivate lets a group read an admin's key, as stock DAOS does. The agent runs as each user, so a group may read
// its key too, but not an RSA one: with that, stock DAOS signs its users' credentials, and its holder can pose as any.
func checkPrivate(path string, role Role, algorithm x509.PublicKeyAlgorithm) error {
	sharedAgent := role == Agent && algorithm != x509.RSA
	forbidden := fs.FileMode(0o077)
	if role == Admin || sharedAgent {
		forbidden = 0o037
	}
	info, err := os.Stat(path)
	if err != nil {
		return problem("cannot load the certificates: %v", err).WithFix("put the key back")
	}
	mode := info.Mode().Perm()
	if mode&forbidden == 0 {
		return nil
	}
	exposed := problem("others can read or change the key %s (mode %04o)", path, mode)
	switch {
	case sharedAgent: // 0400 would lock out the users of its group
		return exposed.WithFix("chmod 0440 %s", text.Shell(path))
	case role == Agent:
		return exposed.WithFix("chmod 0400 %s  # an RSA key lets its holder pose as any user of a stock DAOS; "+
			"a group may share one from `daos_server certs generate --key-type ecdsa`", text.Shell(path))
	}
	return exposed.WithFix("chmod 0400 %s", text.Shell(path))
}

func problem(format string, args ...any) finding.Finding {
	return finding.New(finding.Error, CodeCertificate, format, args...)
}

// fileVersion differs after any change to a file, of its mode too. A file that is missing has the zero value.
type fileVersion struct {
	inode   uint64
	size    int64
	changed time.Time // the inode's time, which `cp -p` and rsync cannot set back
}

// versions are those of the authority's file, the certificate and the key.
type versions [3]fileVersion

func versionsOf(files config.Transport) versions {
	var all versions
	for i, path := range []string{files.CA, files.Cert, files.Key} {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			all[i] = fileVersion{stat.Ino, stat.Size, time.Unix(stat.Ctim.Unix())}
		}
	}
	return all
}

// changedWithin reports whether any of the files has changed in the last period.
func (v versions) changedWithin(period time.Duration) bool {
	return slices.ContainsFunc(v[:], func(f fileVersion) bool { return time.Since(f.changed).Abs() < period })
}
