package ssh

import (
	"bufio"
	"errors"
	"io"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/rpc"
)

// message is a line for dmg, from start.sh or from the program that it has started.
type message struct{ word, detail string }

// output is what a login prints. Once the program is ready, the rest is gRPC's.
type output struct {
	*bufio.Reader
	lastLine string // the latest that was not meant for dmg
}

func newOutput(stdout io.Reader) *output { return &output{Reader: bufio.NewReader(stdout)} }

// next skips all else that the login prints, such as a banner, up to the next message. That is a whole line which
// starts with the mark and fits the buffer.
func (o *output) next() (message, error) {
	for atStart := true; ; {
		piece, err := o.ReadSlice('\n')
		line := strings.TrimSpace(string(piece))
		if text, ok := strings.CutPrefix(line, rpc.LoginMark); ok && atStart && err == nil {
			word, detail, _ := strings.Cut(text, " ")
			return message{word, detail}, nil
		}
		if line != "" {
			o.lastLine = line
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return message{}, err
		}
		atStart = err == nil
	}
}
