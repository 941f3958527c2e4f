package supervisor

import (
	"testing"
	"time"
)

func TestAfterCrash(t *testing.T) {
	for name, tc := range map[string]struct {
		earlier int
		served  time.Duration
		want    decision
	}{
		"first crash":         {0, 0, decision{crashes: 1, delay: 200 * time.Millisecond}},
		"second crash":        {1, time.Second, decision{crashes: 2, delay: 400 * time.Millisecond}},
		"last try":            {3, 0, decision{crashes: 4, delay: 1600 * time.Millisecond}},
		"crash loop":          {4, 9 * time.Second, decision{crashes: 5, giveUp: true}},
		"after a steady time": {4, 10 * time.Second, decision{crashes: 1, delay: 200 * time.Millisecond}},
	} {
		if got := afterCrash(tc.earlier, tc.served); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
