package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// maxBytes limits a file, also once its aliases are written out.
const maxBytes = 1 << 20

// noBreakSpace looks like a space, and YAML takes it for a letter.
const noBreakSpace = "\u00a0"

// parse returns the one YAML document of a file, or nil if it is empty or bad.
func (d *decoder) parse(data []byte) *yaml.Node {
	whole := entry{at: finding.Position{Source: d.path}}
	if len(data) > maxBytes {
		d.fail(whole, CodeLimit, "the file is larger than the limit of 1 MiB").fix("check that this is the right file")
		return nil
	}
	var root *yaml.Node
	for documents := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			if root != nil && expandedSize(root, map[*yaml.Node]int{}) > maxBytes {
				d.fail(whole, CodeLimit, "with its aliases written out, the file is larger than the limit of 1 MiB").fix("do not nest aliases within aliases")
				return nil
			}
			return root
		case err != nil:
			d.syntaxError(err, data)
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			d.fail(entry{at: d.position(document.Content[0])}, CodeSyntax, "a second YAML document begins here").fix("remove the --- line above it")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

func (d *decoder) syntaxError(err error, data []byte) {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		load = &yaml.LoadError{Message: err.Error()}
	}
	at, cause := finding.Position{Source: d.path, Line: load.Mark.Line}, load.Message
	lines := bytes.Split(data, []byte("\n"))
	noBreak := slices.IndexFunc(lines, func(line []byte) bool { return bytes.Contains(line, []byte(noBreakSpace)) })
	fix := `check the indentation, and put quotes around a value that holds ": " or " #", or starts with a bracket`
	switch {
	case load.Stage == yaml.ReaderStage:
		fix = "save the file as UTF-8 text"
	case strings.Contains(cause, "unknown anchor"): // its name may be a secret that starts with a star
		cause, fix = "an alias has no anchor", "put quotes around a value that starts with *"
	case noBreak >= 0:
		fix = fmt.Sprintf("type a plain space for each no-break space, which web pages leave; the first is on line %d", noBreak+1)
	case at.Line > 0 && at.Line <= len(lines) && bytes.HasPrefix(bytes.TrimLeft(lines[at.Line-1], " "), []byte("\t")):
		fix = "indent with spaces, not tabs"
	case bytes.HasPrefix(data, []byte("```")):
		fix = "remove the ``` lines that came with the text"
	case strings.Contains(cause, "expected ',' or ']'"):
		fix = "close the list with ], and put quotes around a host range in it: ['node[1-3]']"
	}
	d.fail(entry{at: at}, CodeSyntax, "not valid YAML: %s", cause).fix("%s", fix)
}

// expandedSize is about the bytes of n with every alias written out, up to just past the limit.
func expandedSize(n *yaml.Node, anchors map[*yaml.Node]int) int {
	if n.Kind == yaml.AliasNode {
		return anchors[n.Alias] // anchors come before their aliases
	}
	if n.Anchor != "" {
		anchors[n] = maxBytes + 1 // an alias within its own anchor never ends
	}
	size := max(len(n.Value), 1)
	for _, child := range n.Content {
		size = min(size+expandedSize(child, anchors), maxBytes+1)
	}
	if n.Anchor != "" {
		anchors[n] = size
	}
	return size
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
