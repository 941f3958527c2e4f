package render

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// WriteJSON prints an indented document in which no text can steer the terminal.
func WriteJSON[T any](w io.Writer, document T, indent string) error {
	buffered := bufio.NewWriter(w)
	out := json.NewEncoder(printableJSON{buffered})
	out.SetIndent("", indent)
	if err := out.Encode(document); err != nil {
		return err
	}
	return buffered.Flush()
}

// printableJSON escapes the control characters past ASCII's, which JSON allows in a string.
type printableJSON struct{ out *bufio.Writer }

// Write takes a whole document. An error shows when out is flushed.
func (p printableJSON) Write(document []byte) (int, error) {
	for rest := document; ; {
		i := bytes.IndexFunc(rest, func(r rune) bool { return r > '~' && !unicode.IsPrint(r) })
		if i < 0 {
			_, err := p.out.Write(rest)
			return len(document), err
		}
		_, _ = p.out.Write(rest[:i])
		r, size := utf8.DecodeRune(rest[i:])
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(p.out, `\u%04x`, unit)
		}
		rest = rest[i+size:]
	}
}
