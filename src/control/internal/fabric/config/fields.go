package config

import (
	"bytes"
	"errors"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
	"github.com/railyard-hpc/railyard/src/control/internal/hostlist"
)

// parser reads a scalar's text. Its error says what the text must be, or is a whole finding.
type parser[T any] func(string) (T, error)

// scalar decodes one value. An empty one is not set, like an absent one.
func scalar[T any](d *decoder, e entry, parse parser[T]) (value Value[T], ok bool) {
	if e.node.Kind != yaml.ScalarNode {
		d.reject(e, finding.New(finding.Error, CodeValue,
			"%s takes a single value here, not a list or `key: value` lines", e.key).
			WithFix(`write it on one line, in quotes if it holds ": " or brackets`))
		return value, false
	}
	written := strings.TrimSpace(e.node.Value)
	if written == "" {
		return value, false
	}
	v, err := parse(written)
	if whole, ok := errors.AsType[finding.Finding](err); ok {
		d.reject(e, whole)
	} else if err != nil {
		d.reject(e, finding.New(finding.Error, CodeValue, "%s cannot be %.60q", e.key, written).WithFix("write %v", err))
	}
	return Value[T]{v, e.at}, err == nil
}

// plain decodes into a value whose position no message needs.
func plain[T any](to *T, parse parser[T]) field {
	return func(d *decoder, e entry) {
		if value, ok := scalar(d, e, parse); ok {
			*to = value.V
		}
	}
}

// placed decodes into a Value, which keeps its position.
func placed[T any](to *Value[T], parse parser[T]) field {
	return func(d *decoder, e entry) {
		if value, ok := scalar(d, e, parse); ok {
			*to = value
		}
	}
}

// nonZero is placed for a stock key where 0 means "not set".
func nonZero[T uint16 | uint32](to *Value[T], parse parser[T]) field {
	return func(d *decoder, e entry) {
		placed(to, parse)(d, e)
		if to.V == 0 {
			*to = Value[T]{}
		}
	}
}

func list[T any](to *[]Value[T], parse parser[T]) field {
	return func(d *decoder, e entry) {
		*to = nil
		for _, item := range d.items(e) {
			if value, ok := scalar(d, item, parse); ok {
				*to = append(*to, value)
			}
		}
	}
}

// words is a list that may also be written "a, b", as in an environment variable.
func words(to *[]Value[string], parse parser[string]) field {
	return func(d *decoder, e entry) {
		var items []Value[string]
		list(&items, oneLine)(d, e)
		*to = nil
		for _, item := range items {
			for word := range strings.FieldsFuncSeq(item.V, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
				if value, ok := scalar(d, entry{e.key, &yaml.Node{Kind: yaml.ScalarNode, Value: word}, item.At}, parse); ok {
					*to = append(*to, value)
				}
			}
		}
	}
}

// counted adds a stock key to a sum. Only a check uses the sum, so a bad value counts as 0 and is no error.
func counted(sum *int) field {
	return func(d *decoder, e entry) {
		n, _ := number[uint8](0, 255)(e.node.Value)
		*sum += int(n)
		unused(d, e)
	}
}

// envList follows stock DAOS: an entry without a value is dropped, and the first of a name wins.
func envList(to *[]EnvVar) field {
	return func(d *decoder, e entry) {
		*to = nil
		seen := map[string]EnvVar{}
		for _, item := range d.items(e) {
			v, ok := d.envVar(item)
			first, repeated := seen[v.Name]
			switch {
			case !ok || v.Value == "":
			case !repeated:
				seen[v.Name] = v
				*to = append(*to, v)
			case first.Value != v.Value:
				d.add(finding.New(finding.Warning, CodeIgnored, "%s is set twice, and the first value (%s) wins", v.Name, first.At).
					At(v.At).WithFix("remove one of the two"))
			}
		}
	}
}

// envVar decodes one NAME=value entry.
func (d *decoder) envVar(item entry) (v EnvVar, ok bool) {
	switch {
	case item.node.Kind == yaml.MappingNode:
		d.reject(item, finding.New(finding.Error, CodeValue, "%s takes NAME=value entries, not `NAME: value`", item.key).
			WithFix("write `- NAME=value`, in quotes if the value holds \": \""))
		return v, false
	case !d.overridden[item.key] && d.joinsTwoEntries(item.node):
		d.reject(item, finding.New(finding.Error, CodeSyntax, "an entry of %s runs on into the next line", item.key).
			WithFix("start that line with a dash, or put the whole entry in quotes"))
		return v, false
	}
	parsed, ok := scalar(d, item, assignment)
	return EnvVar{parsed.V.Name, parsed.V.Value, item.at}, ok
}

// joinsTwoEntries reports a value of the file that YAML made from two lines, because the second lacks its dash.
// That would hide the second setting, or show it as part of the first although it is a secret.
func (d *decoder) joinsTwoEntries(n *yaml.Node) bool {
	looksLikeTwo := n.Style == 0 && strings.Count(n.Value, "=") > 1 && strings.Contains(n.Value, " ")
	return looksLikeTwo && !bytes.Contains(d.data, []byte(n.Value))
}

// command keeps its arguments as they are written: no shell reads them.
func command(to *Value[[]string]) field {
	return func(d *decoder, e entry) {
		items := []*yaml.Node{e.node}
		if e.node.Kind == yaml.SequenceNode {
			items = e.node.Content
		} else if len(strings.Fields(e.node.Value)) > 1 {
			d.reject(e, finding.New(finding.Error, CodeValue, "command is one string with spaces, and no shell will split it").
				WithFix("write a list: command: [program, argument]"))
			return
		}
		for i, item := range items {
			n := resolve(item)
			noProgram := i == 0 && n.Value == ""
			if n.Kind != yaml.ScalarNode || strings.ContainsRune(n.Value, 0) || noProgram && len(items) > 1 {
				d.reject(e, finding.New(finding.Error, CodeValue, "command must be a program and its arguments, each plain text").
					WithFix("put each in quotes: command: ['program', 'argument']"))
				return
			}
			if !noProgram {
				to.V, to.At = append(to.V, n.Value), e.at
			}
		}
	}
}

// hosts expands a list of host lists, once the default port is known.
func (d *decoder) hosts(lists []Value[string], port uint16) []string {
	var texts []string
	for _, l := range lists {
		texts = append(texts, l.V)
	}
	addresses, err := hostlist.Expand(texts, port)
	if bad, ok := errors.AsType[*hostlist.Error](err); ok {
		d.add(finding.New(finding.Error, CodeValue, "%s", bad.Cause).At(lists[bad.List].At).WithFix("%s", bad.Fix))
	}
	return addresses
}
