package supervisor

import (
	"slices"
	"strings"
)

// redactor removes secrets from lines of output.
type redactor struct {
	secrets []string // longest first, since one may contain another
	*strings.Replacer
}

func newRedactor(secrets []string) redactor {
	var r redactor
	for _, secret := range secrets {
		// Output is read by lines, so a secret of several lines is never seen whole.
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); line != "" {
				r.secrets = append(r.secrets, line)
			}
		}
	}
	slices.SortFunc(r.secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range r.secrets {
		pairs = append(pairs, secret, "[redacted]")
	}
	r.Replacer = strings.NewReplacer(pairs...)
	return r
}

// replaceInCut is Replace for a line whose end is missing, and which may therefore end in the start of a secret.
func (r redactor) replaceInCut(line string) string {
	line = r.Replace(line)
	keep := len(line)
	for _, secret := range r.secrets {
		for start := max(0, len(line)-len(secret)); start < keep; start++ {
			if strings.HasPrefix(secret, line[start:]) {
				keep = start
			}
		}
	}
	return line[:keep]
}
