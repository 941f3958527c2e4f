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

// checkPrivate lets a group read an admin's key, as stock DAOS does, and an agent's, since the agent runs as each user.
func checkPrivate(path string, role Role) error {
	forbidden := fs.FileMode(0o077)
	if role == Admin || role == Agent {
		forbidden = 0o037
	}
	info, err := os.Stat(path)
	if err != nil {
		return problem("cannot load the certificates: %v", err).WithFix("put the key back")
	}
	if mode := info.Mode().Perm(); mode&forbidden != 0 {
		safe := "0400"
		if role == Agent { // 0400 would lock out the users of its group
			safe = "0440"
		}
		return problem("others can read or change the key %s (mode %04o)", path, mode).
			WithFix("chmod %s %s", safe, text.Shell(path))
	}
	return nil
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
