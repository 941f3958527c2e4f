package nettest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A baseline is read only as far as its ports, because the pairs that follow them take ten times the room.
// The limits are three times what 4,096 hosts with eight ports each need.
const (
	maxBaselineBytes = 32 << 20
	maxBaselinePorts = 100_000
)

var errLargeBaseline = fmt.Errorf("the file is past the limit of %d ports within its first %d MiB; "+
	"make it with `dmg -j network test`, on fewer hosts if need be", maxBaselinePorts, maxBaselineBytes>>20)

// ReadBaseline takes the ports from the -j output of an earlier test, which must have had payloads of this size.
func ReadBaseline(file io.Reader, size int) ([]PortResult, error) {
	limited := &io.LimitedReader{R: file, N: maxBaselineBytes}
	b := baselineReader{json: json.NewDecoder(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))}
	err := b.read()
	switch {
	case err != nil && limited.N == 0 || len(b.ports) > maxBaselinePorts:
		return nil, errLargeBaseline
	case err != nil:
		return nil, fmt.Errorf("the file must be the output of `dmg -j network test`: %w", err)
	case !slices.ContainsFunc(b.ports, func(p PortResult) bool { return p.SendMBs > 0 || p.ReceiveMBs > 0 }):
		return nil, errors.New("the file has no figures in response.ports; make it with `dmg -j network test`")
	case b.size != 0 && b.size != size:
		return nil, fmt.Errorf("its figures are for payloads of another size; add --size %d", b.size)
	}
	return b.ports, nil
}

type baselineReader struct {
	json  *json.Decoder
	size  int
	ports []PortResult
}

func (b *baselineReader) read() error {
	if err := b.enter('{'); err != nil {
		return err
	}
	if key, err := b.seek("response"); key == "" {
		return err
	}
	if err := b.enter('{'); err != nil {
		return err
	}
	for range 2 { // they may come in either order
		key, err := b.seek("size", "ports")
		switch key {
		case "size":
			err = b.json.Decode(&b.size)
		case "ports":
			err = b.readPorts()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// enter reads the start of an object or an array.
func (b *baselineReader) enter(start json.Delim) error {
	token, err := b.json.Token()
	if err == nil && token != start {
		return fmt.Errorf("a %v is missing before byte %d", start, b.json.InputOffset())
	}
	return err
}

// seek skips to the value of one of the keys, and returns that key. It is empty if the object has none of them.
func (b *baselineReader) seek(keys ...string) (string, error) {
	const mostSkipped = 100 // a test has a dozen keys, and skipping millions would take seconds
	for skipped := 0; skipped < mostSkipped && b.json.More(); skipped++ {
		token, err := b.json.Token()
		if err != nil {
			return "", err
		}
		if key, _ := token.(string); slices.Contains(keys, key) {
			return key, nil
		}
		if err := b.json.Decode(new(ignored)); err != nil {
			return "", err
		}
	}
	return "", nil
}

// ignored is any JSON value, and keeps nothing of it.
type ignored struct{}

func (*ignored) UnmarshalJSON([]byte) error { return nil }

func (b *baselineReader) readPorts() error {
	if err := b.enter('['); err != nil {
		return err
	}
	for b.json.More() {
		var port PortResult
		if err := b.json.Decode(&port); err != nil {
			return err
		}
		b.ports = append(b.ports, port)
		if len(b.ports) > maxBaselinePorts {
			return errLargeBaseline
		}
	}
	_, err := b.json.Token() // the closing bracket, without which ports may be missing
	return err
}
