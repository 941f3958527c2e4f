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

// maxBaseline is several times the output for 4,096 hosts with eight ports each.
const maxBaseline = 512 << 20

// ReadBaseline takes the ports from the -j output of an earlier test, which must have had payloads of this size.
func ReadBaseline(file io.Reader, size int) ([]PortResult, error) {
	var document struct {
		Response struct {
			Size  int
			Ports []PortResult
		}
	}
	text := transform.NewReader(io.LimitReader(file, maxBaseline), unicode.BOMOverride(transform.Nop))
	if err := json.NewDecoder(text).Decode(&document); err != nil {
		return nil, fmt.Errorf("the file must be the output of `dmg -j network test`, of at most %d MiB: %w",
			maxBaseline>>20, err)
	}
	earlier := document.Response
	switch {
	case !slices.ContainsFunc(earlier.Ports, func(p PortResult) bool { return p.SendMBs > 0 || p.ReceiveMBs > 0 }):
		return nil, errors.New("the file has no figures in response.ports; make it with `dmg -j network test`")
	case earlier.Size != 0 && earlier.Size != size:
		return nil, fmt.Errorf("its figures are for payloads of another size; add --size %d", earlier.Size)
	}
	return earlier.Ports, nil
}
