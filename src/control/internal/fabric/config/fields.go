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
		d.fail(e, CodeValue, "%s takes a single value here, not a list or `key: value` lines", e.key).fix("write it on one line, in quotes if it holds \": \" or brackets")
		return value, false
	}
	written := strings.TrimSpace(e.node.Value)
	if written == "" {
		return value, false
	}
	v, err := parse(written)
	if whole, ok := errors.AsType[*finding.Finding](err); ok {
		d.fail(e, whole.Code, "%s", whole.Message).fix("%s", whole.Fix)
	} else if err != nil {
		d.fail(e, CodeValue, "%s cannot be %.60q", e.key, written).fix("write %v", err)
	}
	return Value[T]{v, e.at}, err == nil
}

func plain[T any](to *T, parse parser[T]) field {
	return func(d *decoder, e entry) {
		if value, ok := scalar(d, e, parse); ok {
			*to = value.V
		}
	}
}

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
		if placed(to, parse)(d, e); to.V == 0 {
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

// counted adds up stock keys that only a check looks at, and so refuses no value.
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
			if item.node.Kind == yaml.MappingNode {
				d.fail(item, CodeValue, "%s takes NAME=value entries, not `NAME: value`", e.key).fix("write `- NAME=value`, in quotes if the value holds \": \"")
				continue
			}
			// YAML joins such a line to the one above, which would hide a setting or show a secret.
			if n := item.node; n.Style == 0 && strings.Count(n.Value, "=") > 1 && strings.Contains(n.Value, " ") && !bytes.Contains(d.data, []byte(n.Value)) && n.Line > 0 {
				d.fail(item, CodeSyntax, "an entry of %s runs on into the next line", e.key).fix("start that line with a dash, or put the whole entry in quotes")
				continue
			}
			parsed, ok := scalar(d, item, assignment)
			v := EnvVar{parsed.V.Name, parsed.V.Value, item.at}
			if first, repeated := seen[v.Name]; !ok || v.Value == "" || repeated && first.Value == v.Value {
				continue
			} else if repeated {
				d.add(finding.New(finding.Warning, CodeIgnored, "%s is set twice, and the first value (%s) wins", v.Name, first.At).At(v.At).WithFix("remove one of the two"))
				continue
			}
			seen[v.Name] = v
			*to = append(*to, v)
		}
	}
}

// command keeps its arguments as they are written: no shell reads them.
func command(to *Value[[]string]) field {
	return func(d *decoder, e entry) {
		items := []*yaml.Node{e.node}
		if e.node.Kind == yaml.SequenceNode {
			items = e.node.Content
		} else if len(strings.Fields(e.node.Value)) > 1 {
			d.fail(e, CodeValue, "command is one string with spaces, and no shell will split it").fix("write a list: command: [program, argument]")
			return
		}
		for i, n := range items {
			if n = resolve(n); n.Kind != yaml.ScalarNode || strings.ContainsRune(n.Value, 0) || i == 0 && n.Value == "" && len(items) > 1 {
				d.fail(e, CodeValue, "command must be a program and its arguments, each plain text").fix("put each in quotes: command: ['program', 'argument']")
				return
			}
			if i > 0 || n.Value != "" {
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
		d.fail(entry{at: lists[bad.List].At}, CodeValue, "%s", bad.Cause).fix("%s", bad.Fix)
	}
	return addresses
}
