package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	snapshotFormat = 1
	maxDocument    = 16 << 20
	// maxObjects bounds memory: "{}," is three bytes in a file and hundreds once read.
	maxObjects = 1 << 18
)

// Snapshot is Facts as users store it. Later releases must open every format released.
type Snapshot struct {
	Format int `json:"railyard_snapshot"`
	Facts
}

// Snapshot labels the facts with today's format.
func (f *Facts) Snapshot() Snapshot { return Snapshot{snapshotFormat, *f} }

// ReadSnapshot reads what `daos_server network snapshot` wrote, with or without -j.
func ReadSnapshot(r io.Reader) (*Facts, error) {
	data, err := readDocument(r)
	if err != nil {
		return nil, err
	}
	var doc struct {
		Snapshot
		Response *Snapshot `json:"response"`
	}
	err = json.Unmarshal(data, &doc)
	if doc.Response != nil {
		doc.Snapshot = *doc.Response
	}
	const fix = "take it again with: daos_server network snapshot"
	switch {
	case doc.Format > snapshotFormat:
		return nil, fmt.Errorf("it has format %d and this release reads up to %d; use a newer Railyard", doc.Format, snapshotFormat)
	case err != nil:
		return nil, fmt.Errorf("it is not a whole snapshot (%w); %s", err, fix)
	case doc.Format < 1:
		return nil, errors.New("it is JSON but not a snapshot; " + fix)
	}
	return &doc.Facts, nil
}

func readDocument(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxDocument {
		return nil, errors.New("it is larger than the limit of 16 MiB; check that this is the right file")
	}
	if bytes.Count(data, []byte("{")) > maxObjects {
		return nil, fmt.Errorf("it holds more than the limit of %d objects; check that this is the right file", maxObjects)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}
