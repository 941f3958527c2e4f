package render

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
)

// Snapshot is the result of `network snapshot`, which is JSON with or without -j.
type Snapshot host.Snapshot

// Text writes the document. An error in writing it shows when the page is flushed.
func (s Snapshot) Text(p *Page) { _ = WriteSnapshot(p.out, host.Snapshot(s)) }

// WriteSnapshot writes the document as users store it.
func WriteSnapshot(w io.Writer, s host.Snapshot) error { return WriteJSON(w, s, " ") }

// Config is the result of `config generate`. As text it has no findings, which go to stderr.
type Config answer.Config

// Text writes the file.
func (c Config) Text(p *Page) {
	for line := range strings.Lines(c.YAML) {
		p.Line("%s", strings.TrimSuffix(line, "\n"))
	}
}

// Files is the result of a command that wrote some.
type Files struct {
	Files []string `json:"files"`
}

// Text lists them.
func (f Files) Text(p *Page) {
	for _, path := range f.Files {
		p.Line("%s", path)
	}
}

// HostFiles is the result of a command that wrote a file for each host.
type HostFiles answer.Set[string]

func (f HostFiles) files() Files {
	files := Files{Files: []string{}}
	for _, group := range f.Groups {
		files.Files = append(files.Files, group.Answer)
	}
	return files
}

// Text lists the files, and then the hosts that failed.
func (f HostFiles) Text(p *Page) {
	f.files().Text(p)
	HostErrors(f.Errors).Text(p)
}

// MarshalJSON adds host_errors to the JSON of Files.
func (f HostFiles) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Files
		HostErrors map[string]string `json:"host_errors"`
	}{f.files(), HostErrors(f.Errors).Folded()})
}
