package plan

import (
	"regexp"
	"strings"
)

var reference = regexp.MustCompile(`(\$+)\(([^()]*)\)`)

// ExpandCommand replaces each $(NAME) by that variable of environ, as Kubernetes does. An unknown name stays as it is,
// and $$(NAME) gives $(NAME). Unlike in Kubernetes, a $$ elsewhere stays too, so that a shell still gets its own.
func ExpandCommand(command, environ []string) []string {
	variables := parseEnviron(environ)
	var expanded []string
	for _, word := range command {
		expanded = append(expanded, reference.ReplaceAllStringFunc(word, func(match string) string {
			parts := reference.FindStringSubmatch(match)
			dollars, name := len(parts[1]), parts[2]
			escaped := strings.Repeat("$", dollars/2)
			if v, known := variables[name]; known && dollars%2 == 1 {
				return escaped + v.Value
			}
			return escaped + match[dollars-dollars%2:]
		}))
	}
	return expanded
}
