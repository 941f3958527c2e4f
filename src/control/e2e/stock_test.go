package e2e

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/railyard-hpc/railyard/src/control/internal/testutil/testbed"
	"github.com/railyard-hpc/railyard/src/proto/ctl"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// siteCertificates are what DAOS's own script makes: RSA, with a role for a name and no SAN.
func siteCertificates(t *testing.T) string {
	dir := t.TempDir()
	var ca *x509.Certificate
	var caKey *rsa.PrivateKey
	for _, name := range []string{"daosCA", "server", "admin", "agent"} {
		key := must(rsa.GenerateKey(rand.Reader, 2048))
		template := &x509.Certificate{
			Subject:  pkix.Name{Organization: []string{"DAOS"}, CommonName: name},
			NotAfter: time.Now().Add(time.Hour), IsCA: ca == nil, BasicConstraintsValid: true,
		}
		if ca == nil {
			ca, caKey = template, key
		}
		der := must(x509.CreateCertificate(rand.Reader, template, ca, &key.PublicKey, caKey))
		for ending, block := range map[string]*pem.Block{
			".crt": {Type: "CERTIFICATE", Bytes: der},
			".key": {Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)},
		} {
			must(0, os.WriteFile(filepath.Join(dir, name+ending), pem.EncodeToMemory(block), 0o400))
		}
	}
	return dir
}

func transportConfig(caDir, dir, role string) string {
	return fmt.Sprintf("transport_config: {ca_cert: %s/daosCA.crt, cert: %s/%s.crt, key: %[2]s/%[3]s.key}\n",
		caDir, dir, role)
}

// stockTLS is either side of stock DAOS: TLS 1.2 with one suite.
func stockTLS(dir, role string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(dir + "/daosCA.crt")))
	return &tls.Config{
		Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(dir+"/"+role+".crt", dir+"/"+role+".key"))},
		MinVersion:   tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
		CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_256_GCM_SHA384},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: roots, InsecureSkipVerify: true,
	}
}

// startOnLoopback starts a server with the given config lines, and returns it with its address.
func startOnLoopback(t *testing.T, lines string) (*testbed.Process, string) {
	t.Helper()
	port := testbed.FreePort(t)
	file := testbed.WriteFile(t, "daos_server.yml",
		fmt.Sprintf("port: %d\ncontrol_iface: lo\nsocket_dir: %s\ncontrol_metadata: {path: %[2]s}\n%s",
			port, shortDir(t), lines))
	server := testbed.Local(t).Start(t, testbed.Server(t), "start", "-o", file)
	server.WaitForOutput(t, "listening")
	return server, fmt.Sprint("127.0.0.1:", port)
}

func stockScan(t *testing.T, address string, security *tls.Config, provider string) (*ctl.NetworkScanResp, error) {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(security))))
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-daos-component", "admin", "x-daos-version", "2.9.100")
	return ctl.NewCtlSvcClient(conn).NetworkScan(ctx, &ctl.NetworkScanReq{Provider: provider})
}

func TestWhoMayScan(t *testing.T) {
	site := siteCertificates(t)
	generated, _ := certificates(t)
	_, withRSA := startOnLoopback(t, transportConfig(site, site, "server"))
	_, withP256 := startOnLoopback(t, transportConfig(generated, generated, "server"))

	t.Run("stock dmg", func(t *testing.T) {
		if reply, err := stockScan(t, withRSA, stockTLS(site, "admin"), "all"); err != nil || reply.GetNumacount() < 1 {
			t.Fatal(reply, err)
		}
		_, err := stockScan(t, withRSA, stockTLS(site, "admin"), "ucx+al")
		details := status.Convert(err).Details()
		if status.Code(err) != codes.Internal || len(details) != 1 {
			t.Fatal(err)
		}
		info := details[0].(*errdetails.ErrorInfo)
		if info.GetReason() != "proto.fault.Fault" || info.GetMetadata()["Resolution"] != "did you mean ucx+all?" {
			t.Error(info)
		}
	})
	t.Run("refused", func(t *testing.T) {
		anonymous, older := stockTLS(site, "admin"), stockTLS(generated, "admin")
		anonymous.Certificates, older.CipherSuites = nil, nil
		for name, err := range map[string]error{
			"another authority":   second(stockScan(t, withRSA, stockTLS(generated, "admin"), "all")),
			"no certificate":      second(stockScan(t, withRSA, anonymous, "all")),
			"TLS 1.2 without RSA": second(stockScan(t, withP256, older, "all")),
		} {
			if status.Code(err) != codes.Unavailable {
				t.Errorf("%s gives %v", name, err)
			}
		}
		if _, err := stockScan(t, withRSA, stockTLS(site, "agent"), "all"); status.Code(err) != codes.PermissionDenied {
			t.Errorf("a wrong role gives %v", err)
		}
	})
	t.Run("dmg says why", func(t *testing.T) {
		for transport, want := range map[string]string{
			transportConfig(generated, generated, "admin"): "",
			transportConfig(generated, generated, "agent"): `the role "agent" may not call NetworkScan`,
			transportConfig(generated, site, "admin"):      "authority",
			transportConfig(site, generated, "admin"):      "from another authority",
			"transport_config: {allow_insecure: true}":     "if it needs TLS",
		} {
			control := testbed.WriteFile(t, "daos_control.yml", transport)
			result := testbed.Local(t).Run(t, testbed.Dmg(t), "-o", control, "-l", withP256, "network", "scan")
			expectOutput(t, result, min(len(want), 1), want)
		}
	})
}

func second[T any](_ T, err error) error { return err }

// stockServer answers as DAOS 2.8 does, faults included: an error for ucx+all, repeats, and no fixed order.
type stockServer struct{ ctl.UnimplementedCtlSvcServer }

func (stockServer) NetworkScan(ctx context.Context, request *ctl.NetworkScanReq) (*ctl.NetworkScanResp, error) {
	if len(metadata.ValueFromIncomingContext(ctx, "x-daos-version")) > 0 {
		return nil, status.Error(codes.Internal, "incompatible components")
	}
	reply := &ctl.NetworkScanResp{Numacount: 2, Corespernuma: 24}
	for entry := range map[string]bool{
		"ucx+all ib0": true, "ucx+all ib1": true, "ucx+all  ib1": true, "ofi+verbs;ofi_rxm ib0": true, "ofi+cxi hsn0": true,
	} {
		words := strings.Fields(entry)
		if slices.Contains([]string{"", "all", words[0]}, request.GetProvider()) && request.GetProvider() != "ucx+all" {
			reply.Interfaces = append(reply.Interfaces, &ctl.FabricInterface{
				Provider: words[0], Device: words[1], Netdevclass: 32,
			})
		}
	}
	if len(reply.Interfaces) == 0 {
		return nil, fmt.Errorf("no fabric interfaces found with provider %s", request.GetProvider())
	}
	return reply, nil
}

func TestScanningStockServers(t *testing.T) {
	site := siteCertificates(t)
	serve := func(role string) string {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		server := grpc.NewServer(grpc.Creds(credentials.NewTLS(stockTLS(site, role))))
		ctl.RegisterCtlSvcServer(server, stockServer{})
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return listener.Addr().String()
	}
	control := testbed.WriteFile(t, "daos_control.yml", transportConfig(site, site, "admin"))
	hosts := serve("server") + "," + serve("server") + "," + serve("server")
	dmg := func(args ...string) testbed.Result {
		return testbed.Local(t).Run(t, append([]string{testbed.Dmg(t), "-o", control, "network"}, args...)...)
	}
	for provider, rows := range map[string]string{
		"ucx+all": "ucx+all ib0 - - ucx+all ib1 - -", "ofi+verbs": "ofi+verbs;ofi_rxm ib0 - -", "ofi+cxi": "ofi+cxi hsn0 - -",
	} {
		result := dmg("scan", "-l", hosts, "-p", provider)
		text := strings.Join(strings.Fields(result.Stdout), " ")
		if result.Status != 0 || !strings.HasSuffix(text, "- "+rows) || strings.Count(text, "NUMA Socket 0") != 1 {
			t.Error(result)
		}
	}
	expectOutput(t, dmg("scan", "-l", hosts, "-p", "ucx+tcp"), 1, "no interface offers ucx+tcp")
	expectOutput(t, dmg("plan", "-l", hosts), 1, "of stock DAOS, only `network scan`")
	expectOutput(t, dmg("scan", "-l", serve("agent")), 1, "the peer is no server")
}
