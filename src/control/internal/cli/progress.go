package cli

import (
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Progress draws a bar on stderr if that is a terminal. Call step as each of total items ends, and finish after the last.
func Progress(what string, total int) (step, finish func()) {
	if total < 2 || !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}, func() {}
	}
	bar := progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(what), progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	// The bar's own throttle would leave a stale count standing while silent hosts are waited for.
	var done atomic.Int64
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-tick:
				_ = bar.Set64(done.Load())
			case <-stop:
				_ = bar.Finish()
				return
			}
		}
	}()
	return func() { done.Add(1) }, func() {
		close(stop)
		<-stopped
	}
}
