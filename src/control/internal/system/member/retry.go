package member

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// retrier spaces the tries of something that keeps failing. Its jitter keeps
// a thousand servers that lost the same leader from all calling at the same moments.
type retrier struct{ *backoff.ExponentialBackOff }

// newRetrier waits for a twentieth of longest at first, and for about longest in the end.
func newRetrier(longest time.Duration) retrier {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval = longest / 20
	delays.MaxInterval = longest
	return retrier{delays}
}

// wait reports whether ctx has lasted until the next try.
func (r retrier) wait(ctx context.Context) bool {
	select {
	case <-time.After(r.NextBackOff()):
		return true
	case <-ctx.Done():
		return false
	}
}
