package security

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/config"
	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSet(t testing.TB, options GenerateOptions) string {
	dir := t.TempDir()
	_, err := Generate(dir, options)
	check(t, err)
	return dir
}

func filesOf(dir string, role Role) config.Transport {
	base := filepath.Join(dir, string(role))
	return config.Transport{CA: filepath.Join(dir, "daosCA.crt"), Cert: base + ".crt", Key: base + ".key"}
}

func load(t rapid.TB, files config.Transport, role Role) *Identity {
	t.Helper()
	id, err := Load(files, role)
	check(t, err)
	return id
}

func contents(t rapid.TB, path ...string) []byte {
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

// overwrite writes in place, as cp does.
func overwrite(t rapid.TB, path string, data []byte) {
	_ = os.Chmod(path, 0o600) // it may not exist yet
	check(t, os.WriteFile(path, data, 0o600))
}

// customSet writes an authority and one pair, after edit has changed their templates.
func customSet(t *testing.T, role Role, edit func(authority, leaf *x509.Certificate)) config.Transport {
	authorityFields, leafFields := authorityTemplate(), roleTemplate(role, ECDSA)
	edit(authorityFields, leafFields)
	authority, err := issue(authorityFields, ECDSA, nil)
	check(t, err)
	leaf, err := issue(leafFields, ECDSA, authority)
	check(t, err)
	key, err := leaf.encodeKey()
	check(t, err)
	files := filesOf(t.TempDir(), role)
	overwrite(t, files.CA, encodeCertificates(authority.certificate))
	overwrite(t, files.Cert, encodeCertificates(leaf.certificate))
	overwrite(t, files.Key, key)
	return files
}

// serve runs a real gRPC server, and returns its address and its log.
func serve(t *testing.T, id *Identity) (string, *logtest.Hook) {
	log, entries := logtest.NewNullLogger()
	id.LogTo(log)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer(id.ServerOptions()...)
	healthpb.RegisterHealthServer(server, health.NewServer())
	ctl.RegisterCtlSvcServer(server, ctl.UnimplementedCtlSvcServer{})
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	t.Cleanup(server.Stop)
	return listener.Addr().String(), entries
}

func dial(t rapid.TB, address string, id *Identity) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, id.DialOption())
	check(t, err)
	return conn
}

func ping(conn *grpc.ClientConn) error {
	_, err := healthpb.NewHealthClient(conn).Check(context.Background(), &healthpb.HealthCheckRequest{})
	return err
}

func pingAnew(t rapid.TB, address string, id *Identity) error {
	conn := dial(t, address, id)
	defer conn.Close()
	return ping(conn)
}

func logged(log *logtest.Hook, parts ...string) int {
	count := 0
	for _, entry := range log.AllEntries() {
		line, _ := (&logrus.TextFormatter{DisableQuote: true}).Format(entry)
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(string(line), part) }) {
			count++
		}
	}
	return count
}

func TestLoadNamesTheCause(t *testing.T) {
	hourAgo, inAnHour := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	for name, c := range map[string]struct {
		role Role
		edit func(authority, leaf *x509.Certificate)
		want string
	}{
		"expired":           {Server, func(_, c *x509.Certificate) { c.NotAfter = hourAgo }, "server.crt has expired"},
		"expired admin":     {Admin, func(_, c *x509.Certificate) { c.NotAfter = hourAgo }, "admin.crt has expired"},
		"early":             {Server, func(_, c *x509.Certificate) { c.NotBefore = inAnHour }, "server.crt is not valid yet"},
		"expired authority": {Agent, func(c, _ *x509.Certificate) { c.NotAfter = hourAgo }, "daosCA.crt has expired"},
		"another role":      {Server, func(_, c *x509.Certificate) { c.Subject.CommonName = "admin" }, `is not "server"`},
		"no clientAuth": {Server, func(_, c *x509.Certificate) {
			c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		}, "lacks the extended key usage clientAuth"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load(customSet(t, c.role, c.edit), c.role)
			f, _ := errors.AsType[finding.Finding](err)
			if f.Code != CodeCertificate || f.Fix == "" || !strings.Contains(f.Message, c.want) {
				t.Errorf("got %v, want a finding with %q", err, c.want)
			}
		})
	}
}

func TestAClientIsNeverToldToMakeItsOwnSet(t *testing.T) {
	open := filesOf(newSet(t, GenerateOptions{}), Agent)
	check(t, os.Chmod(open.Key, 0o644))
	expired := customSet(t, Agent, func(_, leaf *x509.Certificate) { leaf.NotAfter = time.Now().Add(-time.Hour) })
	for name, c := range map[string]struct {
		files config.Transport
		fix   string
	}{
		"no files":          {filesOf(t.TempDir(), Agent), "the set that the servers use"},
		"expired":           {expired, "the set that the servers use"},
		"a key open to all": {open, "chmod 0440"},
	} {
		if _, err := Load(c.files, Agent); err == nil || !strings.Contains(err.Error(), c.fix) {
			t.Errorf("%s: got %v, want the fix %q", name, err, c.fix)
		}
	}
}

func TestAServersKeyMayNotBeShared(t *testing.T) {
	dir := newSet(t, GenerateOptions{})
	for role, accepted := range map[Role]bool{Admin: true, Agent: true, Server: false} {
		files := filesOf(dir, role)
		check(t, os.Chmod(files.Key, 0o440))
		if _, err := Load(files, role); (err == nil) != accepted {
			t.Errorf("%s: got %v", role, err)
		}
	}
}

func TestAnAgentsKeyThatStockDAOSCouldUseMayNotBeShared(t *testing.T) {
	testbed.Long(t)
	files := filesOf(newSet(t, GenerateOptions{KeyType: RSA}), Agent)
	load(t, files, Agent)
	check(t, os.Chmod(files.Key, 0o440))
	if _, err := Load(files, Agent); err == nil || !strings.Contains(err.Error(), "chmod 0400") {
		t.Errorf("got %v", err)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	files := filesOf(newSet(t, GenerateOptions{}), Server)
	for _, path := range []string{files.CA, files.Cert, files.Key} {
		overwrite(t, path, []byte("\ufeff"+strings.ReplaceAll(string(contents(t, path)), "\n", "\r\n")))
	}
	load(t, files, Server)
}

func TestExpiryIsTheEarliestInTheChain(t *testing.T) {
	soon := time.Now().Add(48 * time.Hour).Truncate(time.Second)
	for name, edit := range map[string]func(authority, leaf *x509.Certificate){
		"certificate": func(_, c *x509.Certificate) { c.NotAfter = soon },
		"authority":   func(c, _ *x509.Certificate) { c.NotAfter = soon },
	} {
		if got := load(t, customSet(t, Server, edit), Server).Expiry(); !got.Equal(soon) {
			t.Errorf("%s: got %v, want %v", name, got, soon)
		}
	}
}

func TestAServersDatesAreToldApart(t *testing.T) {
	for want, edit := range map[error]func(_, leaf *x509.Certificate){
		ErrExpired:     func(_, c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) },
		ErrNotYetValid: func(_, c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) },
	} {
		peer, err := readKeyPair(customSet(t, Server, edit))
		check(t, err)
		client := load(t, filesOf(newSet(t, GenerateOptions{}), Admin), Admin).current().clientTLS()
		if err := client.VerifyConnection(tls.ConnectionState{PeerCertificates: peer.chain}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestDenialsAreLoggedWithTheirCaller(t *testing.T) {
	dir := newSet(t, GenerateOptions{})
	address, log := serve(t, load(t, filesOf(dir, Server), Server))
	conn := dial(t, address, load(t, filesOf(dir, Agent), Agent))
	defer conn.Close()
	check(t, ping(conn))
	_, err := ctl.NewCtlSvcClient(conn).NetworkScan(t.Context(), &ctl.NetworkScanReq{})
	if status.Code(err) != codes.PermissionDenied || logged(log, "denied", "agent at 127.0.0.1:", "NetworkScan") != 1 {
		t.Errorf("got %v, and the log %v", err, log.AllEntries())
	}

	stranger := filesOf(newSet(t, GenerateOptions{}), Admin)
	stranger.CA = filepath.Join(dir, "daosCA.crt")
	if pingAnew(t, address, load(t, stranger, Admin)) == nil {
		t.Error("a certificate of another authority was accepted")
	}
	testbed.WaitFor(t, "the log", func() bool {
		return logged(log, "refused a certificate", "admin at 127.0.0.1:", "unknown authority") > 0
	})
}

// Each file is written in random pieces and in a random order, and a new connection is made after every piece.
func TestHalfReplacedFilesBreakNoConnection(t *testing.T) {
	old := newSet(t, GenerateOptions{})
	renewed := newSet(t, GenerateOptions{Renew: filepath.Join(old, "daosCA.crt")})
	live := filesOf(t.TempDir(), Server)
	admins := map[string]*Identity{}
	for _, dir := range []string{old, renewed} {
		files := filesOf(dir, Admin)
		files.CA = filepath.Join(renewed, BothAuthorities)
		admins[dir] = load(t, files, Admin)
	}
	install := func(t rapid.TB, dir string) {
		overwrite(t, live.CA, contents(t, dir, "daosCA.crt"))
		overwrite(t, live.Cert, contents(t, dir, "server.crt"))
		overwrite(t, live.Key, contents(t, dir, "server.key"))
	}
	install(t, old)
	server := load(t, live, Server)
	address, _ := serve(t, server)

	rounds := 0
	rapid.Check(t, func(t *rapid.T) {
		rounds++
		if rounds > 10 && !t.Failed() {
			return // each round has a dozen handshakes
		}
		install(t, old)
		check(t, pingAnew(t, address, admins[old]))
		replace := func(path, from string, admin *Identity) {
			data := contents(t, renewed, from)
			for _, size := range []int{0, rapid.IntRange(1, len(data)).Draw(t, "written"), len(data)} {
				overwrite(t, path, data[:size])
				check(t, pingAnew(t, address, admin))
			}
		}
		replace(live.CA, BothAuthorities, admins[old])
		for _, path := range rapid.Permutation([]string{live.Cert, live.Key}).Draw(t, "order") {
			replace(path, filepath.Base(path), admins[old])
		}
		replace(live.CA, "daosCA.crt", admins[renewed])
		check(t, pingAnew(t, address, load(t, filesOf(renewed, Admin), Admin)))
		if pingAnew(t, address, admins[old]) == nil {
			t.Fatal("the old authority is still trusted")
		}
	})
}

func TestARemovedAuthorityEndsAnOpenAdminConnection(t *testing.T) {
	dir, other := newSet(t, GenerateOptions{}), newSet(t, GenerateOptions{})
	files, admin := filesOf(dir, Server), filesOf(other, Admin)
	own := contents(t, files.CA)
	overwrite(t, files.CA, slices.Concat(own, contents(t, admin.CA)))
	admin.CA = filepath.Join(t.TempDir(), "daosCA.crt")
	overwrite(t, admin.CA, own)
	address, log := serve(t, load(t, files, Server))
	conn := dial(t, address, load(t, admin, Admin))
	defer conn.Close()
	check(t, ping(conn))

	check(t, os.Remove(files.Key)) // a fault in the server's own pair does not hold it up
	overwrite(t, files.CA, own)
	for range 2 {
		if err := ping(conn); status.Code(err) != codes.PermissionDenied {
			t.Errorf("got %v", err)
		}
	}
	if logged(log, "cannot be used", "server.key") != 1 {
		t.Errorf("the missing key should be logged once: %v", log.AllEntries())
	}
}

func TestARemovedAuthorityEndsAStreamBetweenServers(t *testing.T) {
	for _, end := range []string{"caller", "called"} {
		t.Run("at the "+end, func(t *testing.T) {
			ours, theirs := filesOf(newSet(t, GenerateOptions{}), Server), filesOf(newSet(t, GenerateOptions{}), Server)
			own := contents(t, ours.CA)
			both := slices.Concat(own, contents(t, theirs.CA))
			overwrite(t, ours.CA, both)
			overwrite(t, theirs.CA, both)
			id := load(t, ours, Server)
			caller, called := id, load(t, theirs, Server)
			if end == "called" {
				caller, called = called, caller
			}
			address, _ := serve(t, called)
			conn := dial(t, address, caller)
			defer conn.Close()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			stream, err := healthpb.NewHealthClient(conn).Watch(ctx, &healthpb.HealthCheckRequest{})
			check(t, err)
			_, err = stream.Recv()
			check(t, err)

			overwrite(t, ours.CA, own)
			check(t, id.Check(time.Now()).Err()) // as a server does every minute
			if _, err := stream.Recv(); status.Code(err) != codes.Unavailable || ping(conn) == nil {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLoadWaitsForTheRestOfAPair(t *testing.T) {
	files, renewed := filesOf(newSet(t, GenerateOptions{}), Admin), filesOf(newSet(t, GenerateOptions{}), Admin)
	overwrite(t, files.Cert, contents(t, renewed.Cert))
	timer := time.AfterFunc(2*settlePoll, func() { _ = os.Rename(renewed.Key, files.Key) }) // Load shows a failure
	defer timer.Stop()
	load(t, files, Admin)
}

func TestGenerateWritesAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	overwrite(t, filepath.Join(dir, "agent.key"), []byte("mine"))
	_, err := Generate(dir, GenerateOptions{})
	left, _ := os.ReadDir(dir)
	if err == nil || len(left) != 1 || string(contents(t, dir, "agent.key")) != "mine" {
		t.Errorf("got %v, and the files %v", err, left)
	}
	_, err = Generate(t.TempDir(), GenerateOptions{Renew: filepath.Join(newSet(t, GenerateOptions{}), "server.crt")})
	if err == nil || !strings.Contains(err.Error(), "holds no authority") {
		t.Errorf("renewing a server's certificate gave %v", err)
	}
}

func TestARenewedRSASetSpeaksStocksOnlySuite(t *testing.T) {
	testbed.Long(t)
	old := newSet(t, GenerateOptions{KeyType: RSA})
	dir := newSet(t, GenerateOptions{Renew: filepath.Join(old, "daosCA.crt")})
	address, _ := serve(t, load(t, filesOf(dir, Server), Server))
	stock := load(t, filesOf(dir, Admin), Admin).current().clientTLS()
	stock.MaxVersion = tls.VersionTLS12
	stock.CipherSuites = []uint16{tls.TLS_RSA_WITH_AES_256_GCM_SHA384}
	conn, err := tls.Dial("tcp", address, stock)
	check(t, err)
	conn.Close()
	if !slices.Equal(contents(t, dir, "clients/agent.crt"), contents(t, dir, "agent.crt")) {
		t.Error("stock's folder of clients lacks the agent's certificate")
	}
}

func FuzzParseCertificates(f *testing.F) {
	authority := contents(f, newSet(f, GenerateOptions{}), "daosCA.crt")
	f.Add(authority)
	f.Add(slices.Concat(authority, authority[:100]))
	f.Fuzz(func(t *testing.T, data []byte) {
		certificates, err := parseCertificates("file", data)
		if (err == nil) != (len(certificates) > 0) {
			t.Errorf("got %d certificates and %v", len(certificates), err)
		}
	})
}
