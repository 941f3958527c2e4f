// Package security is the control plane's mutual TLS, its roles and its certificates.
package security

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// CodeCertificate marks certificate files that cannot be used.
const CodeCertificate finding.Code = "certificate"

const (
	// settleTime is how long after a change the files may still be in the middle of being replaced.
	settleTime = time.Second
	settlePoll = 20 * time.Millisecond
)

// Identity is one side's certificate and the authorities that it trusts. It reads its files again when they have
// changed. While they cannot be used, as when only one of a pair has been replaced, it keeps what it had.
// A nil Identity stands for no TLS.
type Identity struct {
	files config.Transport
	role  Role
	log   logrus.FieldLogger

	mu       sync.Mutex
	inUse    *material
	lastRead versions
	settled  bool  // whether lastRead was old enough for any later change to show in it
	refused  error // why the files as they are cannot be used
	servers  map[*serverConn]bool
}

// material is what the files held at one time. It never changes.
type material struct {
	own         keyPair
	authorities []*x509.Certificate
	pool        *x509.CertPool
}

func newMaterial(own keyPair, authorities []*x509.Certificate) *material {
	return &material{own: own, authorities: authorities, pool: poolOf(authorities)}
}

func (m *material) equal(other *material) bool {
	return slices.EqualFunc(m.own.chain, other.own.chain, (*x509.Certificate).Equal) &&
		slices.EqualFunc(m.authorities, other.authorities, (*x509.Certificate).Equal)
}

// Load reads the files of a transport_config for a role. Without TLS the Identity is nil. Its error is a finding.
func Load(files config.Transport, role Role) (*Identity, error) {
	if files.Insecure {
		return nil, nil
	}
	silent := logrus.New()
	silent.SetOutput(io.Discard)
	id := &Identity{files: files, role: role, log: silent, lastRead: versionsOf(files), servers: map[*serverConn]bool{}}
	id.settled = !id.lastRead.changedWithin(settleTime)

	// A program that starts between the copying of a certificate and of its key has nothing to fall back on.
	loaded, err := id.read()
	deadline := time.Now().Add(2 * settleTime)
	for err != nil && time.Now().Before(deadline) && versionsOf(files).changedWithin(settleTime) {
		time.Sleep(settlePoll)
		loaded, err = id.read()
	}
	if err == nil {
		err = id.validate(loaded)
	}
	if err != nil {
		return nil, err
	}
	id.inUse = loaded
	return id, nil
}

// LogTo names the log for denied calls and for changes of the files. Call it before the Identity is used.
func (id *Identity) LogTo(log logrus.FieldLogger) {
	if id != nil {
		id.log = log
	}
}

// Expiry is when the certificate in use, or the authority that signed it, ends. It is zero without TLS.
func (id *Identity) Expiry() time.Time {
	if id == nil {
		return time.Time{}
	}
	return id.current().expiry()
}

// read parses the files, and does not judge what they hold.
func (id *Identity) read() (*material, error) {
	authorities, err := readAuthorities(id.files.CA)
	if err != nil {
		fix := "name them under transport_config, or " + id.howToGetASet()
		if id.role == Admin {
			fix = "for hosts that run no server, add --ssh, which needs none; otherwise " + fix
		}
		return nil, id.loadProblem(err, fix)
	}
	own, err := readKeyPair(id.files)
	if err != nil {
		return nil, id.loadProblem(err, fmt.Sprintf(
			"copy %s.crt and %[1]s.key from the set that %s belongs to, for this user to read", id.role, id.files.CA))
	}
	return newMaterial(own, authorities), nil
}

func (id *Identity) loadProblem(err error, fix string) error {
	if id.role == Agent && errors.Is(err, fs.ErrPermission) {
		fix = "have an admin give the key, unless it is RSA, to a group that this user is in, with mode 0440, " +
			"and let all read the certificates and their folder"
	}
	return problem("cannot load the certificates: %v", err).WithFix("%s", fix)
}

// howToGetASet never has a client make one, since its system would not trust that.
func (id *Identity) howToGetASet() string {
	if id.role == Agent {
		return "copy daosCA.crt, agent.crt and agent.key from the set that the servers use now"
	}
	return "make a set with `daos_server certs generate --dir /etc/daos/certs`"
}

// current returns what a new connection should use.
func (id *Identity) current() *material {
	id.mu.Lock()
	defer id.mu.Unlock()
	// Two writes within one tick of the file system's clock look like one, so new files are read every time.
	// So are files that were refused: a certificate that is not valid yet will be.
	now := versionsOf(id.files)
	if now != id.lastRead || !id.settled || id.refused != nil {
		id.lastRead = now
		id.settled = !now.changedWithin(settleTime)
		id.reload()
	}
	return id.inUse
}

func (id *Identity) reload() {
	loaded, err := id.read()
	if err == nil {
		err = id.validate(loaded)
	}
	if err == nil {
		id.refused = nil
		id.use(loaded)
		return
	}
	if id.refused == nil || err.Error() != id.refused.Error() {
		id.refused = err
		id.log.WithError(err).Warn("the certificate files cannot be used as they are; keeping the previous certificate")
	}
	// A fault in our own pair must not keep an authority trusted that has been taken out.
	if authorities, err := readAuthorities(id.files.CA); err == nil {
		mixed := newMaterial(id.inUse.own, authorities)
		if err := mixed.verify(mixed.own.chain, x509.ExtKeyUsageAny); err == nil {
			id.use(mixed)
		}
	}
}

func (id *Identity) use(loaded *material) {
	if !loaded.equal(id.inUse) {
		id.inUse = loaded
		fields := logrus.Fields{"authorities": len(loaded.authorities), "expires": formatTime(loaded.expiry())}
		id.log.WithFields(fields).Info("read the changed certificate files")
		id.closeUntrusted()
	}
}

// validate says why peers would refuse m, or why it is unsafe.
func (id *Identity) validate(m *material) error {
	if err := checkDates(id.files.Cert, m.own.chain...); err != nil {
		return id.dateProblem(err)
	}
	if err := checkDates("the authority in "+id.files.CA, m.issuer()...); err != nil {
		return id.dateProblem(err)
	}
	if id.role == Server {
		if err := id.validateServer(m); err != nil {
			return err
		}
	}
	return checkPrivate(id.files.Key, id.role, m.own.chain[0].PublicKeyAlgorithm)
}

func (id *Identity) validateServer(m *material) error {
	if err := m.verifyServer(m.own.chain); err != nil {
		return problem("no client would accept %s: %v", id.files.Cert, err).
			WithFix("use the server.crt that %s signed", id.files.CA)
	}
	if err := m.verify(m.own.chain, x509.ExtKeyUsageClientAuth); err != nil {
		return problem("%s lacks the extended key usage clientAuth, which a server needs to call other servers",
			id.files.Cert).WithFix("issue it with `extendedKeyUsage = serverAuth, clientAuth`, " +
			"or make a new set with `daos_server certs generate`")
	}
	return nil
}

func (id *Identity) dateProblem(err error) error {
	if errors.Is(err, ErrNotYetValid) {
		return problem("%v", err).WithFix("check this host's clock, and that of the host which made the certificate")
	}
	if id.role == Agent {
		return problem("%v", err).WithFix("check this host's clock, or %s", id.howToGetASet())
	}
	return problem("%v", err).WithFix("check this host's clock, or make a new set with `daos_server certs generate`")
}
