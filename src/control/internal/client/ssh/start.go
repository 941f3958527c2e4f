package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

const (
	// copiesAtOnce keeps each copy fast on a slow link. Where hosts share a home, only so many are made at all.
	copiesAtOnce = 8
	// lookAgain is how often a host that waits for its copy looks whether another host has put it there.
	// That also tells it that dmg is still there.
	lookAgain = 5 * time.Second
)

// startServer is dmg's side of start.sh. A message out of turn is an error, so that no host can keep it going forever.
//
// A login that has failed takes no input. What it printed says more than the error of a write would.
func (r *Route) startServer(ctx context.Context, l *login) error {
	_, _ = io.WriteString(l, r.script)
	var sending *upload
	hasTurn := false
	// A turn lasts until the copy is checked and in place, so that the next host of a shared home finds it.
	defer func() {
		if sending != nil {
			sending.abandon()
		}
		if hasTurn {
			<-r.copies
		}
	}()
	for {
		m, err := l.nextMessage()
		if err != nil {
			return err
		}
		mayCopy := r.options.Program != nil && sending == nil
		switch {
		case m.word+" "+m.detail == rpc.LoginReady:
			return rpc.WriteSetup(l, r.options.Setup)
		case m.word == "ready":
			return errOtherRelease
		case m.word == "failed":
			return r.scriptError(m.detail)
		case m.word == "starting" && !l.startedInstalled:
			l.startedInstalled = true
		case m.word == "missing" && mayCopy && !hasTurn:
			// Another host's copy may have arrived in a shared home meanwhile, so a new turn starts with a look.
			hasTurn = r.awaitTurn(ctx)
			announce(l, 0)
		case m.word == "missing" && mayCopy:
			data, err := r.options.Program.encoded(m.detail)
			if err != nil {
				return err
			}
			sending = &upload{data: data, left: data.Size(), advance: r.options.Copying(data.Size())}
			announce(l, data.Size())
		case m.word == "next" && sending != nil && sending.left > 0:
			if err := sending.sendPart(l); errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
		default:
			return fmt.Errorf("the login printed %.60q out of turn; try again, and check what its start-up files print",
				rpc.LoginMark+m.word)
		}
	}
}

// announce answers "missing" with how many bytes will be sent. With none, the host looks for the program again.
func announce(l *login, bytes int64) { _, _ = fmt.Fprintf(l, "%*d", answerSize, bytes) }

func (r *Route) awaitTurn(ctx context.Context) bool {
	select {
	case r.copies <- struct{}{}:
		return true
	case <-time.After(lookAgain):
	case <-ctx.Done():
	}
	return false
}
