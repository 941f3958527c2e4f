package client

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
)

// wave is how many hosts are asked at a time. More would only make each wait for the CPU, with its timeout running.
const wave = 64

// question makes a call on one host. Beside the answer it gives a message that is equal for equal answers.
type question[T any] func(context.Context, grpc.ClientConnInterface) (T, proto.Message, error)

// gather asks every host, and folds equal answers. When ctx ends it returns what has arrived.
func gather[T any](ctx context.Context, c *Client, hosts []string, ask question[T]) answer.Set[T] {
	all := newCollector[T](maxReplies)
	c.each("Asking hosts", len(hosts), func(i int) {
		host := hosts[i]
		err := c.Call(ctx, host, func(ctx context.Context, conn grpc.ClientConnInterface) error {
			value, message, err := ask(ctx, conn)
			if err != nil {
				return err
			}
			return all.add(host, value, message)
		})
		if err != nil {
			all.fail(host, err)
		}
	})
	return all.set()
}

// each calls work for every host, a wave at a time. If no host of a full wave ends for a while, they are
// taken to be silent and another wave starts beside them. So silent hosts cost about one timeout in all.
func (c *Client) each(what string, hosts int, work func(index int)) {
	step, finish := c.progress(what, hosts)
	defer finish()
	var open errgroup.Group
	open.SetLimit(c.Route.MaxOpen())
	current := make(chan struct{}, wave)
	for i := range hosts {
		select {
		case current <- struct{}{}:
		case <-time.After(c.Timeout / 16):
			current = make(chan struct{}, wave)
			current <- struct{}{}
		}
		own := current
		open.Go(func() error {
			work(i)
			step()
			<-own
			return nil
		})
	}
	_ = open.Wait() // work returns no error
}
