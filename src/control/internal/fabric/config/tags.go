package config

import (
	"go.yaml.in/yaml/v4"

	"github.com/railyard-hpc/railyard/src/control/internal/finding"
)

// swallowsValues reports the values that YAML takes for a tag or an anchor, as in `fabric_auth_key: !abc`.
// What is left of such a value is empty or lacks its first word. No message repeats it, since it may be a secret.
func (d *decoder) swallowsValues(root *yaml.Node) (found bool) {
	aliased := map[*yaml.Node]bool{}
	eachNode(root, func(n *yaml.Node) {
		if n.Kind == yaml.AliasNode {
			aliased[n.Alias] = true
		}
	})
	eachNode(root, func(n *yaml.Node) {
		mark := ""
		switch {
		case n.Kind != yaml.ScalarNode:
		case n.Style&yaml.TaggedStyle != 0 && !standardTags[n.ShortTag()]:
			mark = "!"
		case n.Anchor != "" && n.Value == "" && !aliased[n]:
			mark = "&"
		}
		if mark != "" {
			found = true
			d.add(finding.New(finding.Error, CodeSyntax, "YAML does not read a word that starts with %s as a value", mark).
				At(d.position(n)).WithFix("put quotes around the value"))
		}
	})
	return found
}

var standardTags = map[string]bool{
	"!!str": true, "!!int": true, "!!bool": true, "!!float": true, "!!null": true, "!!merge": true,
}

// eachNode does not follow aliases.
func eachNode(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		eachNode(child, visit)
	}
}
