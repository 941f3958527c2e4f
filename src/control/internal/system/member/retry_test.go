package member

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetriesBackOffWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		moments := map[time.Duration]bool{}
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			began, tries := time.Now(), 0
			for retry := newRetrier(time.Second); retry.wait(ctx); tries++ {
				if moments[time.Since(began)] {
					t.Errorf("two servers try again at %v", time.Since(began))
				}
				moments[time.Since(began)] = true
			}
			if tries < 40 || tries > 130 {
				t.Errorf("%d tries in a minute, want about one a second", tries)
			}
		}
	})
}
