package cli

import (
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// copies counts the bytes of all copies of the program to hosts. There is one terminal, so there is one count.
var copies struct{ total, done atomic.Int64 }

// Copying announces a copy of size bytes, which the bar of Progress shows while it lasts.
// Call advance as bytes are sent, and for the rest if the copy fails.
func Copying(size int64) (advance func(bytes int64)) {
	copies.total.Add(size)
	return func(bytes int64) { copies.done.Add(bytes) }
}

// Progress draws a bar on stderr if that is a terminal.
// Call step as each of total items ends, and finish after the last.
func Progress(what string, total int) (step, finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}, func() {}
	}
	var done atomic.Int64
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		var line barLine
		defer line.clear()
		// The bar's own throttle would leave a stale count standing while silent hosts are waited for.
		for tick := time.Tick(50 * time.Millisecond); ; {
			switch copied, toCopy := copies.done.Load(), copies.total.Load(); {
			case copied < toCopy:
				line.draw("Copying daos_server (MiB)", copied>>20, toCopy>>20+1)
			case total > 1:
				line.draw(what, done.Load(), int64(total))
			default:
				line.clear()
			}
			select {
			case <-tick:
			case <-stop:
				return
			}
		}
	}()
	step = func() { done.Add(1) }
	finish = func() {
		close(stop)
		<-stopped
	}
	return step, finish
}

// barLine is the terminal's last line, which shows one bar at a time.
type barLine struct {
	bar   *progressbar.ProgressBar // nil while the line is empty
	what  string
	total int64
}

func (l *barLine) draw(what string, done, total int64) {
	if l.bar == nil || what != l.what || total != l.total {
		l.clear()
		l.what, l.total = what, total
		l.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(what),
			progressbar.OptionShowCount(),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionClearOnFinish())
	}
	_ = l.bar.Set64(done)
}

func (l *barLine) clear() {
	if l.bar != nil {
		_ = l.bar.Finish()
		l.bar = nil
	}
}
