package host

import (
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
	// maxEntries bounds memory: "0," is two bytes in a file and can be hundreds once read.
	maxEntries = 1 << 18
	// A scan lists each interface for each provider, and compares each port with each other.
	maxInterfaces, maxPorts = 1 << 15, 1 << 10
)

// StaleSuffix is added to the name of a snapshot's file when its host has failed to give a new one.
const StaleSuffix = ".stale"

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
	if isTooCrowded(data) {
		return nil, errTooCrowded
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
		return nil, fmt.Errorf("it has format %d and this release reads up to %d; use a newer Railyard",
			doc.Format, snapshotFormat)
	case err != nil:
		return nil, fmt.Errorf("it is not a whole snapshot (%w); %s", err, fix)
	case doc.Format < 1:
		return nil, errors.New("it is JSON but not a snapshot; " + fix)
	case len(doc.Interfaces) > maxInterfaces || len(doc.Ports) > maxPorts:
		return nil, errTooCrowded
	}
	return &doc.Facts, nil
}

var errTooCrowded = fmt.Errorf("it holds more than the limit of %d interfaces or %d RDMA ports; "+
	"check that this is the right file", maxInterfaces, maxPorts)

// isTooCrowded counts the lists of a very large document and decodes no item, which refuses it in half the time.
func isTooCrowded(document []byte) bool {
	if len(document) < maxDocument/2 {
		return false
	}
	var lists struct {
		Interfaces []struct{} `json:"interfaces"`
		Ports      []struct{} `json:"rdma_ports"`
	}
	_ = json.Unmarshal(document, &lists) // the full decoding reports what is wrong
	return len(lists.Interfaces) > maxInterfaces || len(lists.Ports) > maxPorts
}

func readDocument(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxDocument {
		return nil, errors.New("it is larger than the limit of 16 MiB; check that this is the right file")
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if countEntries(data) > maxEntries {
		return nil, fmt.Errorf("it holds more than the limit of %d entries; check that this is the right file", maxEntries)
	}
	return data, err
}

// countEntries estimates the number of objects and list items in a JSON document, without decoding it.
func countEntries(document []byte) (entries int) {
	quoted := false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == ',':
			entries++
		case c == ':': // that was an object's key
			entries--
		}
	}
	return entries
}
