package client

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
	"github.com/railyard-hpc/railyard/src/control/internal/security"
)

// Direct is the Route to each host's own control port.
type Direct struct {
	Identity *security.Identity // nil for no TLS
}

// manyHosts suits a connection to one of thousands of hosts.
var manyHosts = []grpc.DialOption{
	// With gRPC's own buffers, a scan of 4,096 hosts takes half as much memory again.
	grpc.WithReadBufferSize(2 << 10),
	grpc.WithWriteBufferSize(2 << 10),
	// The caller's timeout bounds the connecting too. gRPC's own would cut a longer one short.
	grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 24 * time.Hour}),
}

// Connect implements Route. The socket is opened by the first call.
func (d Direct) Connect(_ context.Context, host string) (Conn, error) {
	return rpc.Dial(host, d.Identity, manyHosts...)
}

// MaxOpen implements Route.
func (Direct) MaxOpen() int {
	const (
		most    = 1024
		perHost = 3 // looking up a name takes two sockets, and a closing connection may linger
	)
	return min(RoomForFiles(perHost), most)
}

// CheckSessions implements Route.
func (Direct) CheckSessions(hosts int) error { return CheckFiles(hosts, 1) }
