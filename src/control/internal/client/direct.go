package client

import (
	"context"
	"math"
	"syscall"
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
	grpc.WithMaxHeaderListSize(64 << 10),
	// The caller's timeout bounds the connecting too. gRPC's own would cut a longer one short.
	grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 24 * time.Hour}),
}

// Connect implements Route. The socket is opened by the first call.
func (d Direct) Connect(_ context.Context, host string) (Conn, error) {
	return rpc.Dial(host, d.Identity, manyHosts...)
}

// MaxOpen implements Route. It keeps within the limit on file descriptors.
func (Direct) MaxOpen() int {
	const (
		most     = 1024
		reserved = 16 // for the standard streams and the runtime
		perHost  = 3  // looking up a name takes two sockets, and a closing connection may linger
	)
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return wave
	}
	files := int(min(limit.Cur, math.MaxInt32))
	return min(max((files-reserved)/perHost, 1), most)
}
