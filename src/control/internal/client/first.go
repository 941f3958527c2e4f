package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// stagger is a host's head start over the next one.
const stagger = 250 * time.Millisecond

// First gives the first good reply to a call that any of the hosts can answer, and the
// host that gave it. Several may get the call, so it must change nothing.
func First[R any](
	ctx context.Context, c *Client, hosts []string, call func(context.Context, grpc.ClientConnInterface) (R, error),
) (reply R, host string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	type outcome struct {
		reply R
		index int
		err   error
	}
	outcomes := make(chan outcome, len(hosts))
	ask := func(index int) {
		o := outcome{index: index}
		o.err = c.Call(ctx, hosts[index], func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			o.reply, err = call(ctx, conn)
			return err
		})
		outcomes <- o
	}
	var fault, firstErr error
	for asked, ended := 0, 0; ; {
		if asked < len(hosts) && fault == nil && (asked == 0 || ctx.Err() == nil) {
			go ask(asked)
			asked++
		}
		if ended == asked {
			if asked > 1 {
				firstErr = fmt.Errorf("none of %d hosts answered; %w", asked, firstErr)
			}
			return reply, "", cmp.Or(fault, firstErr)
		}
		select {
		case o := <-outcomes:
			ended++
			if o.err == nil {
				return o.reply, hosts[o.index], nil
			}
			if o.index == 0 {
				firstErr = fmt.Errorf("%s: %w", hosts[0], o.err)
			}
			// A fault is the system's answer. Only a host that is already being asked may still know better.
			if _, ok := errors.AsType[finding.Finding](o.err); ok && fault == nil {
				fault = o.err
				defer time.AfterFunc(stagger, cancel).Stop()
			}
		case <-time.After(stagger):
		}
	}
}
