// Command plainclient is the yardstick of dmg's fan-out: one goroutine and one
// connection with gRPC's defaults for each host. It does not decode the replies.
//
// Usage: plainclient HOSTS [CERTS]
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
)

func main() {
	hosts, err := hostlist.Expand(os.Args[1:2], 10001)
	must(err)
	security := insecure.NewCredentials()
	if len(os.Args) > 2 {
		security = stockTLS(os.Args[2])
	}
	var calls sync.WaitGroup
	for _, address := range hosts {
		calls.Go(func() {
			conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(security))
			must(err)
			defer conn.Close()
			must(conn.Invoke(context.Background(), "/ctl.CtlSvc/NetworkScan", &emptypb.Empty{}, &emptypb.Empty{}, grpc.WaitForReady(true)))
		})
	}
	calls.Wait()
}

// stockTLS is stock DAOS's only suite, which costs an RSA client less than Go's default does.
func stockTLS(dir string) credentials.TransportCredentials {
	own, err := tls.LoadX509KeyPair(dir+"/admin.crt", dir+"/admin.key")
	must(err)
	authority, err := os.ReadFile(dir + "/daosCA.crt")
	must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	return credentials.NewTLS(&tls.Config{
		Certificates: []tls.Certificate{own}, RootCAs: roots, ServerName: "server",
		MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_256_GCM_SHA384},
	})
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
