package rpc

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// gRPC's own pool has no size between 32 KiB and 1 MiB. A leader that sends each of a thousand servers a list of
// 100 KiB would clear and hold ten times that.
func init() {
	pool, _ := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20) // which refuses only absurd sizes
	experimental.SetDefaultBufferPool(pool)
}
