package testbed

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
)

var portsTried atomic.Int64

// FreePort returns a port of loopback that this process gives to nobody else. It is
// below those that the kernel chooses, so it stays free while its server is down.
func FreePort(t testing.TB) int {
	t.Helper()
	const first, count, apart = 11000, 9000, 251
	for range count {
		port := first + (os.Getpid()*apart+int(portsTried.Add(1)))%count
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			check(t, listener.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}
