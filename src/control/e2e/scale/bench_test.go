package scale

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
)

var libraryPairs = []struct {
	name string
	find func(testing.TB) testbed.Libraries
}{{"system", testbed.SystemLibraries}, {"current", testbed.CurrentLibraries}}

// local is a daos_server command on h. A first run finds no cache.
func local(b *testing.B, h *testbed.Host, first bool, args string) job {
	cache := b.TempDir()
	command := append([]string{testbed.Server(b)}, strings.Fields(args)...)
	j := job{on: h.With("XDG_CACHE_HOME=" + cache), command: command, runs: 10}
	if j.on.Must(b, j.command...); first {
		j.prepare = []string{"rm", "-r", filepath.Join(cache, "railyard")}
	}
	return j
}

// BenchmarkLocalScan is timed against the system's fi_info, on a host with 8 interfaces.
func BenchmarkLocalScan(b *testing.B) {
	h := withVeths(b, testbed.NewNetwork(b), 8)
	fiInfo := job{on: h, command: []string{testbed.NeedTool(b, "fi_info")}}
	for _, pair := range libraryPairs {
		b.Run("first/ucx+all/"+pair.name, func(b *testing.B) {
			scan := local(b, h.With(pair.find(b).Env()...), true, "network scan --ignore-config -p ucx+all")
			costs := measure(b, scan, fiInfo)
			report(b, "ms", costs[0].wallMs, costs[1].wallMs, 0.06)
			reportMemory(b, scan, 30)
		})
	}
	for _, c := range []struct {
		name   string
		target float64
	}{{"first", 1.05}, {"repeated", 0.035}} {
		b.Run(c.name+"/all", func(b *testing.B) {
			scan := local(b, h, c.name == "first", "network scan --ignore-config -p all")
			scan.runs = 3
			costs := measure(b, scan, fiInfo)
			report(b, "ms", costs[0].wallMs, costs[1].wallMs, c.target)
		})
	}
}

// BenchmarkServerScan is dmg asking one running server for all providers over TLS, against the system's ucx_info -d.
func BenchmarkServerScan(b *testing.B) {
	for _, c := range []struct {
		interfaces, runs int
		target           float64
	}{{8, 20, 0.8}, {256, 1, 0.04}} {
		b.Run(fmt.Sprint(c.interfaces, "-interfaces"), func(b *testing.B) {
			h := withVeths(b, testbed.NewNetwork(b), c.interfaces)
			_, dmg := startServer(b, h, generateCerts(b), "")
			scan := job{on: h, command: append(dmg, "network", "scan"), runs: 20}
			expect(b, h.Run(b, scan.command...), 0, "ucx+all", "ofi+tcp")
			costs := measure(b, scan, job{on: h, command: []string{testbed.NeedTool(b, "ucx_info"), "-d"}, runs: c.runs})
			report(b, "ms", costs[0].wallMs, costs[1].wallMs, c.target)
		})
	}
}

// BenchmarkCheck is timed against a scan of the same host, which has two engines and 8 interfaces.
func BenchmarkCheck(b *testing.B) {
	const settings = "provider: ucx+all\nengines: [{fabric_iface: v0}, {fabric_iface: v2}]\n"
	h := withVeths(b, testbed.NewNetwork(b), 8)
	// A local check also judges what a start needs: the certificates, the ports and the folders.
	certs := generateCerts(b)
	config := testbed.WriteFile(b, "daos_server.yml",
		transport(certs, "server")+"socket_dir: /dev/shm\ncontrol_metadata: {path: /dev/shm}\n"+settings)
	compare := func(name string, command func(*testing.B, string) job) {
		b.Run(name, func(b *testing.B) {
			costs := measure(b, command(b, "check"), command(b, "scan"))
			report(b, "ms", costs[0].wallMs, costs[1].wallMs, 1.5)
		})
	}
	compare("first", func(b *testing.B, verb string) job { return local(b, h, true, "network "+verb+" -o "+config) })
	compare("repeated", func(b *testing.B, verb string) job { return local(b, h, false, "network "+verb+" -o "+config) })
	compare("no-config", func(b *testing.B, verb string) job {
		return local(b, h, false, "network "+verb+" --ignore-config")
	})
	server, dmg := startServer(b, h, certs, settings)
	testbed.WaitFor(b, "the engines", func() bool { return strings.Count(server.Stderr(), "engine ready") == 2 })
	compare("beside-a-server", func(b *testing.B, verb string) job {
		return local(b, h, false, "network "+verb+" -o "+config)
	})
	compare("dmg", func(_ *testing.B, verb string) job {
		return job{on: h, command: slices.Concat(dmg, []string{"network", verb}), runs: 20}
	})
}

func plainClient(b *testing.B) string {
	plain := filepath.Join(b.TempDir(), "plainclient")
	if out, err := exec.Command("go", "build", "-o", plain, "./testdata/plainclient").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return plain
}

// BenchmarkFanOut is the CPU time of `dmg network scan` against that of a plain gRPC client.
func BenchmarkFanOut(b *testing.B) {
	plain := plainClient(b)
	compare := func(b *testing.B, ours, theirs fleet, target float64) {
		f := ours.start(b)
		scan := job{on: f.admin, command: f.command("network scan")}
		hosts := fmt.Sprintf("127.1.[0-%d].[0-255]", theirs.size/256-1)
		plainScan := append([]string{plain, hosts}, strings.Fields(theirs.certs)...)
		costs := measure(b, scan, job{on: theirs.start(b).admin, command: plainScan})
		report(b, "cpu-ms", costs[0].cpuMs, costs[1].cpuMs, target)
		reportMemory(b, scan, 64)
	}
	b.Run("4096-hosts/no-TLS", func(b *testing.B) { compare(b, fleet{size: 4096}, fleet{size: 4096}, 0.9) })
	b.Run("1024-hosts/generated-against-RSA", func(b *testing.B) {
		compare(b, fleet{size: 1024, certs: generateCerts(b)}, fleet{size: 1024, certs: rsaCerts(b)}, 0.28)
	})
}

// rsaCerts makes certificates with keys of the size that stock DAOS's have.
func rsaCerts(b *testing.B) string {
	dir := b.TempDir()
	var authority *x509.Certificate
	var signer *rsa.PrivateKey
	for _, name := range []string{"daosCA", "server", "admin"} {
		key, err := rsa.GenerateKey(rand.Reader, 3072)
		must(b, err)
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour),
			IsCA: authority == nil, BasicConstraintsValid: true,
		}
		if authority == nil {
			authority, signer = template, key
		}
		der, err := x509.CreateCertificate(rand.Reader, template, authority, &key.PublicKey, signer)
		must(b, err)
		must(b, os.WriteFile(filepath.Join(dir, name+".crt"),
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o400))
		must(b, os.WriteFile(filepath.Join(dir, name+".key"),
			pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o400))
	}
	return dir
}
