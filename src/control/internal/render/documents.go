package render

import (
	"strings"

	"github.com/railyard-hpc/railyard/src/control/internal/fabric/host"
	"github.com/railyard-hpc/railyard/src/control/internal/inspect/answer"
)

// Snapshot is the result of `network snapshot`, which is JSON with or without -j.
type Snapshot host.Snapshot

// Text writes the document. An error in writing it shows when the page is flushed.
func (s Snapshot) Text(p *Page) { _ = WriteJSON(p.out, s, " ") }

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
