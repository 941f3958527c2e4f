package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

const (
	// wave hosts are served at a time. More would only make each wait for the CPU, with its timeout running.
	wave = 64
	// largeAtOnce is the bytes that may be on their way in replies past the first of replyLimits.
	largeAtOnce = 2 * rpc.MaxMessage
)

// replyLimits are tried in turn. gRPC refuses a larger reply by its header, so
// many hosts can be asked at once although each might send 16 MiB.
var replyLimits = []int{128 << 10, 1 << 20, rpc.MaxMessage}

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

// Gather asks every host. When ctx ends it returns what has arrived. A host
// with a large reply is asked again, so the call must change nothing.
func Gather[R proto.Message](ctx context.Context, c *Client, hosts []string, q Query[R]) Replies[R] {
	folder, room := newFolder(q.Tidy), semaphore.NewWeighted(largeAtOnce)
	ask := func(address string, limit int) error {
		if limit > replyLimits[0] {
			if room.Acquire(ctx, int64(limit)) != nil {
				return ErrInterrupted
			}
			defer room.Release(int64(limit))
		}
		var reply rawReply
		if err := c.Call(ctx, address, func(ctx context.Context, conn grpc.ClientConnInterface) error {
			return conn.Invoke(ctx, q.Method, q.Request, &reply, grpc.MaxCallRecvMsgSize(limit), grpc.ForceCodec(codec{}))
		}); err != nil {
			return err
		}
		return folder.add(address, reply)
	}
	c.each(hosts, func(address string) (err error) {
		for _, limit := range replyLimits {
			if err = ask(address, limit); !errors.Is(err, rpc.ErrTooLarge) {
				break
			}
		}
		if err != nil {
			folder.fail(address, err)
		}
		if q.Done != nil {
			q.Done()
		}
		return err
	})
	return folder.replies()
}

// each calls work for every host. A worker whose host is much slower than the
// others is replaced, so that silent hosts do not hold up the rest.
func (c *Client) each(hosts []string, work func(string) error) {
	open := make(chan struct{}, c.Route.MaxOpen())
	var next atomic.Int64
	var usual atomic.Int64 // the time of the latest success: long when this machine is busy
	var unfinished sync.WaitGroup
	var worker func()
	worker = func() {
		for replaced := false; !replaced; {
			i := int(next.Add(1)) - 1
			if i >= len(hosts) {
				return
			}
			open <- struct{}{}
			patience := min(max(3*time.Duration(usual.Load()), c.Timeout/16), c.Timeout/4)
			replacement := time.AfterFunc(patience, worker)
			if began := time.Now(); work(hosts[i]) == nil {
				usual.Store(int64(time.Since(began)))
			}
			replaced = !replacement.Stop()
			<-open
			unfinished.Done()
		}
	}
	unfinished.Add(len(hosts))
	for range min(wave, len(hosts)) {
		go worker()
	}
	unfinished.Wait()
}
