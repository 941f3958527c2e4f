package client

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

const (
	// working hosts are served at a time. More would only make each wait for the CPU, with its timeout running.
	working = 64
	// maxOpen also counts the hosts that are silent, which cost a socket but no CPU.
	maxOpen = 1024
)

// Group is the hosts that gave one reply.
type Group[R proto.Message] struct {
	Hosts []string
	Reply R
}

// Replies is what a set of hosts said, with equal ones folded, in the order of their first host.
type Replies[R proto.Message] struct {
	Groups []Group[R]
	Errors map[string][]string // hosts by error text
}

// Err tells how many hosts failed, if any.
func (r Replies[R]) Err() error {
	failed, answered := 0, 0
	for _, hosts := range r.Errors {
		failed += len(hosts)
	}
	for _, g := range r.Groups {
		answered += len(g.Hosts)
	}
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d hosts failed", failed, failed+answered)
}

// Query is one call to make on many hosts.
type Query[R proto.Message] struct {
	Method  string
	Request proto.Message
	// Tidy puts a reply in its canonical form before it is compared, or rejects it. It may be nil.
	Tidy func(R) error
	// Done is called as each host ends. It may be nil.
	Done func()
}

// Gather asks every host. When ctx ends it returns what has arrived.
func Gather[R proto.Message](ctx context.Context, c *Client, hosts []string, q Query[R]) Replies[R] {
	folder := folder[R]{tidy: q.Tidy, byBytes: map[digest]*Group[R]{}, errors: map[string][]string{}}
	c.each(ctx, hosts, func(address string) error {
		var reply rawReply
		err := c.Call(ctx, address, func(ctx context.Context, conn *grpc.ClientConn) error {
			return conn.Invoke(ctx, q.Method, q.Request, &reply, grpc.ForceCodec(rawCodec{}))
		})
		folder.add(address, reply, err)
		if q.Done != nil {
			q.Done()
		}
		return err
	})
	return folder.replies()
}

// each calls work for every host. One that is much slower than the others gives
// up its turn and waits aside, so that silent hosts do not hold up the rest.
func (c *Client) each(ctx context.Context, hosts []string, work func(string) error) {
	open := make(chan struct{}, openLimit())
	turns := make(chan struct{}, working)
	var usual atomic.Int64 // the time of the latest success: long when this machine is busy
	var wg sync.WaitGroup
	for _, address := range hosts {
		if ctx.Err() != nil {
			_ = work(address) // only to record the interruption
			continue
		}
		open <- struct{}{}
		turns <- struct{}{}
		wg.Go(func() {
			yield := sync.OnceFunc(func() { <-turns })
			slow := time.AfterFunc(max(c.Timeout/16, 3*time.Duration(usual.Load())), yield)
			if began := time.Now(); work(address) == nil && slow.Stop() {
				usual.Store(int64(time.Since(began)))
			}
			slow.Stop()
			yield()
			<-open
		})
	}
	wg.Wait()
}

// openLimit leaves file descriptors for name lookups.
func openLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return working
	}
	files := int(min(limit.Cur, 2*maxOpen))
	return min(max(files/3-4, files-2*working-16, 1), maxOpen)
}
