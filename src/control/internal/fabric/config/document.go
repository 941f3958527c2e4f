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
	wholeFile := finding.Position{Source: d.path}
	if len(data) > maxBytes {
		d.add(finding.New(finding.Error, CodeLimit, "the file is larger than the limit of 1 MiB").
			At(wholeFile).WithFix("check that this is the right file"))
		return nil
	}
	root := d.onlyDocument(data)
	if root != nil && expandedSize(root, map[*yaml.Node]int{}) > maxBytes {
		d.add(finding.New(finding.Error, CodeLimit,
			"with its aliases written out, the file is larger than the limit of 1 MiB").
			At(wholeFile).WithFix("do not nest aliases within aliases"))
		return nil
	}
	if root != nil && d.swallowsValues(root) {
		return nil
	}
	return root
}

// onlyDocument skips empty documents, and refuses a second one that has content.
func (d *decoder) onlyDocument(data []byte) (root *yaml.Node) {
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			d.syntaxError(err, data)
			return nil
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			d.add(finding.New(finding.Error, CodeSyntax, "a second YAML document begins here").
				At(d.position(document.Content[0])).WithFix("remove the --- line above it"))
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
		fix = fmt.Sprintf("replace each no-break space by a plain one; the first is on line %d", noBreak+1)
	case at.Line > 0 && at.Line <= len(lines) && bytes.HasPrefix(bytes.TrimLeft(lines[at.Line-1], " "), []byte("\t")):
		fix = "indent with spaces, not tabs"
	case bytes.HasPrefix(data, []byte("```")):
		fix = "remove the ``` lines that came with the text"
	case strings.Contains(cause, "expected ',' or ']'"):
		fix = "close the list with ], and put quotes around a host range in it: ['node[1-3]']"
	}
	d.add(finding.New(finding.Error, CodeSyntax, "not valid YAML: %s", cause).At(at).WithFix("%s", fix))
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
